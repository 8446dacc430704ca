package log

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anchord/anchord/log/entry"
)

type metrics struct {
	added      [entry.Seal + 1]prometheus.Counter
	duplicates prometheus.Counter
}

func newMetrics(l *Log) *metrics {
	factory := promauto.With(l.config.Metrics)
	gauge := func(name, help string, value func(state) float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value(l.state.Load()) })
	}
	gauge("anchord_checkpoint_size", "Entries under the latest checkpoint that meets the witness policy.",
		func(s state) float64 { return float64(s.published.Size) })
	gauge("anchord_checkpoint_timestamp_seconds", "When that checkpoint was published; 0 if by an earlier run.",
		func(s state) float64 {
			return max(0, float64(s.published.Seen.UnixMilli())/float64(time.Second.Milliseconds()))
		})
	gauge("anchord_index_size", "Entries that the index has read.", func(s state) float64 { return float64(s.indexed) })
	gauge("anchord_sealed_size", "Entries that a lookup can answer for.", func(s state) float64 { return float64(s.answerable) })
	gauge("anchord_halted", "1 if the log signs and accepts nothing until its operator acts.", func(s state) float64 {
		if s.halted != nil {
			return 1
		}
		return 0
	})
	m := &metrics{duplicates: factory.NewCounter(prometheus.CounterOpts{
		Name: "anchord_duplicates_total", Help: "Submitted objects that the log already held.",
	})}
	added := factory.NewCounterVec(prometheus.CounterOpts{Name: "anchord_entries_total", Help: "Entries added by this process."}, []string{"kind"})
	for kind := entry.Record; kind <= entry.Seal; kind++ {
		m.added[kind] = added.WithLabelValues(kind.String())
	}
	return m
}

func (m *metrics) count(objects []entry.Object, placements []Placement) {
	for i, p := range placements {
		if p.Duplicate {
			m.duplicates.Inc()
		} else {
			m.added[objects[i].Leaf.Kind].Inc()
		}
	}
}
