package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/vstd"
)

func init() { commands = append(commands, vstdCommand) }

type vstdFlags struct {
	verify.VSTDOptions
	keys                                verify.Keys
	namespace, hmacKeys, anchors, prior string
}

func vstdCommand(shared *common) *cobra.Command {
	var f vstdFlags
	var log *logFlags
	cmd := &cobra.Command{
		Use:   "vstd FILE",
		Short: "Verify a VSTD-3 receipt, continuity record or anchor file",
		Long: `Verify a VSTD-3 receipt, continuity record or anchor file ("-" for standard input).

A receipt passes if it is consistent and overclaims nothing, so read the claims
that are listed with it, or ask for one with --claim. With --log-policy, every
device is held against the roots that the log holds for it.`,
		Example: "  anchor-verify vstd samples/vstd/receipt.json --hmac-keys samples/vstd/hmac-keys.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			trust, err := f.trust(cmd, shared)
			if err != nil {
				return err
			}
			if f.Log, err = log.open(trust); err != nil {
				return err
			}
			content, err := f.read(cmd, args[0])
			if err != nil {
				return err
			}
			f.At = shared.now()
			report, err := verify.VSTD(cmd.Context(), trust, content, f.VSTDOptions)
			if err != nil {
				return err
			}
			return shared.finish(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.hmacKeys, "hmac-keys", "", "JSON or YAML `FILE` that maps each HMAC key id to {hex, owner}")
	flags.Var(&f.keys, "key", "trust this submitter's Ed25519 key for the roots in the log (repeatable)")
	flags.StringVar(&f.namespace, "namespace", "", "the `NAME` under which the roots were submitted")
	flags.BoolVar(&f.Prefix, "prefix", false, "FILE is a copy of a history that is still going on")
	flags.StringVar(&f.anchors, "anchors", "", "`FILE` of the anchors that a provider holds, one a line")
	flags.StringVar(&f.prior, "prior", "", "`FILE` accepted earlier, which this one must extend")
	flags.StringArrayVar(&f.Nonces, "nonce", nil, "demand a verified answer to your `NONCE`, in base64 or hex (repeatable)")
	flags.StringVar(&f.Spent, "spent", "", "ledger `FILE` of the receipt ids and nonces accepted so far")
	flags.StringVar(&f.Claim, "claim", "", "give the verdict of the claim with this `ID`")
	flags.BoolVar(&f.Totals, "totals", false, "add up the accounting, and fail on double counting")
	log = addLogFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("claim", "totals")
	return cmd
}

// trust adds the flags to the trust file.
func (f *vstdFlags) trust(cmd *cobra.Command, shared *common) (*verify.Trust, error) {
	trust, err := shared.trust()
	if err != nil {
		return nil, err
	}
	trust.RootKeys.Add(f.keys...)
	if cmd.Flags().Changed("namespace") {
		trust.Namespace = f.namespace
	}
	if f.hmacKeys != "" {
		trust.HMACKeys = verify.HMACKeySource{}
		trust.HMACKeys.Keys, err = verify.LoadHMACKeys(f.hmacKeys)
	}
	return trust, err
}

// read loads the files that the flags name, and returns the evidence.
func (f *vstdFlags) read(cmd *cobra.Command, path string) (content []byte, err error) {
	if f.anchors != "" {
		f.Anchors, err = textfile.ReadRaw(f.anchors, vstd.MaxFileSize)
	}
	if f.prior != "" && err == nil {
		f.Prior, err = textfile.ReadRaw(f.prior, vstd.MaxFileSize)
	}
	if err != nil {
		return nil, err
	}
	if path != "-" {
		return textfile.ReadRaw(path, vstd.MaxFileSize)
	}
	if content, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), vstd.MaxFileSize+1)); len(content) > vstd.MaxFileSize {
		return nil, fmt.Errorf("standard input is larger than the limit of %d bytes", vstd.MaxFileSize)
	}
	return content, err
}
