package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/verify/monitor"
	"github.com/anchord/anchord/wcm"
)

// A watch is a monitor of a log whose witness answers honestly for what it was shown.
type watch struct {
	t *testing.T
	*liar.Log
	config  monitor.Config
	monitor *monitor.Monitor
	alerts  []string
}

func newWatch(t *testing.T) *watch {
	w := &watch{t: t, Log: liar.New(t, samples.Start)}
	w.config = monitor.Config{Log: &verify.Log{Policy: w.Policy, Client: w.Client()}, StateDir: t.TempDir(), Silence: time.Hour}
	w.config.Notify = func(alert monitor.Alert) error {
		w.alerts = append(w.alerts, fmt.Sprint(alert.Verdict, " ", alert.Kind))
		return nil
	}
	w.Policy.Witnesses[0].URL = w.URL
	w.round(verdict.Pass, "PASS new state")
	t.Cleanup(w.stop)
	return w
}

func (w *watch) stop() {
	if w.monitor != nil {
		must.Get(0, w.monitor.Close())
		w.monitor = nil
	}
}

// round demands a verdict and exactly these alerts.
func (w *watch) round(want verdict.Verdict, alerts ...string) {
	w.t.Helper()
	if w.monitor == nil {
		w.monitor = must.Get(monitor.Open(w.config))
	}
	w.alerts = nil
	report, err := w.monitor.Round(w.t.Context(), w.Now)
	if err != nil || report.Verdict() != want || !slices.Equal(w.alerts, alerts) {
		w.t.Fatalf("want %s and %q, got %q, error %v and\n%v", want, alerts, w.alerts, err, report)
	}
}

func (w *watch) forkIsProved() {
	w.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(w.config.StateDir, "*.fork"))
	if len(paths) != 1 {
		w.t.Fatalf("the evidence is %v", paths)
	}
	if _, _, err := must.Get(checkpoint.ParseFork(must.Get(os.ReadFile(paths[0])))).Verify(w.Policy.Logs); err != nil {
		w.t.Error(err)
	}
}

func lease(name string, renewals int) [][]byte {
	return samples.NewAttempt(name, samples.Start).Lease(renewals, wcm.RevocationDetected)
}

func TestHonestUseRaisesNothing(t *testing.T) {
	w, r := newWatch(t), rand.New(rand.NewPCG(1, 0))
	records := slices.Concat(lease("a", 30), lease("b", 3), lease("a", 30)[:5])
	r.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	for batch := range slices.Chunk(slices.Concat(records, lease("in order", 40)), 3) {
		w.Anchor(batch...).Seal()
		if w.round(verdict.Pass); r.IntN(8) == 0 {
			w.stop()
		}
	}
	w.Now = w.Now.Add(24 * time.Hour)
	w.round(verdict.Pass)
}

func TestEachFindingIsRaisedOnce(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := newWatch(t)
		step := func(want verdict.Verdict, alerts ...string) {
			t.Helper()
			w.Seal()
			if w.round(want, alerts...); restart {
				w.stop()
			}
			w.round(verdict.Pass)
		}
		long := lease("long", 20)
		w.Anchor(long[:15]...).Anchor(lease("cut", 2)[:3]...).Anchor(slices.Delete(lease("gap", 2), 1, 2)...).Add(entry.Leaf{Kind: entry.Root})
		step(verdict.Pass)
		w.Anchor(long[15:20]...)
		step(verdict.Pass)
		w.Anchor(lease("long", 2)[3]) // It conflicts far behind the stream's end.
		step(verdict.Fail, "FAIL fork")
		w.Anchor(long[20:]...).Anchor(samples.NewAttempt("sweep", w.Now).Sweep("nonce", true))
		step(verdict.Unknown, "UNKNOWN failed sweep")
		stranger := samples.NewAttempt("long", samples.Start)
		stranger.RecordKey = samples.Key("stranger")
		w.Anchor(stranger.Lease(0, wcm.LapseDetected)...)
		step(verdict.Unknown, "UNKNOWN second signer")
		w.Now = w.Now.Add(2 * time.Hour)
		step(verdict.Unknown, "UNKNOWN gap", "UNKNOWN overdue wipe", "UNKNOWN silent device")
		w.Anchor(lease("cut", 2)[3:]...)
		step(verdict.Unknown, "UNKNOWN late anchoring")
	}
}

func TestAForkBetweenRunsIsSavedAsProof(t *testing.T) {
	for _, entries := range []int{1, 3, 6} {
		w := newWatch(t)
		w.Anchor(lease("a", 2)[:3]...)
		w.round(verdict.Pass)
		w.stop()
		w.config.Log.Client = liar.New(t, w.Now).Anchor(lease("b", 2)[:entries]...).Client()
		w.round(verdict.Fail, "FAIL log fork")
		w.round(verdict.Fail)
		w.forkIsProved()
	}
}

func TestWitnessesRevealASplitView(t *testing.T) {
	w := newWatch(t)
	w.Anchor(lease("a", 2)[:2]...)
	w.Policy.Witnesses[0].URL = liar.New(t, w.Now).Anchor(lease("b", 2)[:3]...).URL
	w.round(verdict.Unknown, "UNKNOWN witness w")
	w.stop()
	w.Anchor(lease("a", 2)[2:]...)
	w.round(verdict.Fail, "FAIL witness w", "FAIL log fork")
	w.forkIsProved()
}

