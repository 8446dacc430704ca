package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/witness"
)

func witnessForksCommand() *cobra.Command {
	var dir, out string
	cmd := &cobra.Command{
		Use:   "forks",
		Short: "List or export the conflicting checkpoints that a witness has refused",
		Long: `List the signed checkpoints that a witness refused and kept. The witness may be running.
A proved fork shows, to anyone with the log's key, that the log signed two histories.
An unproved one came with a bad consistency proof, which anyone could have sent.`,
		Example: "  anchord witness forks --data witness-data --out evidence",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			forks, err := witness.ReadForks(dir)
			if err != nil {
				return err
			}
			if len(forks) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "no fork has been seen")
			}
			for _, fork := range forks {
				kind := "unproved"
				if fork.Proved {
					kind = "proved"
				}
				line := fmt.Sprintf("%s %-8s %q at size %d", fork.Seen.Format(time.RFC3339), kind, fork.Origin, fork.Size)
				if out != "" {
					path := filepath.Join(out, fmt.Sprintf("%s-%d.fork", kind, fork.ID))
					if err := os.MkdirAll(out, 0o755); err != nil {
						return err
					}
					if err := durable.WriteFile(path, fork.Evidence, 0o644); err != nil {
						return err
					}
					line += ": " + path
				}
				fmt.Fprintln(cmd.OutOrStdout(), line)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "data", defaultWitnessDir, "the witness's `DIR`")
	cmd.Flags().StringVar(&out, "out", "", "write each piece of evidence to a file in this `DIR`")
	return cmd
}
