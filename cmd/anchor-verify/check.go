package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, checkCommand) }

func checkCommand(c *common) *cobra.Command {
	var options verify.CheckOptions
	var bundle string
	cmd := &cobra.Command{
		Use:   "check PATH... --trust FILE",
		Short: "Give one verdict over all the evidence of an attempt",
		Long: `Give one verdict over all the evidence of an attempt.

Each PATH is a file or a folder. Quotes, certificates, sweeps, leases, renewal
decisions, manifests and VSTD-3 files are recognised from their content, verified,
tied to one challenge and held against the log.

A bundle that --save wrote is checked by itself, offline and as of its witnessed
time, unless --at, --url or --history says otherwise. It carries no trust.`,
		Example: `  anchor-verify check samples/case --trust samples/case-trust.yaml --nonce "$(cat samples/nonce.txt)"`,
		Args:    cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Nonce, "nonce", "", "the `NONCE` of the key release")
	flags.BoolVar(&options.Prefix, "prefix", false, "the lease, and any device history, is still going on")
	flags.StringVar(&bundle, "save", "", "write the evidence, certificates and histories to the file `BUNDLE`")
	logs := addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := c.trust()
		if err != nil {
			return err
		}
		if options.Log, err = logs.open(trust); err != nil {
			return err
		}
		evidence, err := verify.ReadCase(args...)
		if err != nil {
			return err
		}
		if options.At = c.at; logs.URL != "" || logs.History != "" {
			evidence.Histories = nil
		}
		report, basis, err := verify.Check(cmd.Context(), trust, evidence, options)
		if err != nil {
			return err
		}
		if bundle != "" {
			if err := basis.SaveBundle(bundle); err != nil {
				return fmt.Errorf("saving the bundle: %w", err)
			}
		}
		return c.finish(cmd, report)
	}
	return cmd
}
