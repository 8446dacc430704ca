package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/anchord/anchord/verify"
)

// logFlags are the flags that bring the log in. Each overrides the trust file's log section.
type logFlags struct {
	verify.LogTrust
	cmd *cobra.Command
}

// addLogFlags gives a command all the flags for holding evidence against the log.
func addLogFlags(cmd *cobra.Command) *logFlags {
	f := addLogLocation(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.History, "history", "", "work offline, from a `FILE` that 'history --save' wrote")
	flags.Var(&f.MaxAge, "max-age", "oldest history to accept, or off (default 1m)")
	f.addMaxDelay(cmd)
	flags.StringVar(&f.AuditTokenFile, "audit-token-file", "", "`FILE` with the log's auditor token, to prove a FAIL by the signer's own signatures")
	flags.StringVar(&f.AuditState, "audit-state", "", "state `DIR` of 'audit' or 'monitor', to tell whether the log's seal was audited")
	cmd.MarkFlagsMutuallyExclusive("url", "history")
	return f
}

// addLogLocation gives a command only the flags that say which log, and where.
func addLogLocation(cmd *cobra.Command) *logFlags {
	f := &logFlags{cmd: cmd}
	cmd.Flags().StringVar(&f.Policy, "log-policy", "", "`FILE` with the log's key and witnesses (c2sp.org/tlog-policy)")
	cmd.Flags().StringVar(&f.URL, "url", "", "the log's `URL` (default: the policy's)")
	return f
}

func (f *logFlags) addMaxDelay(cmd *cobra.Command) {
	cmd.Flags().Var(&f.MaxDelay, "max-delay", "how late evidence may have reached the log, or off (default 10m)")
}

// open returns the log, or nil if neither the flags nor the trust file name one.
func (f *logFlags) open(trust *verify.Trust) (*verify.Log, error) {
	log, err := trust.OpenLog(f.LogTrust)
	f.cmd.SetContext(context.WithValue(f.cmd.Context(), consultedLog{}, log))
	return log, err
}

// require is open for a command that cannot do without the log. It also reads the trust file.
func (f *logFlags) require(c *common) (*verify.Log, *verify.Trust, error) {
	trust, err := c.trust()
	if err != nil {
		return nil, nil, err
	}
	log, err := f.open(trust)
	if err == nil && log == nil {
		err = verify.ErrNoLog
	}
	return log, trust, err
}