func TestSilenceIsRaisedWhenItBeginsAndEnds(t *testing.T) {
	w := newWatch(t)
	w.Anchor(lease("running", 2)[:1]...)
	stale := w.Signed(1)
	w.Now = w.Now.Add(24 * time.Hour)
	w.Tamper = func(path string, body []byte) []byte {
		if path == "/checkpoint" {
			return stale
		}
		return body
	}
	w.round(verdict.Unknown, "UNKNOWN silent log") // The lease is not overdue: its renewals may be what is missing.
	w.Tamper = func(string, []byte) []byte { return nil }
	w.round(verdict.Unknown, "UNKNOWN checkpoint")
	w.round(verdict.Unknown)
	w.Tamper = nil
	w.round(verdict.Unknown, "UNKNOWN overdue wipe", "PASS checkpoint", "PASS silent log")
}

func TestAFalseSealIsRaisedAndCounted(t *testing.T) {
	w := newWatch(t)
	w.Hide = func(*entry.Leaf) bool { return true }
	w.Anchor(lease("a", 0)...).Seal()
	w.round(verdict.Fail, "FAIL seals")
	metrics := httptest.NewRecorder()
	w.monitor.Metrics().ServeHTTP(metrics, nil)
	for _, line := range []string{`alerts_total{kind="seals",verdict="FAIL"} 1`, `check_failing{check="seals",verdict="FAIL"} 1`, "log_faults 1", "audited_entries 6"} {
		if !strings.Contains(metrics.Body.String(), "anchord_monitor_"+line+"\n") {
			t.Errorf("no %s in\n%s", line, metrics.Body)
		}
	}
}

func TestBackdatingInAnIdleLogIsRaisedOnce(t *testing.T) {
	w := newWatch(t)
	w.Now = w.Now.Add(time.Hour)
	w.round(verdict.Pass)
	w.Now = samples.Start
	w.Anchor(lease("a", 0)...).Now = samples.Start.Add(time.Hour)
	w.round(verdict.Fail, "FAIL log times")
	w.round(verdict.Pass)
}

func TestASignersWildClockDoesNotStopTheMonitor(t *testing.T) {
	w := newWatch(t)
	for i, year := range []int{-1, 10_000} {
		w.Add(entry.Leaf{Kind: entry.Record, Stream: entry.Hash{byte(i)}, Event: wcm.LeaseStarted, Cadence: time.Second, OccurredAt: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)})
	}
	w.Now = w.Now.Add(time.Second)
	w.round(verdict.Unknown, "UNKNOWN late anchoring", "UNKNOWN overdue wipe")
}

func TestLostStateIsNeverSilent(t *testing.T) {
	w := newWatch(t)
	w.Anchor(lease("a", 0)...)
	w.round(verdict.Pass)
	w.stop()
	remove := func(name string) { must.Get(0, os.RemoveAll(filepath.Join(w.config.StateDir, name))) }
	remove("audit.json")
	w.round(verdict.Pass, "PASS new state")
	w.stop()
	for _, name := range []string{"links", "monitor.json"} {
		remove(name)
		if _, err := monitor.Open(w.config); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("without %s: %v", name, err)
		}
	}
	remove("")
	w.round(verdict.Pass, "PASS new state")
}

func TestNoAlertIsLost(t *testing.T) {
	w := newWatch(t)
	w.stop()
	status, posted := http.StatusServiceUnavailable, make(chan []monitor.Alert, 9)
	webhook := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var body struct{ Alerts []monitor.Alert }
		if rw.WriteHeader(status); status == http.StatusOK && json.NewDecoder(r.Body).Decode(&body) == nil {
			posted <- body.Alerts
		}
	}))
	defer webhook.Close()
	w.Anchor(samples.NewAttempt("sweep", w.Now).Sweep("nonce", true))

	broken := w.config
	broken.Notify = func(monitor.Alert) error { return errors.New("the pipe is closed") }
	m := must.Get(monitor.Open(broken))
	if _, err := m.Round(t.Context(), w.Now); err == nil || m.Close() != nil {
		t.Fatal("a failed notice went unnoticed")
	}

	w.config.Webhook = webhook.URL
	w.round(verdict.Unknown, "UNKNOWN failed sweep")
	w.stop()
	status = http.StatusOK
	w.round(verdict.Pass)
	w.round(verdict.Pass)
	if alerts := <-posted; len(alerts) != 1 || alerts[0].Stream != entry.SweepStream("nonce") || len(posted) > 0 {
		t.Errorf("posted %v, and %d more", alerts, len(posted))
	}
}

func Example() {
	// The URL is a mirror here, of a log that anchored a lease two months late.
	log, err := new(verify.Trust).OpenLog(verify.LogTrust{Policy: "../testdata/log/policy", URL: "../testdata/log/mirror"})
	if err != nil {
		panic(err)
	}
	dir, _ := os.MkdirTemp("", "monitor")
	defer os.RemoveAll(dir)
	m, err := monitor.Open(monitor.Config{Log: log, StateDir: dir, Notify: func(alert monitor.Alert) error {
		_, err := fmt.Println(alert.Verdict, alert.Kind)
		return err
	}})
	if err != nil {
		panic(err)
	}
	defer m.Close()
	if _, err := m.Round(context.Background(), time.Now()); err != nil {
		panic(err)
	}
	// Output:
	// UNKNOWN late anchoring
	// PASS new state
}
