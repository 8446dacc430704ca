package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, sweepCommand) }

func sweepCommand(c *common) *cobra.Command {
	var options verify.SweepOptions
	cmd := &cobra.Command{
		Use:   "sweep FILE",
		Short: "Verify a WCM memory sweep",
		Long: `Verify a WCM memory sweep: that it answers your challenge, covers its range and
found no aliasing.

FILE is a transcript, or an evidence object that holds one; - is standard input.
Only a log can show that no failed attempt was hidden.`,
		Example: `  anchor-verify sweep samples/sweep.json --trust samples/trust.yaml --nonce "$(cat samples/nonce.txt)"`,
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.Var(&options.Keys, "key", "trusted sweep key, as text or a file (repeatable)")
	flags.StringVar(&options.Nonce, "nonce", "", "the `NONCE` of your challenge")
	flags.Func("range", "memory that the sweep must cover, as `START:LENGTH` in bytes", func(text string) error {
		return options.Range.UnmarshalText([]byte(text))
	})
	flags.StringVar(&options.Spent, "spent", "", "ledger `FILE` in which the nonce is spent, whatever the verdict")
	logs := addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := c.trust()
		if err != nil {
			return err
		}
		if options.Log, err = logs.open(trust); err != nil {
			return err
		}
		options.Keys, options.At = append(options.Keys, trust.SweepKeys...), c.now()
		options.Range = cmp.Or(options.Range, trust.WCM.SweepRange)
		file, err := cli.Open(cmd, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		report, err := verify.Sweep(cmd.Context(), file, options)
		if err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}
