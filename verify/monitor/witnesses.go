package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify/audit"
)

const (
	witnessTimeout = 10 * time.Second
	// A witness signs a moment before the log publishes. This is how long that moment may last.
	publishingDelay = 2 * time.Second
)

// A view is what one witness says that it last cosigned.
type view struct {
	checkpoint.Witness
	tree checkpoint.Verified
	err  error
}

// observe audits the log, and holds what it shows against what the witnesses were shown.
func (m *Monitor) observe(ctx context.Context) (*verdict.Report, error) {
	views := m.askWitnesses(ctx) // First, so that the log has had time to publish what they hold.
	report, err := m.auditor.Run(ctx, m.clock())
	if err == nil && passed(report, audit.CheckCheckpoint) && slices.ContainsFunc(views, func(v view) bool { return m.isAhead(v.tree) }) {
		select {
		case <-time.After(publishingDelay):
		case <-ctx.Done():
		}
		report, err = m.auditor.Run(ctx, m.clock())
	}
	if err != nil || m.auditor.State().Checkpoint == "" {
		return report, err
	}
	known := len(m.auditor.State().Faults)
	for _, v := range views {
		m.judge(ctx, report, v)
	}
	for _, fault := range m.auditor.State().Faults[known:] {
		report.Fail(fault.Check, "%s", fault.Detail)
	}
	return report, nil
}

// clock is the time within a round, which can be long.
func (m *Monitor) clock() time.Time { return m.now.Add(time.Since(m.began)) }

func (m *Monitor) isAhead(tree checkpoint.Verified) bool {
	return tree.Size > m.auditor.State().Accepted.Size
}

func (m *Monitor) askWitnesses(ctx context.Context) (views []view) {
	for _, witness := range m.Log.Policy.Witnesses {
		if !slices.ContainsFunc(views, func(v view) bool { return v.URL == witness.URL && v.URL != "" }) {
			views = append(views, view{Witness: witness})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range views {
		asking.Go(func() { views[i].tree, views[i].err = m.ask(ctx, views[i].URL) })
	}
	asking.Wait()
	return views
}

var errNoURL = errors.New("the policy gives no URL")

// ask uses the monitoring route of c2sp.org/tlog-witness.
func (m *Monitor) ask(ctx context.Context, url string) (checkpoint.Verified, error) {
	if url == "" {
		return checkpoint.Verified{}, errNoURL
	}
	origin := cmp.Or(m.auditor.State().Accepted.Origin, m.Log.Policy.Logs[0].Origin)
	witness, err := client.New(strings.TrimRight(url, "/") + path.Dir(checkpoint.MonitoringPath(origin)))
	if err != nil {
		return checkpoint.Verified{}, err
	}
	defer witness.HTTP.CloseIdleConnections()
	witness.Patience = 0
	signed, err := witness.Checkpoint(ctx)
	if err != nil {
		return checkpoint.Verified{}, err
	}
	return m.signedByLog(signed)
}

// signedByLog asks for no cosignature: the log's own signature is what convicts it.
func (m *Monitor) signedByLog(signed []byte) (checkpoint.Verified, error) {
	return (&checkpoint.Policy{Logs: m.Log.Policy.Logs}).Verify(signed)
}

func (m *Monitor) judge(ctx context.Context, report *verdict.Report, v view) {
	name := "witness " + v.Name
	// In a split view the witness's tree may always be the larger. The first such
	// checkpoint is kept until the log's own tree can be compared with it.
	if earlier, err := m.signedByLog([]byte(m.state.Ahead[v.Name])); err == nil && !m.isAhead(earlier) {
		if _, err := m.auditor.Compare(ctx, m.auditor.State().Accepted, earlier); err == nil {
			delete(m.state.Ahead, v.Name)
		}
	}
	if errors.Is(v.err, errNoURL) || client.HasStatus(v.err, http.StatusNotFound) {
		report.Skip(fmt.Sprintf("what %s last cosigned: %v", name, v.err))
		return
	} else if v.err != nil {
		report.Unknown(name, "it did not say what it last cosigned: %v", v.err)
		return
	}
	shown := m.auditor.State().Accepted
	switch forked, err := m.auditor.Compare(ctx, shown, v.tree); {
	case forked && err == nil:
		report.Fail(name, "the log showed it another history")
	case m.isAhead(v.tree):
		m.state.Ahead[v.Name] = cmp.Or(m.state.Ahead[v.Name], string(v.tree.Note))
		report.Unknown(name, "it cosigned a tree of size %d, but the log shows only %d: the log is short of its quorum, or is hiding entries", v.tree.Size, shown.Size)
	case err != nil:
		report.Unknown(name, "%v", err)
	default:
		report.Pass(name, "it last cosigned size %d of the same history", v.tree.Size)
	}
}
