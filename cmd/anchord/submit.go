package main

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/submit"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/verdict"
)

func init() { commands = append(commands, submitCommand) }

// destination is the log that submit sends to.
type destination struct {
	data, url, tokenFile, policyFile string
	patience                         time.Duration
}

func submitCommand() *cobra.Command {
	var to destination
	var submitter submit.Submitter
	var keyFile string
	cmd := &cobra.Command{
		Use:   "submit FILE...",
		Short: "Anchor evidence in a log",
		Long: `Anchor WCM records, receipts and sweeps, and check the log's proof for each.
With --key, sign and anchor the roots of VSTD-3 receipts, records and anchor files.
Sending a file again is safe. The file - is standard input.

With neither --url nor --log-policy, the log is the one in the data directory.`,
		Example: "  anchord submit samples/lease.json --receipts receipts.jsonl",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if submitter.Key, err = signingKey(keyFile, submitter.Namespace); err != nil {
				return cli.Usage(err)
			}
			if submitter.Client, err = to.connect(cmd.ErrOrStderr()); err != nil {
				return cli.Usage(err)
			}
			var failures error
			for _, path := range paths {
				if err := submitFile(cmd, &submitter, path); errors.Is(err, submit.ErrBadFile) {
					failures = errors.Join(failures, err) // The other files' evidence should still be anchored.
				} else if err != nil {
					return errors.Join(failures, err)
				}
			}
			return failures
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&to.url, "url", "", "the log's `URL` (default: the policy's)")
	flags.StringVar(&to.tokenFile, "token-file", "", "the `FILE` that holds a submitter's token")
	flags.StringVar(&to.policyFile, "log-policy", "", "the policy `FILE` that each receipt must meet")
	flags.StringVar(&to.data, "data", server.Defaults().Data, "the data `DIR` of a log on this machine, for its URL, token and policy")
	flags.DurationVar(&to.patience, "patience", 30*time.Second, "how long to keep trying a log that is down, busy or short of witnesses")
	flags.StringVar(&keyFile, "key", "", "the private key `FILE` that signs VSTD-3 roots")
	flags.StringVar(&submitter.Namespace, "namespace", "", "the namespace `N` of those roots")
	flags.StringVar(&submitter.Receipts, "receipts", "", "append the proofs to this `FILE`")
	return cmd
}

func signingKey(path, namespace string) (ed25519.PrivateKey, error) {
	if path != "" {
		return keyfile.Private(path)
	}
	if namespace != "" {
		return nil, errors.New("--namespace goes with --key")
	}
	return nil, nil
}

func submitFile(cmd *cobra.Command, submitter *submit.Submitter, path string) error {
	file, err := cli.Open(cmd, path)
	if err != nil {
		return fmt.Errorf("%w: %w", submit.ErrBadFile, err)
	}
	defer file.Close()
	tally, err := submitter.File(cmd.Context(), file)
	if tally.Entries > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", verdict.Printable(path), tally)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (d destination) connect(stderr io.Writer) (*client.Client, error) {
	// The local token goes only to the local log, never to a URL from elsewhere.
	if dir := server.Directory(d.data); d.url == "" && d.policyFile == "" && dir.Has(server.PolicyFile) {
		d.policyFile = dir.Path(server.PolicyFile)
		if d.tokenFile == "" && dir.Has(server.SubmitTokenFile) {
			d.tokenFile = dir.Path(server.SubmitTokenFile)
		}
	}
	var policy *checkpoint.Policy
	if d.policyFile != "" {
		file, err := textfile.ReadRaw(d.policyFile, checkpoint.MaxPolicySize)
		if err != nil {
			return nil, err
		}
		if policy, err = checkpoint.ParsePolicy(file); err != nil {
			return nil, fmt.Errorf("%s: %w", d.policyFile, err)
		}
		if len(policy.Logs) == 0 || d.url == "" && policy.Logs[0].URL == "" {
			return nil, fmt.Errorf("%s names no log with a URL", d.policyFile)
		}
		d.url = cmp.Or(d.url, policy.Logs[0].URL)
	}
	c, err := client.New(cmp.Or(d.url, "http://"+server.Defaults().Listen))
	if err != nil {
		return nil, err
	}
	c.Policy, c.Patience = policy, d.patience
	notice := rate.Sometimes{Interval: 10 * time.Second}
	c.OnRetry = func(cause error, _ time.Duration) {
		notice.Do(func() { fmt.Fprintf(stderr, "anchord: still trying: %s\n", verdict.Printable(cause.Error())) })
	}
	if d.tokenFile != "" {
		c.Token, err = textfile.ReadToken(d.tokenFile)
	}
	return c, err
}
