package main

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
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
	var keyFile, state string
	var follow bool
	cmd := &cobra.Command{
		Use:   "submit FILE...",
		Short: "Anchor evidence in a log",
		Long: `Anchor WCM records, receipts and sweeps, and check the log's proof for each.
With --key, sign and anchor the roots of VSTD-3 receipts, records and anchor files.
Sending a file again is safe. A folder stands for the files under it, and - for
standard input.

With --follow, keep anchoring what is written there, through outages of the log,
until SIGINT or SIGTERM. A bad item is then set aside in the state directory.

With neither --url nor --log-policy, the log is the one in the data directory.`,
		Example: "  anchord submit --follow records/\n  anchord submit samples/lease.json --receipts receipts.jsonl",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if submitter.Key, err = signingKey(keyFile, submitter.Namespace); err != nil {
				return cli.Usage(err)
			}
			if submitter.Client, err = to.connect(cmd.ErrOrStderr()); err != nil {
				return cli.Usage(err)
			}
			submitter.Own = []string{keyFile, to.tokenFile, to.policyFile, to.data}
			switch {
			case follow && slices.Contains(paths, "-"):
				return cli.Usage(errors.New("--follow takes files and folders, not standard input"))
			case follow:
				return followFiles(cmd, &submit.Follower{Submitter: &submitter, Paths: paths, State: state}, to)
			case cmd.Flags().Changed("state"):
				return cli.Usage(errors.New("--state goes with --follow"))
			}
			return submitPaths(cmd, &submitter, paths)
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
	flags.BoolVar(&follow, "follow", false, "keep anchoring what is written to the files and folders")
	flags.StringVar(&state, "state", ".anchord-follow", "the `DIR` in which --follow keeps its progress, its queue and refused items")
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

// submitPaths goes on after a bad file, since the others' evidence should still be anchored.
func submitPaths(cmd *cobra.Command, submitter *submit.Submitter, paths []string) (failures error) {
	for _, path := range paths {
		files, err := []string{path}, error(nil)
		if path != "-" {
			if files, err = submitter.Files(path); err == nil && len(files) == 0 {
				err = fmt.Errorf("%s holds no files", path)
			}
		}
		failures = errors.Join(failures, err)
		for _, file := range files {
			err := submitFile(cmd, submitter, file)
			if failures = errors.Join(failures, err); err != nil && !errors.Is(err, submit.ErrBadFile) {
				return failures
			}
		}
	}
	return failures
}

func submitFile(cmd *cobra.Command, submitter *submit.Submitter, path string) error {
	file, err := cli.Open(cmd, path)
	if err != nil {
		return fmt.Errorf("%w: %w", submit.ErrBadFile, err)
	}
	defer file.Close()
	tally, err := submitter.File(cmd.Context(), path, file)
	if tally.Entries > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", verdict.Printable(path), tally)
	}
	if err != nil && !errors.Is(err, submit.ErrBadFile) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

func followFiles(cmd *cobra.Command, f *submit.Follower, to destination) error {
	ctx := cli.UntilSignal(cmd)
	if f.Log = to.url; f.Client.Policy != nil {
		f.Log = fmt.Sprint(f.Client.Policy.Logs[0].Key)
	}
	f.Anchored = func(tally submit.Tally) { fmt.Fprintln(cmd.OutOrStdout(), tally) }
	f.Notice = func(err error) { fmt.Fprintf(cmd.ErrOrStderr(), "anchord: %s\n", verdict.Printable(err.Error())) }
	f.Refresh = func() {
		if token, err := textfile.ReadToken(to.tokenFile); err == nil {
			f.Client.Token = token
		}
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "anchord: following %s\n", verdict.Printable(strings.Join(f.Paths, ", ")))
	return f.Run(ctx)
}

// connect also fills in what the data directory and the policy say.
func (d *destination) connect(stderr io.Writer) (*client.Client, error) {
	// The local token goes only to the local log, never to a URL from elsewhere.
	if dir := server.Directory(d.data); d.url == "" && d.policyFile == "" {
		for tries := 0; d.tokenFile == "" && !dir.Has(server.PolicyFile) && tries < 50; tries++ {
			time.Sleep(40 * time.Millisecond) // A script may have started the log a moment ago.
		}
		if !dir.Has(server.PolicyFile) {
			d.url = "http://" + server.Defaults().Listen
		} else if d.policyFile = dir.Path(server.PolicyFile); d.tokenFile == "" && dir.Has(server.SubmitTokenFile) {
			d.tokenFile = dir.Path(server.SubmitTokenFile)
		}
	}
	var policy *checkpoint.Policy
	if d.policyFile != "" {
		var err error
		if policy, err = keyfile.LogPolicy(d.policyFile); err != nil {
			return nil, err
		}
		if d.url = cmp.Or(d.url, policy.Logs[0].URL); d.url == "" {
			return nil, fmt.Errorf("%s names no log with a URL: give --url", d.policyFile)
		}
	}
	c, err := client.New(d.url)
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
