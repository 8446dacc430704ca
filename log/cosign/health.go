package cosign

import (
	"cmp"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchord/anchord/log/checkpoint"
)

// Status is how one witness of the policy is doing.
type Status struct {
	checkpoint.Witness
	Size       uint64        // Of the last checkpoint that it cosigned.
	CosignedAt time.Time     // By our clock. Zero if it has not since start-up.
	Latency    time.Duration // Of that request.
	Problem    string        // Why its last request failed. It may name addresses and quote the witness.
	FailedAt   time.Time     // When it last had a problem, by our clock.

	Cosignatures, Failures uint64
}

// Up reports whether the witness's last answer was a good cosignature.
func (s Status) Up() bool { return s.Problem == "" && !s.CosignedAt.IsZero() }

// Status describes each witness that is asked.
func (c *Client) Status() (statuses []Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		for _, k := range p.keys {
			statuses = append(statuses, k.status)
		}
	}
	return statuses
}

// record takes in the result of a request, and logs a change of health. The client is locked.
func (k *key) record(r result, size uint64, took time.Duration) {
	if _, corrected := errors.AsType[otherSize](r.err); corrected {
		return
	}
	s, logger := &k.status, k.client.config.Logger
	if r.err == nil {
		k.last = r.cosignature
		s.Size, s.CosignedAt, s.Latency = size, time.Now(), took
		s.Cosignatures++
	}
	if problem := cmp.Or(r.err, r.skew); problem != nil {
		if s.Problem == "" {
			logger.Warn("witness failing", "witness", s.Name, "error", problem)
		}
		s.Problem, s.FailedAt = problem.Error(), time.Now()
		s.Failures++
	} else if s.Problem != "" {
		logger.Info("witness recovered", "witness", s.Name, "size", size)
		s.Problem = ""
	}
}

type collector struct{ *Client }

func (c collector) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, descs) }

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range c.Status() {
		emit := func(name, help string, kind prometheus.ValueType, value float64) {
			desc := prometheus.NewDesc("anchord_witness_"+name, help, []string{"witness"}, nil)
			metrics <- prometheus.MustNewConstMetric(desc, kind, value, string([]rune(s.Name))) // A label must be UTF-8.
		}
		up := 0.0
		if s.Up() {
			up = 1
		}
		emit("up", "Whether the witness's last answer was a good cosignature.", prometheus.GaugeValue, up)
		emit("size", "The size of the last checkpoint that the witness cosigned.", prometheus.GaugeValue, float64(s.Size))
		emit("last_cosigned_timestamp_seconds", "When the witness last cosigned.", prometheus.GaugeValue, float64(max(s.CosignedAt.Unix(), 0)))
		emit("latency_seconds", "How long its last cosignature took.", prometheus.GaugeValue, s.Latency.Seconds())
		emit("cosignatures_total", "Cosignatures received.", prometheus.CounterValue, float64(s.Cosignatures))
		emit("failures_total", "Requests that failed.", prometheus.CounterValue, float64(s.Failures))
	}
}
