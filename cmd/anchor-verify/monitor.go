package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/httpserve"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/verify/monitor"
)

func init() { commands = append(commands, monitorCommand) }

func monitorCommand(c *common) *cobra.Command {
	var config monitor.Config
	var once bool
	var interval time.Duration
	var silence verify.Limit
	var listen string
	cmd := &cobra.Command{
		Use:   "monitor",
		Short: "Follow the log, and raise forks, false seals, silence and findings",
		Long: `Follow the log, audit it, and ask its witnesses what they last signed. Each fork,
false seal, silence and new finding is one line of text, or of JSON with --json.

With --once it catches up, prints a report and exits with the report's status.`,
		Example: "  anchor-verify monitor --log-policy anchord-data/policy --state monitor-state --once",
		Args:    cobra.NoArgs,
	}
	logFlags, flags := addLogLocation(cmd), cmd.Flags()
	logFlags.addMaxDelay(cmd)
	flags.Var(&logFlags.MaxAge, "max-age", "age of the newest checkpoint at which the log counts as silent, or off (default 1m)")
	flags.Var(&silence, "device-silence", "how long a VSTD-3 device may anchor nothing, or off (default 24h)")
	flags.Var(&config.Trusted, "key", "trusted key, as text or a file (repeatable)")
	flags.StringVar(&config.StateDir, "state", "", "`DIR` for the mirror, progress and evidence (default: the trust file's audit_state, or anchord-monitor)")
	flags.BoolVar(&once, "once", false, "catch up, report and exit")
	flags.DurationVar(&interval, "interval", 10*time.Second, "pause between rounds")
	flags.StringVar(&config.Webhook, "webhook", "", "also post alerts to this `URL`, as JSON")
	flags.StringVar(&listen, "metrics", "", "serve Prometheus metrics at this `ADDRESS`, such as 127.0.0.1:9464")
	cmd.MarkFlagsMutuallyExclusive("once", "metrics")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if interval <= 0 {
			return errors.New("--interval must be positive")
		}
		var trust *verify.Trust
		if config.Log, trust, err = logFlags.follow(c, &config.StateDir); err != nil {
			return err
		}
		config.StateDir, config.Silence, config.Progress = cmp.Or(config.StateDir, "anchord-monitor"), silence.Or(24*time.Hour), progressBars()
		config.Trusted = slices.Concat(config.Trusted, trust.LeaseKeys, trust.SweepKeys)
		for _, root := range trust.RootKeys {
			config.Trusted = append(config.Trusted, root.Key)
		}
		config.Notify = func(alert monitor.Alert) error {
			if c.json {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(alert)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), alert)
			return err
		}
		m, err := monitor.Open(config)
		if err != nil {
			return err
		}
		if !once {
			return errors.Join(keepMonitoring(cli.UntilSignal(cmd), c, m, interval, listen), m.Close())
		}
		report, err := m.Round(cli.UntilSignal(cmd), c.now())
		if err := errors.Join(err, m.Close()); err != nil {
			return err
		}
		return c.finish(cmd, report)
	}
	return cmd
}

// keepMonitoring runs rounds until ctx ends, which is no error.
func keepMonitoring(ctx context.Context, c *common, m *monitor.Monitor, interval time.Duration, listen string) error {
	tasks, ctx := errgroup.WithContext(ctx)
	if listen != "" {
		listener, err := httpserve.Listen(listen, "", "")
		if err != nil {
			return err
		}
		slog.Info("serving metrics", "url", listener.URL+"/metrics")
		tasks.Go(func() error { return listener.Serve(ctx, m.Metrics(), slog.Default()) })
	}
	tasks.Go(func() error {
		for ctx.Err() == nil {
			report, err := m.Round(ctx, c.now())
			if errors.Is(err, context.Canceled) {
				break
			} else if err != nil {
				return err
			}
			if i := slices.IndexFunc(report.Checks, func(c verdict.Check) bool { return c.Name == monitor.CheckWebhook }); i >= 0 {
				slog.Warn("the webhook failed", "detail", report.Checks[i].Detail)
			}
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
		}
		return nil
	})
	return tasks.Wait()
}
