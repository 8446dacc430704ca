package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, inclusionCommand) }

func inclusionCommand(c *common) *cobra.Command {
	var options verify.InclusionOptions
	var receiptsFile string
	cmd := &cobra.Command{
		Use:   "inclusion FILE --receipts FILE",
		Short: "Verify, offline, that evidence is in the log",
		Long: `Verify, offline, that every signed object in FILE is in the log.

FILE is anything that 'anchord submit' takes; - is standard input. The receipts
are what 'anchord submit --receipts' wrote, the log's answer to a submission, or
one entry's proof. Inclusion does not show that the log holds nothing more.`,
		Example: "  anchor-verify inclusion samples/lease.json --receipts receipts.jsonl --log-policy anchord-data/policy",
		Args:    cobra.ExactArgs(1),
	}
	logFlags := addLogLocation(cmd)
	_ = cmd.Flags().MarkHidden("url") // Taken, so that one set of flags serves every command, but never used.
	cmd.Flags().StringVar(&receiptsFile, "receipts", "", "`FILE` of receipts")
	cmd.Flags().StringVar(&options.Namespace, "namespace", "", "the `NAMESPACE` under which VSTD-3 roots were submitted")
	_ = cmd.MarkFlagRequired("receipts") // These fail only on an unknown name.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := c.trust()
		if err != nil {
			return err
		}
		if policyFile := cmp.Or(logFlags.Policy, trust.Path(trust.Log.Policy)); policyFile != "" {
			if options.Policy, err = verify.LoadPolicy(policyFile); err != nil {
				return err
			}
		}
		options.Namespace, options.Now = cmp.Or(options.Namespace, trust.Namespace), c.now()
		evidence, err := cli.Open(cmd, args[0])
		if err != nil {
			return err
		}
		defer evidence.Close()
		receipts, err := os.Open(receiptsFile)
		if err != nil {
			return err
		}
		defer receipts.Close()
		report, err := verify.Inclusion(evidence, receipts, options)
		if err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}
