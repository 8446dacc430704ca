package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/verify/audit"
)

func init() { commands = append(commands, auditCommand) }

func auditCommand(c *common) *cobra.Command {
	var stateDir, mirrorDir string
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Replay the whole log, and recompute its tree and every seal",
		Long: `Replay the whole log from its tiles, recompute its tree and every seal, and hold
its times against the witnesses'. A false seal or a fork is saved as proof.

With --state, the next audit resumes where this one stopped, and other commands
take the directory as --audit-state. --url may be a directory that --save wrote.`,
		Example: "  anchor-verify audit --log-policy anchord-data/policy --state audit-state",
		Args:    cobra.NoArgs,
	}
	logFlags := addLogLocation(cmd)
	cmd.Flags().StringVar(&stateDir, "state", "", "`DIR` in which to keep progress and evidence (default: the trust file's audit_state, or none)")
	cmd.Flags().StringVar(&mirrorDir, "save", "", "keep a static tlog-tiles mirror in `DIR`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		log, _, err := logFlags.follow(c, &stateDir)
		if err != nil {
			return err
		}
		auditor, err := audit.Open(audit.Config{Policy: log.Policy, Client: log.Client, StateDir: stateDir, MirrorDir: mirrorDir, Progress: progressBars()})
		if err != nil {
			return err
		}
		report, err := auditor.Run(cli.UntilSignal(cmd), c.now())
		if err := errors.Join(err, auditor.Close()); err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}

// follow opens the log for a command that reads its tiles and owns a state
// directory, which by default is the trust file's.
func (f *logFlags) follow(c *common, stateDir *string) (*verify.Log, *verify.Trust, error) {
	trust, err := c.trust()
	if err != nil {
		return nil, nil, err
	}
	*stateDir = cmp.Or(*stateDir, trust.Path(trust.Log.AuditState))
	trust.Log.History, trust.Log.AuditState, trust.Log.AuditTokenFile = "", "", ""
	log, err := f.open(trust)
	if err != nil {
		return nil, nil, err
	} else if log == nil || log.Client == nil {
		return nil, nil, verify.ErrNoLog
	}
	return log, trust, nil
}

// progressBars draws a bar for each stage that takes long enough to need one.
func progressBars() func(stage string, done, total uint64) {
	var bar *progressbar.ProgressBar
	var drawn time.Time
	return func(stage string, done, total uint64) {
		if bar == nil && total-done > 100_000 {
			bar = cli.Progress(int64(total), stage)
		}
		if bar != nil && (done == total || time.Since(drawn) > 100*time.Millisecond) {
			_, drawn = bar.Set64(int64(done)), time.Now()
		}
		if done == total {
			bar = nil
		}
	}
}
