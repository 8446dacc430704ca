package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, recoverCommand) }

func recoverCommand(c *common) *cobra.Command {
	var outFile string
	cmd := &cobra.Command{
		Use:   "recover [FILE] --out FILE",
		Short: "Get a lease's signed records back from the log's archive",
		Long: `Get a lease's signed records back from the log's archive, and write them as the
SDK would have saved them. Each is checked against its proved leaf and its
signature. Sweeps and signed VSTD-3 roots can be recovered in the same way.

FILE is whatever is left of the evidence; - is standard input. Further branches
of a fork go to files of their own. No file is ever overwritten.`,
		Example: `  anchor-verify recover samples/lease-cut.json --out recovered.json --trust samples/trust.yaml \
    --log-policy anchord-data/policy --audit-token-file anchord-data/audit.token`,
		Args: cobra.MaximumNArgs(1),
	}
	subject := addSubjectFlags(cmd)
	cmd.Flags().StringVar(&outFile, "out", "", "the `FILE` to write")
	_ = cmd.MarkFlagRequired("out") // It fails only on an unknown name.
	cmd.RunE = subject.run(c, func(log *verify.Log, trust *verify.Trust) error {
		report, files, err := log.Recover(cmd.Context(), subject.Subject, trust, c.now())
		if err != nil {
			return err
		}
		for i, data := range files {
			path, extension := outFile, filepath.Ext(outFile)
			if i > 0 {
				path = fmt.Sprintf("%s.branch-%d%s", strings.TrimSuffix(outFile, extension), i+1, extension)
			}
			if err := durable.Create(path, data, 0o600); err != nil { // The archive is private.
				return err
			}
			report.Note("written", "%s", path)
		}
		return c.finish(cmd, report)
	})
	return cmd
}
