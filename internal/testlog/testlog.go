// Package testlog runs a real log inside a test, on loopback.
package testlog

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/textfile"
)

// A Log is a running server.
type Log struct {
	*server.Server
	Config server.Config
	Dir    server.Directory
	// Client has both tokens and the log's policy, and tries each request once.
	Client *client.Client
	// Stop shuts it down cleanly, as the end of the test also does.
	Stop func()
}

// Config returns the settings of a new log that seals without delay.
func Config(t testing.TB) server.Config {
	config := server.Defaults()
	config.Data, config.Listen = t.TempDir(), "127.0.0.1:0"
	config.SealInterval, config.WitnessInterval = 0, 0
	return config
}

// New starts a new log with the settings of Config.
func New(t testing.TB) *Log { return Start(t, Config(t)) }

// Start starts a log, new or not.
func Start(t testing.TB, config server.Config) *Log {
	t.Helper()
	s, err := server.Open(t.Context(), config, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- s.Serve(ctx) }()
	l := &Log{Server: s, Config: config, Dir: server.Directory(config.Data)}
	l.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Errorf("stopping the log: %v", err)
		}
	})
	t.Cleanup(l.Stop)
	if l.Client, err = client.New(s.URL); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Client.HTTP.CloseIdleConnections)
	l.Client.Policy, l.Client.Patience = s.Log.Policy(), 0
	for file, token := range map[string]*string{server.SubmitTokenFile: &l.Client.Token, server.AuditTokenFile: &l.Client.AuditToken} {
		if *token, err = textfile.ReadToken(l.Dir.Path(file)); err != nil {
			t.Fatal(err)
		}
	}
	return l
}

// Restart stops the log and starts it again, on another port.
func (l *Log) Restart(t testing.TB) *Log {
	t.Helper()
	l.Stop()
	return Start(t, l.Config)
}

// Submit anchors evidence, each piece as an SDK saves it, and returns the verified receipts.
func (l *Log) Submit(t testing.TB, evidence ...[]byte) []client.Receipt {
	t.Helper()
	receipts, err := l.Client.Submit(t.Context(), Objects(t, evidence...))
	if err != nil {
		t.Fatal(err)
	}
	return receipts
}
