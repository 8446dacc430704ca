package sqlite_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/sqlite"
)

// runWithFault appends batches to the log in config.Data while its nth write
// fails, after it has taken effect if kept. It reports whether that write came.
func runWithFault(t *testing.T, config server.Config, auditor *testlog.Auditor, batches [][]entry.Object, nth int64, kept bool) bool {
	dir := server.Directory(config.Data)
	signer, _ := dir.Signer()
	policy, _ := dir.Policy("", "")
	backend, err := sqlite.Open(t.Context(), dir.Path(server.LogFile))
	if err != nil {
		t.Fatal(err)
	}
	var writes atomic.Int64
	backend.Intercept(func(run func() error) error {
		if writes.Add(1) != nth {
			return run()
		}
		if kept {
			_ = run()
		}
		return errors.New("injected")
	})
	l, err := log.Open(t.Context(), log.Config{Backend: backend, Signer: signer, Policy: policy, MarkPath: dir.Path(server.MarkFile), IndexPath: dir.Path(server.IndexFile)})
	if err != nil {
		t.Fatal(err)
	}
	for _, batch := range batches {
		haltedBefore := l.Halted()
		placements, err := l.Append(t.Context(), batch, nil)
		if err != nil && !errors.Is(err, log.ErrHalted) || err == nil && haltedBefore != nil {
			t.Fatalf("after %v, appending gave %v", haltedBefore, err)
		}
		if err == nil {
			published, _ := l.Cover(t.Context(), time.Minute, placements)
			for _, p := range placements {
				if published.Note != nil {
					auditor.Remember(client.Receipt{Index: p.Index, Leaf: p.Leaf, Checkpoint: published.Note})
				}
			}
		}
	}
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	auditor.RememberCheckpoint(l.Published().Note)
	if failed := writes.Load() >= nth; failed != (l.Halted() != nil) {
		t.Fatalf("write %d of %d failed, and the log says %v", nth, writes.Load(), l.Halted())
	}
	return l.Halted() != nil
}

func TestEachWriteFailsInTurn(t *testing.T) {
	records := testlog.Records(t, "faults", 262)
	var objects []entry.Object
	for _, object := range testlog.Objects(t, records...) {
		objects = append(objects, *object)
	}
	batches := [][]entry.Object{objects[:1], objects[1:260], objects[260:]} // The second fills a tile.
	for _, kept := range []bool{false, true} {
		for nth, failed := int64(1), true; failed; nth++ {
			t.Run(fmt.Sprintf("write %d kept %t", nth, kept), func(t *testing.T) {
				config := testlog.Config(t)
				if _, err := server.Init(t.Context(), config); err != nil {
					t.Fatal(err)
				}
				var auditor testlog.Auditor
				failed = false
				failed = runWithFault(t, config, &auditor, batches, nth, kept)
				if !failed && nth < 12 {
					t.Fatalf("the scenario has only %d writes", nth-1)
				}
				runWithFault(t, config, &auditor, batches, 1+nth%5, !kept) // A second fault, during recovery.
				l := testlog.Start(t, config)
				auditor.Remember(l.Submit(t, records...)...)
				auditor.Audit(t, l.Client, config.Data)
			})
		}
	}
}

func TestABusyFileFailsOneAppendOnly(t *testing.T) {
	config := testlog.Config(t)
	config.SealInterval = time.Hour
	l := testlog.Start(t, config)
	other, err := sql.Open("sqlite", l.Dir.Path(server.LogFile)+"?_txlock=immediate&_pragma=busy_timeout(5000)")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	holder, err := other.Begin()
	if err != nil {
		t.Fatal(err)
	}
	record := testlog.Records(t, "busy", 1)
	if _, err := l.Client.Submit(t.Context(), testlog.Objects(t, record...)); !client.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("got %v, want 503", err)
	}
	_ = holder.Rollback()
	var auditor testlog.Auditor
	receipts := l.Submit(t, record...)
	if auditor.Remember(receipts...); receipts[0].Duplicate {
		t.Error("the failed append left its entry behind")
	}
	auditor.Audit(t, l.Client, config.Data)
}
