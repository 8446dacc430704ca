package monitor

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify/audit"
)

type metrics struct {
	registry                                    *prometheus.Registry
	alerts                                      *prometheus.CounterVec
	checks                                      *prometheus.GaugeVec
	audited, faults, witnessedAt, lastRoundTime prometheus.Gauge
}

func newMetrics() metrics {
	const prefix = "anchord_monitor_"
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	return metrics{
		registry:      registry,
		alerts:        with.NewCounterVec(prometheus.CounterOpts{Name: prefix + "alerts_total", Help: "Alerts raised since the start."}, []string{"kind", "verdict"}),
		checks:        with.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + "check_failing", Help: "1 for each check that did not pass in the last round."}, []string{"check", "verdict"}),
		audited:       gauge("audited_entries", "Entries replayed and checked."),
		faults:        gauge("log_faults", "Kinds of misbehaviour that the log has ever been caught in."),
		witnessedAt:   gauge("witnessed_timestamp_seconds", "When a quorum cosigned the newest checkpoint."),
		lastRoundTime: gauge("round_timestamp_seconds", "When the last round began."),
	}
}

// Metrics serves the monitor's metrics to Prometheus.
func (m *Monitor) Metrics() http.Handler {
	return promhttp.HandlerFor(m.metrics.registry, promhttp.HandlerOpts{})
}

func (m metrics) alert(a Alert) { m.alerts.WithLabelValues(a.Kind, a.Verdict.String()).Inc() }

func (m metrics) round(state *audit.State, report *verdict.Report, began time.Time) {
	m.audited.Set(float64(state.Audited))
	m.faults.Set(float64(len(state.Faults)))
	m.witnessedAt.Set(float64(max(state.Accepted.WitnessedAt.Unix(), 0)))
	m.lastRoundTime.Set(float64(began.Unix()))
	m.checks.Reset()
	for _, check := range report.Checks {
		if check.Verdict != verdict.Pass {
			m.checks.WithLabelValues(check.Name, check.Verdict.String()).Set(1)
		}
	}
}
