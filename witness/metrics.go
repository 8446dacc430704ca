package witness

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "anchord_witness_server_"

type metrics struct {
	requests *prometheus.CounterVec
	forks    *prometheus.CounterVec
}

func (w *Witness) registerMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		sizes{w, prometheus.NewDesc(metricPrefix+"log_size", "The size last cosigned for each listed log.", []string{"origin"}, nil)})
	add := promauto.With(registry)
	w.metrics.requests = add.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "requests_total", Help: "Checkpoints submitted, by HTTP status."}, []string{"code"})
	w.metrics.forks = add.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "forks_total", Help: "Refused checkpoints kept as evidence."}, []string{"proved"})
	w.metrics.forks.WithLabelValues("true") // An alert on its increase needs the zero.
	add.NewCounterFunc(prometheus.CounterOpts{Name: metricPrefix + "commits_total", Help: "Synced transactions; each may serve many logs."},
		func() float64 { return float64(w.store.commits.Load()) })
	return registry
}

type sizes struct {
	*Witness
	desc *prometheus.Desc
}

func (s sizes) Describe(descs chan<- *prometheus.Desc) { descs <- s.desc }

func (s sizes) Collect(metrics chan<- prometheus.Metric) {
	for origin, log := range *s.trusted.Load() {
		metrics <- prometheus.MustNewConstMetric(s.desc, prometheus.GaugeValue, float64(log.latest.Load().Size), origin)
	}
}
