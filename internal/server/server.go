// Package server puts a log together from its settings and data directory, and serves it.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/httpserve"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/web"
)

// A Server is a log that has passed its start-up checks and holds its ports.
type Server struct {
	// URL is where it listens, which may differ from its public URL.
	URL string
	Log *log.Log

	logger       *slog.Logger
	api, metrics *httpserve.Listener
	handler      http.Handler
	operations   http.Handler
	closers      []func() error
}

// Init prepares a data directory as Open would, without serving, and returns the log's policy.
func Init(ctx context.Context, config Config) (*checkpoint.Policy, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	dir := Directory(config.Data)
	lock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	settings, err := config.logSettings(ctx, httpserve.URL(config.Listen, config.TLSCert != ""))
	if err != nil {
		return nil, err
	}
	return settings.Policy, dir.writePolicy(settings.Policy)
}

func (d Directory) writePolicy(policy *checkpoint.Policy) error {
	return durable.WriteFile(d.Path(PolicyFile), policy.Marshal(), 0o644)
}

// logSettings prepares the locked directory, and reads from it all that a log needs but its back end.
func (c *Config) logSettings(ctx context.Context, url string) (settings log.Config, err error) {
	dir := Directory(c.Data)
	if err := dir.prepare(ctx, c); err != nil {
		return settings, err
	}
	settings = log.Config{
		MarkPath: dir.Path(MarkFile), IndexPath: dir.Path(IndexFile), ReadOnly: dir.ReadOnly(), NoArchive: !c.Archive,
		WitnessInterval: c.WitnessInterval, SealInterval: c.SealInterval, IdleInterval: c.IdleInterval, Now: c.Now,
	}
	if settings.Signer, err = dir.Signer(); err != nil {
		return settings, err
	}
	if settings.Policy, err = dir.Policy(c.Witnesses, cmp.Or(strings.TrimRight(c.PublicURL, "/"), url)); err != nil {
		return settings, err
	}
	key := settings.Policy.Logs[0].Key
	if key.Name != settings.Signer.Name() || key.ID != settings.Signer.KeyHash() {
		return settings, fmt.Errorf("%s is not the public half of %s", dir.Path(VKeyFile), KeyFile)
	}
	if c.Origin != "" && c.Origin != key.Name {
		return settings, fmt.Errorf("the log in %s has the origin %q, which cannot be changed to %q", dir, key.Name, c.Origin)
	}
	return settings, nil
}

// Open takes the data directory, making a new log if it is empty. The caller must call Serve.
func Open(ctx context.Context, config Config, logger *slog.Logger) (_ *Server, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	s := &Server{logger: logger}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	dir := Directory(config.Data)
	lock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, lock.Close)
	if err := s.listen(&config); err != nil {
		return nil, err
	}
	settings, err := config.logSettings(ctx, s.URL)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	settings.Logger, settings.Metrics = logger, registry
	if settings.Backend, err = config.openBackend(ctx); err != nil {
		return nil, fmt.Errorf("%w; nothing was signed", err)
	}
	if s.Log, err = log.Open(ctx, settings); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.Log.Close)
	if err := dir.writePolicy(settings.Policy); err != nil {
		return nil, err
	}
	return s, s.route(&config, registry)
}

func (s *Server) listen(config *Config) (err error) {
	if s.api, err = httpserve.Listen(config.Listen, config.TLSCert, config.TLSKey); err != nil {
		return err
	}
	s.URL, s.closers = s.api.URL, append(s.closers, s.api.Close)
	if config.MetricsListen == "" {
		return nil
	}
	if s.metrics, err = httpserve.Listen(config.MetricsListen, "", ""); err == nil {
		s.closers = append(s.closers, s.metrics.Close)
	}
	return err
}

func (s *Server) route(config *Config, registry *prometheus.Registry) (err error) {
	rules := ingest.Rules{Open: config.Open, Quota: config.Quota, Cores: config.Cores, Tokens: config.tokensBeside(s.Log.Store())}
	if rules.Signers, err = keyfile.PublicAll(config.Signers); err != nil {
		return err
	}
	api := web.Config{Log: s.Log, Gate: ingest.NewGate(s.Log, rules), WitnessWait: config.WitnessWait, Logger: s.logger, Metrics: registry}
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	if s.metrics == nil {
		api.MetricsHandler = metrics
	}
	s.handler = web.New(api)
	operations := http.NewServeMux()
	operations.Handle("GET /metrics", metrics)
	operations.Handle("GET /healthz", s.handler)
	operations.Handle("GET /readyz", s.handler)
	if config.Pprof {
		operations.HandleFunc("GET /debug/pprof/", pprof.Index)
		operations.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		operations.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	s.operations = operations
	return nil
}

// Serve answers requests until ctx ends, lets those in flight finish, and closes the log.
func (s *Server) Serve(ctx context.Context) error {
	s.logger.Info("serving", "url", s.URL, "origin", s.Log.Policy().Logs[0].Origin, "witnesses", len(s.Log.Witnesses()))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.api.Serve(ctx, s.handler, s.logger) })
	if s.metrics != nil {
		s.logger.Info("metrics", "url", s.metrics.URL)
		group.Go(func() error { return s.metrics.Serve(ctx, s.operations, s.logger) })
	}
	err := errors.Join(group.Wait(), s.close())
	s.logger.Info("stopped")
	return err
}

func (s *Server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
