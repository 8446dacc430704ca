package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/testlog"
)

// A load is writers that anchor new leases until they are refused or stopped.
type load struct {
	writers sync.WaitGroup
	stop    context.CancelFunc
	// acknowledged is closed by the first receipt.
	acknowledged chan struct{}
}

func (s *served) load(auditor *testlog.Auditor, leaseSizes ...int) *load {
	ctx, stop := context.WithTimeout(s.t.Context(), time.Minute)
	l := &load{stop: stop, acknowledged: make(chan struct{})}
	acknowledge := sync.OnceFunc(func() { close(l.acknowledged) })
	context.AfterFunc(ctx, acknowledge)
	for _, size := range leaseSizes {
		c := s.client()
		l.writers.Go(func() {
			defer c.HTTP.CloseIdleConnections()
			for range 100_000 / size {
				receipts, err := c.Submit(ctx, testlog.Objects(s.t, testlog.Records(s.t, rand.Text(), size)...))
				if errors.Is(err, client.ErrFalseAnswer) {
					s.t.Error(err)
				}
				if auditor.Remember(receipts...); err != nil {
					return
				}
				acknowledge()
			}
		})
	}
	return l
}

func (l *load) end() {
	l.stop()
	l.writers.Wait()
}

// anchor submits a new lease, and tells the auditor of its receipts.
func (s *served) anchor(auditor *testlog.Auditor, size int) []client.Receipt {
	s.t.Helper()
	receipts := must(s.client().Submit(s.t.Context(), testlog.Objects(s.t, testlog.Records(s.t, rand.Text(), size)...)))(s.t)
	auditor.Remember(receipts...)
	return receipts
}

func (s *served) audit(auditor *testlog.Auditor) {
	s.t.Helper()
	auditor.Audit(s.t, s.client(), s.dir)
}

func (s *served) status(path string) int {
	s.t.Helper()
	response, err := http.Get(s.url + path)
	if err != nil {
		s.t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

// expectHalted demands that the log says it has stopped, and takes nothing.
func (s *served) expectHalted() {
	s.t.Helper()
	s.await("stopped signing")
	_, err := s.client().Submit(s.t.Context(), testlog.Objects(s.t, testlog.Records(s.t, rand.Text(), 1)...))
	if !client.HasStatus(err, http.StatusServiceUnavailable) || s.status("/healthz") != 503 || s.status("/readyz") != 503 {
		s.t.Fatalf("a halted log answered %v, or says that it is well", err)
	}
}

// refusesToServe demands that the log in dir does not start.
func refusesToServe(t testing.TB, dir, pattern string, args ...string) {
	t.Helper()
	run(t, "anchord", append([]string{"serve", "--data", dir, "--listen", "127.0.0.1:0"}, args...)...).expect(1, pattern)
}
