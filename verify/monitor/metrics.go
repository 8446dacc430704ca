package monitor

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify/audit"
)

// metrics uses only Prometheus's encoder. Its client library inspects the process
// when it is loaded, which would slow the start of every other command.
type metrics struct {
	mu     sync.Mutex
	alerts map[outcome]float64
	gauges []*dto.MetricFamily // Of the last round.
}

type outcome struct {
	name    string
	verdict verdict.Verdict
}

func (o outcome) labels(nameLabel string) []*dto.LabelPair {
	return []*dto.LabelPair{{Name: &nameLabel, Value: &o.name}, {Name: new("verdict"), Value: new(o.verdict.String())}}
}

func family(name, help string, kind dto.MetricType, samples ...*dto.Metric) *dto.MetricFamily {
	return &dto.MetricFamily{Name: new("anchord_monitor_" + name), Help: &help, Type: &kind, Metric: samples}
}

// Metrics serves the monitor's metrics to Prometheus.
func (m *Monitor) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		m.metrics.mu.Lock()
		counts, families := maps.Clone(m.metrics.alerts), slices.Clone(m.metrics.gauges)
		m.metrics.mu.Unlock()
		alerts := family("alerts_total", "Alerts raised since the start.", dto.MetricType_COUNTER)
		for alert, count := range counts {
			alerts.Metric = append(alerts.Metric, &dto.Metric{Label: alert.labels("kind"), Counter: &dto.Counter{Value: &count}})
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		for _, f := range append(families, alerts) {
			_, _ = expfmt.MetricFamilyToText(w, f) // It refuses an empty family, which is rightly left out.
		}
	})
}

func (m *metrics) alert(a Alert) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.alerts[outcome{a.Kind, a.Verdict}]++
}

func (m *metrics) round(state *audit.State, report *verdict.Report, began time.Time) {
	gauge := func(name, help string, value int64) *dto.MetricFamily {
		return family(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: new(float64(value))}})
	}
	failing, seen := family("check_failing", "1 for each check that did not pass in the last round.", dto.MetricType_GAUGE), map[outcome]bool{}
	for _, check := range report.Checks {
		if o := (outcome{check.Name, check.Verdict}); check.Verdict != verdict.Pass && !seen[o] {
			failing.Metric, seen[o] = append(failing.Metric, &dto.Metric{Label: o.labels("check"), Gauge: &dto.Gauge{Value: new(1.0)}}), true
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gauges = []*dto.MetricFamily{
		gauge("audited_entries", "Entries replayed and checked.", int64(state.Audited)),
		gauge("log_faults", "Kinds of misbehaviour that the log has ever been caught in.", int64(len(state.Faults))),
		gauge("witnessed_timestamp_seconds", "When a quorum cosigned the newest checkpoint.", max(state.Accepted.WitnessedAt.Unix(), 0)),
		gauge("round_timestamp_seconds", "When the last round began.", began.Unix()),
		failing,
	}
}
