package main

import (
	"cmp"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/wcm"
)

func init() { commands = append(commands, leaseCommand) }

func leaseCommand(c *common) *cobra.Command {
	var options verify.LeaseOptions
	var priorFile string
	cmd := &cobra.Command{
		Use:   "lease FILE",
		Short: "Verify a WCM lease, from its start to the wipe of its key",
		Long: `Verify a WCM lease, from its start to the wipe of its key.

FILE is a JSON array of runtime records, JSON Lines, one record, or a
protected-runtime receipt; - is standard input. Only a log can show that no
record is missing from the end, and that no second history exists.`,
		Example: "  anchor-verify lease samples/lease.json --trust samples/trust.yaml",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.Var(&options.Keys, "key", "trusted record key, as text or a file (repeatable)")
	flags.BoolVar(&options.Prefix, "prefix", false, "FILE is a copy of a lease that is still going on")
	flags.StringVar(&options.Weights, "weights", "", "the weights `DIGEST` that the lease must be for")
	flags.StringVar(&options.Manifest, "manifest", "", "the manifest `DIGEST` that the lease must be for")
	flags.StringVar(&options.Nonce, "nonce", "", "the `NONCE` from which the lease id must derive")
	flags.Func("cadence", "time allowed between renewals, a `DURATION` (default: what the lease states)", cadenceFlag(&options.Cadence))
	flags.StringVar(&priorFile, "prior", "", "`FILE` with a copy accepted earlier, which the lease must extend")
	logs := addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := c.trust()
		if err != nil {
			return err
		}
		if options.Log, err = logs.open(trust); err != nil {
			return err
		}
		if options.Log == nil {
			debug.SetGCPercent(200) // The live heap is tiny, so the default collects hundreds of times.
		}
		options.Keys, options.Floors, options.At = append(options.Keys, trust.LeaseKeys...), trust.WCM.Floors, c.now()
		options.Weights, options.Manifest = cmp.Or(options.Weights, trust.WCM.Weights), cmp.Or(options.Manifest, trust.WCM.Manifest)
		file, err := cli.Open(cmd, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if priorFile != "" {
			prior, err := os.Open(priorFile)
			if err != nil {
				return err
			}
			defer prior.Close()
			options.Prior = prior
		}
		report, err := verify.Lease(cmd.Context(), file, options)
		if err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}

// cadenceFlag reads a cadence as Go or a manifest writes it.
func cadenceFlag(cadence *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *cadence, err = time.ParseDuration(text); err != nil || *cadence <= 0 {
			*cadence, err = wcm.ParseCadence(text)
		}
		return err
	}
}
