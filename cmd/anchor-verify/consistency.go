package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
)

func init() { commands = append(commands, consistencyCommand) }

func consistencyCommand(c *common) *cobra.Command {
	var proofFile, saveFile string
	cmd := &cobra.Command{
		Use:   "consistency OLD NEW | FORK",
		Short: "Verify that the log only grew between two checkpoints",
		Long: `Verify that the log only grew between two checkpoints.

OLD and NEW are signed checkpoints, as /checkpoint serves them. They are compared
by the log's tiles, or offline with --proof. FORK is the evidence of a fork that
a monitor or a witness saved; it verifies offline, as a FAIL.`,
		Example: "  anchor-verify consistency monday.checkpoint friday.checkpoint --log-policy anchord-data/policy",
		Args:    cobra.RangeArgs(1, 2),
	}
	logFlags := addLogLocation(cmd)
	cmd.Flags().StringVar(&proofFile, "proof", "", "`FILE` with the log's answer to /v1/consistency")
	cmd.Flags().StringVar(&saveFile, "save", "", "write the evidence of a fork to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log, _, err := logFlags.require(c)
		if err != nil {
			return err
		}
		var report *verdict.Report
		var fork *checkpoint.Fork
		if len(args) == 1 {
			report, fork, err = checkForkFile(cmd.Context(), log, args[0], c.now())
		} else {
			report, fork, err = compareFiles(cmd.Context(), log, args[0], args[1], proofFile, c.now())
		}
		if fork != nil && saveFile != "" {
			err = durable.WriteFile(saveFile, fork.Marshal(), 0o644)
			report.Note("evidence", "%s", saveFile)
		}
		if err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}

// parseFile reads a file of checkpoints or proofs.
func parseFile[T any](path string, parse func([]byte) (T, error)) (parsed T, text []byte, err error) {
	if text, err = textfile.Read(path, 4*checkpoint.MaxNoteSize); err != nil {
		return parsed, nil, err
	}
	text = append(bytes.TrimSpace(text), '\n') // Shells and editors change how a file ends. That part is not signed.
	if parsed, err = parse(text); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return parsed, text, err
}

func checkForkFile(ctx context.Context, log *verify.Log, path string, now time.Time) (*verdict.Report, *checkpoint.Fork, error) {
	evidence, text, err := parseFile(path, checkpoint.ParseFork)
	if text != nil && !checkpoint.IsFork(text) {
		err = fmt.Errorf("%s is not the evidence of a fork; to compare checkpoints, give two", path)
	}
	if err != nil {
		return nil, nil, err
	}
	report, fork := log.Fork(ctx, evidence, now)
	return report, fork, nil
}

func compareFiles(ctx context.Context, log *verify.Log, oldFile, newFile, proofFile string, now time.Time) (*verdict.Report, *checkpoint.Fork, error) {
	_, oldNote, oldErr := parseFile(oldFile, checkpoint.ParseUnverified)
	_, newNote, newErr := parseFile(newFile, checkpoint.ParseUnverified)
	var proof []tlog.Hash
	var proofErr error
	if proofFile != "" {
		proof, _, proofErr = parseFile(proofFile, client.ParseConsistency)
	}
	if err := errors.Join(oldErr, newErr, proofErr); err != nil {
		return nil, nil, err
	}
	report, fork := log.Consistency(ctx, oldNote, newNote, proof, now)
	return report, fork, nil
}
