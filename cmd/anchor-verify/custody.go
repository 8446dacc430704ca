package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, custodyCommand) }

func custodyCommand(c *common) *cobra.Command {
	var weights string
	var keys verify.Keys
	cmd := &cobra.Command{
		Use:   "custody --weights DIGEST",
		Short: "Ask whether every copy of a model is wiped",
		Long: `Ask whether every copy of a model is wiped.

It lists every lease that the log holds for the weights. PASS means that there is
at least one, and that all are by trusted signers and end in a completed wipe and
termination. A running or overdue lease is UNKNOWN, and a fork is FAIL.`,
		Example: "  anchor-verify custody --trust samples/trust.yaml --log-policy anchord-data/policy --max-delay off \\\n    --weights sha256:0c374084d58c2c2fffe415ae1eaff1b6a6af0922ffed2318292dc919cdb75268",
		Args:    cobra.NoArgs,
	}
	logFlags := addLogFlags(cmd)
	cmd.Flags().StringVar(&weights, "weights", "", "the model's `DIGEST`, as its leases state it")
	cmd.Flags().Var(&keys, "key", "trusted record key, as text or a file (repeatable)")
	_ = cmd.MarkFlagRequired("weights") // It fails only on an unknown name.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, trust, err := logFlags.require(c)
		if err != nil {
			return err
		}
		trust.LeaseKeys = append(trust.LeaseKeys, keys...)
		report, leases, err := log.Custody(cmd.Context(), weights, trust, c.now())
		if err != nil {
			return err
		}
		return c.finishListing(cmd, report, "leases", append([]verify.HeldLease{}, leases...), func(table io.Writer) { printLeases(table, leases) })
	}
	return cmd
}

func printLeases(table io.Writer, leases []verify.HeldLease) {
	if len(leases) > 0 {
		fmt.Fprint(table, "\nLeases:\n  STATE\tSTARTED\tWIPED\tSTOP DELAY\tSIGNER\tSTREAM\n")
	}
	for _, lease := range leases {
		delay, signer := "-", fmt.Sprintf("%.12s", lease.Signer)
		if lease.StopDelay != nil {
			delay = fmt.Sprintf("%gs", *lease.StopDelay)
		}
		if !lease.Trusted {
			signer += " (not trusted)"
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\n", lease.Status, cmp.Or(lease.Started, "-"), cmp.Or(lease.Wiped, "-"), delay, signer, lease.Stream)
	}
}
