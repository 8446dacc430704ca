package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, renewalCommand) }

func renewalCommand(c *common) *cobra.Command {
	var options verify.RenewalOptions
	var evidenceFile string
	cmd := &cobra.Command{
		Use:   "renewal FILE --weights DIGEST --manifest DIGEST --evidence FILE",
		Short: "Say whether a broker's decision renews a WCM lease",
		Long: `Say whether a broker's decision renews a WCM lease.

PASS is granted and FAIL is denied. A decision that is forged, stale, replayed or
about something else is UNKNOWN: it neither renews nor revokes.`,
		Example: `  anchor-verify renewal samples/renewal.json --evidence samples/renewal-evidence.json \
    --trust samples/trust.yaml --at 2026-11-02T09:00:40Z \
    --weights sha256:0c374084d58c2c2fffe415ae1eaff1b6a6af0922ffed2318292dc919cdb75268 \
    --manifest sha256:1e996aa2a4bd1ae717acae7723a3eb3f47ca9543fb9e7b0049e1d9dccb9555b8`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.Var(&options.Keys, "key", "trusted broker key, as text or a file (repeatable)")
	flags.StringVar(&options.Weights, "weights", "", "the lease's weights `DIGEST`")
	flags.StringVar(&options.Manifest, "manifest", "", "the manifest's identity `DIGEST`")
	flags.StringVar(&evidenceFile, "evidence", "", "`FILE` with the evidence object that the runtime submitted")
	flags.Func("cadence", "the lease's cadence, a `DURATION`, to report the new deadline", cadenceFlag(&options.Cadence))
	flags.StringVar(&options.Spent, "spent", "", "ledger `FILE`, with which a grant passes only once")
	for _, name := range []string{"weights", "manifest", "evidence"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := c.trust()
		if err != nil {
			return err
		}
		file, err := cli.Open(cmd, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		evidence, err := os.Open(evidenceFile)
		if err != nil {
			return err
		}
		defer evidence.Close()
		options.Keys, options.Evidence, options.At = append(options.Keys, trust.BrokerKeys...), evidence, c.now()
		report, err := verify.Renewal(file, options)
		if err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}
