// Package web is the log's HTTP API and its pages. docs/http-api.md describes the routes.
package web

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/web/explorer"
)

// Config connects the API to a log.
type Config struct {
	Log  *log.Log
	Gate *ingest.Gate
	// WitnessWait is how long a request waits for cosignatures before it answers without them.
	WitnessWait time.Duration
	Logger      *slog.Logger
	Metrics     prometheus.Registerer
	// MetricsHandler serves /metrics, unless it is nil.
	MetricsHandler http.Handler
}

type server struct {
	Config
	large largeResponses
	// failures keeps an outage from flooding the log.
	failures rate.Sometimes
}

// A handler writes a success, or returns an error having written nothing.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	pattern string
	handle  handler
}

func (s *server) routes() []route {
	return []route{
		{"POST /v1/entries", s.submit},
		{"GET /v1/entries/{index}", s.entry},
		{"GET /v1/entries/{index}/proof", s.proof},
		{"GET /v1/entries/{index}/object", s.forAuditors(s.object)},
		{"GET /v1/objects", s.forAuditors(s.objects)},
		{"GET /v1/consistency", s.consistency},
		{"GET /v1/history", s.history},
		{"GET /checkpoint", s.checkpoint},
		{"GET /tile/entries/{path...}", s.bundle},
		{"GET /tile/{level}/{path...}", s.tile},
		{"GET /healthz", s.health},
		{"GET /readyz", s.ready},
		{"GET /openapi.json", s.describe},
	}
}

// New returns the handler for every route.
func New(config Config) http.Handler {
	s := &server{Config: config, large: newLargeResponses(), failures: rate.Sometimes{Interval: time.Second}}
	factory := promauto.With(config.Metrics)
	durations := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "anchord_http_request_duration_seconds", Help: "Time to answer a request.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
	}, []string{"route"})
	refusals := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "anchord_http_errors_total", Help: "Requests that were answered with an error.",
	}, []string{"route", "status"})
	measured := func(each route) http.Handler {
		duration := durations.WithLabelValues(each.pattern)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			started := time.Now()
			if err := each.handle(w, r); err != nil {
				refusals.WithLabelValues(each.pattern, strconv.Itoa(s.refuse(w, r, err))).Inc()
			}
			duration.Observe(time.Since(started).Seconds())
		})
	}
	mux := http.NewServeMux()
	for _, each := range append(s.routes(), route{"/", noRoute(mux)}) {
		serve := measured(each)
		if each.pattern == "GET /tile/entries/{path...}" {
			serve = compress(serve)
		}
		mux.Handle(each.pattern, serve)
	}
	for pattern, show := range explorer.Routes(s.Log) {
		mux.Handle(pattern, compress(measured(route{pattern, show})))
	}
	if config.MetricsHandler != nil {
		mux.Handle("GET /metrics", config.MetricsHandler)
	}
	return mux
}

func compress(next http.Handler) http.Handler {
	wrap, _ := gzhttp.NewWrapper(gzhttp.CompressionLevel(1), gzhttp.ContentTypeFilter(gzhttp.CompressAllContentTypeFilter)) // The options are valid.
	return wrap(next)
}

// noRoute answers what the mux would, as a problem document that is not cached.
func noRoute(mux *http.ServeMux) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
				w.Header().Set("Allow", method)
				return problemf(http.StatusMethodNotAllowed, "this route takes %s", method)
			}
		}
		return problemf(http.StatusNotFound, "there is no such route")
	}
}
