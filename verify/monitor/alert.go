package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify/audit"
)

const (
	maxOutbox      = 10_000
	alertsPerPost  = 100
	webhookTimeout = 10 * time.Second
)

// An Alert is one thing that the monitor has noticed.
type Alert struct {
	Time time.Time `json:"time"`
	// Verdict is Pass for a recovery, and for what is only worth knowing.
	Verdict verdict.Verdict `json:"verdict"`
	// Kind is that of a finding, or the name of a check on the log or a witness.
	Kind    string     `json:"kind"`
	Detail  string     `json:"detail"`
	Stream  entry.Hash `json:"stream,omitzero"`
	Entries []uint64   `json:"entries,omitzero"`
}

// String is one line that is safe to print on a terminal.
func (a Alert) String() string {
	level, where := a.Verdict.String(), ""
	if a.Verdict == verdict.Pass {
		level = "NOTE"
	}
	if a.Stream != (entry.Hash{}) {
		where = " in stream " + a.Stream.String()
	}
	return verdict.Printable(fmt.Sprintf("%s %s %s%s: %s", history.Stamp(a.Time), level, a.Kind, where, a.Detail))
}

func (m *Monitor) raise(alert Alert) error {
	alert.Time = m.clock().UTC().Truncate(time.Millisecond)
	m.metrics.alert(alert)
	room := maxOutbox // A flood of lesser alerts must not crowd out graver ones.
	if alert.Stream == (entry.Hash{}) {
		room *= 3
	} else if alert.Verdict == verdict.Fail {
		room *= 2
	}
	if m.Webhook != "" && len(m.state.Outbox) < room {
		m.state.Outbox = append(m.state.Outbox, alert)
	} else if m.Webhook != "" {
		m.state.Dropped++
	}
	if m.Notify == nil {
		return nil
	}
	return m.Notify(alert)
}

func (m *Monitor) raiseFinding(f history.Finding) error {
	m.raised[f.Kind.Verdict()]++
	return m.raise(Alert{Verdict: f.Kind.Verdict(), Kind: string(f.Kind), Detail: f.Detail, Stream: f.Stream, Entries: f.Entries})
}

// raiseDue raises the findings whose time has come.
func (m *Monitor) raiseDue(asOf time.Time) error {
	var due []history.Finding
	for stream, findings := range m.state.Pending {
		m.state.Pending[stream] = slices.DeleteFunc(findings, func(f history.Finding) bool {
			if asOf.After(f.Since) {
				due = append(due, f)
			}
			return asOf.After(f.Since)
		})
	}
	maps.DeleteFunc(m.state.Pending, func(_ entry.Hash, findings []history.Finding) bool { return len(findings) == 0 })
	slices.SortFunc(due, func(a, b history.Finding) int { return a.Since.Compare(b.Since) })
	for _, finding := range due {
		if err := m.raiseFinding(finding); err != nil {
			return err
		}
	}
	return nil
}

// raiseChanges raises each of the log's conditions when it begins and when it ends.
func (m *Monitor) raiseChanges(report *verdict.Report) (err error) {
	present := map[string]verdict.Check{}
	for _, check := range report.Checks {
		if _, repeated := present[check.Name]; check.Verdict == verdict.Pass || repeated {
			continue
		}
		present[check.Name] = check
		if before, known := m.state.Conditions[check.Name]; !known || before.Verdict != check.Verdict || (check.Verdict == verdict.Fail && before != check) {
			err = errors.Join(err, m.raise(Alert{Verdict: check.Verdict, Kind: check.Name, Detail: check.Detail}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.state.Conditions)) {
		if _, still := present[name]; still {
			continue
		} else if passed(report, audit.CheckCheckpoint) {
			err = errors.Join(err, m.raise(Alert{Verdict: verdict.Pass, Kind: name, Detail: "this is over: " + m.state.Conditions[name].Detail}))
		} else { // The round did not get far enough to tell.
			present[name] = m.state.Conditions[name]
		}
	}
	m.state.Conditions = present
	return err
}

// deliver posts the outbox. What the webhook does not take stays for the next round.
func (m *Monitor) deliver(ctx context.Context, report *verdict.Report) {
	for m.Webhook != "" && len(m.state.Outbox) > 0 {
		batch := m.state.Outbox[:min(len(m.state.Outbox), alertsPerPost)]
		if err := m.post(ctx, batch); err != nil {
			report.Unknown(CheckWebhook, "%d alerts are waiting to be posted: %v", len(m.state.Outbox), err)
			return
		}
		m.state.Outbox, m.state.Dropped = m.state.Outbox[len(batch):], 0
	}
}

// CheckWebhook names the check in a round's report that says that alerts could not be posted.
const CheckWebhook = "webhook"

func (m *Monitor) post(ctx context.Context, alerts []Alert) error {
	lines := make([]string, len(alerts))
	for i, alert := range alerts {
		lines[i] = alert.String()
	}
	body, err := json.Marshal(struct {
		Origin  string  `json:"origin"`
		Text    string  `json:"text"` // What chat services show.
		Alerts  []Alert `json:"alerts"`
		Dropped int     `json:"dropped,omitzero"`
	}{m.Log.Policy.Logs[0].Origin, strings.Join(lines, "\n"), alerts, m.state.Dropped})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.Webhook, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would turn the POST into a GET, whose success delivers nothing.
	sender := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := sender.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // A webhook's URL is often its secret.
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return nil
}
