// Package monitor follows an anchord log and raises alerts: a fork, a false seal,
// a silent log, a witness that was shown another history, and each new finding in
// a stream. It takes nothing on the log's word: it keeps a mirror, audits it, and
// computes the findings from it.
//
// [Open] a [Monitor] and call [Monitor.Round] at intervals. Its state is durable,
// and each alert is raised at least once, whenever the process dies.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/verify/audit"
)

// Config says what to follow. Log, with its Client, and StateDir are required.
type Config struct {
	// Log also gives the ignored signers, the age at which a log counts as silent, and the limit on late anchoring.
	Log *verify.Log
	// StateDir holds the mirror, the audit's state and any evidence.
	StateDir string
	// Trusted signers answer for one history together: a conflict between two of them is a fork.
	Trusted verify.Keys
	// Silence is how long a device may anchor nothing. Zero is no limit.
	Silence time.Duration
	// Notify hears each alert. If it fails, so does the round.
	Notify func(Alert) error
	// Webhook, if set, is a URL to which alerts are posted until it takes them.
	Webhook  string
	Progress func(stage string, done, total uint64)
}

// A Monitor follows one log. Only [Monitor.Metrics] is safe for concurrent use.
type Monitor struct {
	Config
	auditor *audit.Auditor
	streams *streams
	state   state
	metrics metrics

	// Of the round under way.
	now, began time.Time // By the caller's clock, and by ours.
	raised     map[verdict.Verdict]int
}

// Open locks and reads the state directory, which it creates if need be.
func Open(config Config) (*Monitor, error) {
	if config.Log == nil || config.Log.Client == nil || config.StateDir == "" {
		return nil, errors.New("a monitor needs a log online and a state directory")
	}
	if u, err := url.Parse(config.Webhook); config.Webhook != "" && (err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "") {
		return nil, errors.New("the webhook is not an http or https URL")
	}
	m := &Monitor{Config: config, metrics: metrics{alerts: map[outcome]float64{}}}
	m.streams = newStreams(m)
	var err error
	m.auditor, err = audit.Open(audit.Config{Policy: m.Log.Policy, Client: m.Log.Client,
		StateDir: m.StateDir, MirrorDir: m.mirrorDir(), Progress: m.Progress, Observer: m.streams})
	if err != nil {
		return nil, err
	}
	if err = m.load(); err == nil {
		err = m.streams.open(m.auditor.State().Audited)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Monitor) mirrorDir() string { return filepath.Join(m.StateDir, "mirror") }

// Close saves what speeds up the next start, and unlocks the state directory.
func (m *Monitor) Close() error { return errors.Join(m.streams.close(), m.auditor.Close()) }

// Round catches up with the log and raises what is new. Its report holds the
// log's present condition and counts the round's findings. An error means that
// ctx ended, or that the monitor's own files or Notify failed.
func (m *Monitor) Round(ctx context.Context, now time.Time) (*verdict.Report, error) {
	m.now, m.began, m.raised = now, time.Now(), map[verdict.Verdict]int{}
	fresh, longestWait := m.auditor.State().Checkpoint == "", m.auditor.State().Times.LongestWait
	report, err := m.observe(ctx)
	if err != nil {
		return nil, err
	}
	audited := m.auditor.State()
	if fresh && audited.Checkpoint != "" {
		report.Caveat("there was no saved state, so an earlier fork could not be seen")
		err = m.raise(Alert{Verdict: verdict.Pass, Kind: "new state",
			Detail: fmt.Sprintf("%s held no saved state: the log is taken as it is now, and an earlier fork cannot be seen", m.StateDir)})
	}
	if wait, limit := audited.Times.LongestWait, m.Log.MaxDelay.Or(verify.DefaultMaxDelay); wait > longestWait && limit > 0 && wait > limit {
		m.raised[verdict.Unknown]++
		err = errors.Join(err, m.raise(Alert{Verdict: verdict.Unknown, Kind: "unwitnessed time", Entries: []uint64{audited.Times.LongestWaitAt},
			Detail: fmt.Sprintf("the log dates entry %d %s before its witnesses saw it: they were down, or it is backdated", audited.Times.LongestWaitAt, wait)}))
	}
	if passed(report, audit.CheckCheckpoint) {
		m.checkSilence(report, audited.Accepted.WitnessedAt)
		// A deadline has passed only if the log is known to be complete beyond it.
		if asOf := audited.Accepted.WitnessedAt; m.Log.Policy.HasQuorum() {
			err = errors.Join(err, m.raiseDue(asOf))
		} else {
			err = errors.Join(err, m.raiseDue(now))
		}
	}
	misdated := m.state.Conditions[audit.CheckTimes]
	if err := errors.Join(err, m.raiseChanges(report), m.save()); err != nil {
		return nil, err
	}
	// A clock that was once wrong is no present condition. Verdicts on its entries stay UNKNOWN.
	if i := slices.Index(report.Checks, misdated); i >= 0 {
		report.Checks = slices.Delete(report.Checks, i, i+1)
		report.Caveat("it misdated some entries earlier")
		report.Note(misdated.Name, "%s", misdated.Detail)
	}
	m.deliver(ctx, report)
	m.conclude(report)
	return report, m.save()
}

func passed(report *verdict.Report, name string) bool {
	return slices.ContainsFunc(report.Checks, func(c verdict.Check) bool { return c.Name == name && c.Verdict == verdict.Pass })
}

func (m *Monitor) checkSilence(report *verdict.Report, witnessedAt time.Time) {
	switch limit := m.Log.MaxAge.Or(verify.DefaultMaxAge); {
	case witnessedAt.IsZero() || limit == 0:
		report.Skip("whether the log's checkpoint is current")
	case m.now.Sub(witnessedAt) > limit:
		report.Unknown("silent log", "its newest checkpoint was witnessed at %s, more than %s ago", history.Stamp(witnessedAt), limit)
	default:
		report.Pass("silent log", "no: its newest checkpoint was witnessed within %s", limit)
	}
}

func (m *Monitor) conclude(report *verdict.Report) {
	for _, v := range []verdict.Verdict{verdict.Fail, verdict.Unknown} {
		if m.raised[v] > 0 {
			report.Add(v, "findings", "the log's entries show something new: %d of this round's alerts have this verdict", m.raised[v])
		}
	}
	report.Claim += ", with no new finding"
	m.metrics.round(m.auditor.State(), report, m.now)
}
