package audit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify/audit"
)

// grow adds entries that follow from the seed, and seals them.
func grow(l *liar.Log, seed uint64, count int) *liar.Log {
	r := rand.New(rand.NewPCG(seed, 0))
	for range count {
		l.Add(memlog.Random(r, 50))
	}
	return l.Seal()
}

func newLog(t testing.TB) *liar.Log { return liar.New(t, memlog.Epoch) }

// expect runs one audit of l, as a process of its own would.
func expect(t testing.TB, l *liar.Log, config audit.Config, want verdict.Verdict, text string) {
	t.Helper()
	if config.Policy = l.Policy; config.Client == nil {
		config.Client = l.Client()
	}
	auditor := must.Get(audit.Open(config))
	report, err := auditor.Run(t.Context(), l.Now)
	if err := errors.Join(err, auditor.Close()); err != nil || report.Verdict() != want || !strings.Contains(report.String(), text) {
		t.Fatalf("want %s with %q, got error %v and\n%v", want, text, err, report)
	}
}

func offline(dir string) audit.Config { return audit.Config{Client: must.Get(client.New(dir))} }

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(pattern...))
	if len(paths) != 1 {
		t.Fatalf("%s matches %v", pattern, paths)
	}
	return paths[0]
}

func TestAnAuditResumesAndKeepsAMirror(t *testing.T) {
	l, config := newLog(t), audit.Config{StateDir: t.TempDir(), MirrorDir: filepath.Join(t.TempDir(), "mirror")}
	expect(t, l, config, verdict.Pass, "0 replayed now")
	for round, count := range []int{1, 252, 0, 0, 600, 3} {
		before := l.Size()
		grow(l, uint64(round), count)
		if round%2 == 1 { // The map is only a cache.
			must.Get(0, os.WriteFile(filepath.Join(config.StateDir, "map"), []byte("damaged"), 0o600))
		}
		expect(t, l, config, verdict.Pass, fmt.Sprintf("%d replayed now and %d before", count+1, before))
		expect(t, l, offline(config.MirrorDir), verdict.Pass, fmt.Sprintf("%d recomputed", round+1))
	}
	only(t, config.MirrorDir, "tile", "entries", "*.p")

	held := must.Get(audit.Open(audit.Config{Policy: l.Policy, StateDir: config.StateDir}))
	if _, err := audit.Open(held.Config); err == nil || !strings.Contains(err.Error(), "is using") {
		t.Errorf("a second audit in one directory: %v", err)
	}
	must.Get(0, held.Close())
	for text, state := range map[string]string{"newer anchord": `{"version":2}`, "not an audit's state": `{"version":1`, "not about this": `{"version":1}`} {
		must.Get(0, os.WriteFile(filepath.Join(config.StateDir, "audit.json"), []byte(state), 0o600))
		if _, err := audit.Open(held.Config); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s gave %v", state, err)
		}
	}
}

func TestAnInterruptedAuditKeepsItsProgress(t *testing.T) {
	l, dir := grow(newLog(t), 0, 1000), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	auditor := must.Get(audit.Open(audit.Config{Policy: l.Policy, Client: l.Client(), StateDir: dir, Progress: func(string, uint64, uint64) { cancel() }}))
	if _, err := auditor.Run(ctx, l.Now); !errors.Is(err, context.Canceled) || auditor.Close() != nil {
		t.Fatalf("got %v", err)
	}
	expect(t, l, audit.Config{StateDir: dir}, verdict.Pass, "745 replayed now and 256 before")
}

func TestAFalseSealIsProvedOffline(t *testing.T) {
	l, config := grow(newLog(t), 0, 300), audit.Config{StateDir: t.TempDir()}
	expect(t, l, config, verdict.Pass, "1 recomputed")
	l.Hide = func(*entry.Leaf) bool { return true }
	expect(t, grow(l, 1, 1), config, verdict.Fail, "the log signed a false seal at 302")
	l.Tamper = func(string, []byte) []byte { return nil }
	expect(t, l, config, verdict.Fail, "false seal at 302") // It is never forgotten.
	expect(t, l, offline(only(t, config.StateDir, "false-seal-*")), verdict.Fail, "false seal at 302")
}

func TestSealsOfOtherTreesAreFalse(t *testing.T) {
	private := grow(newLog(t), 1, 5)
	for text, note := range map[string]func(*liar.Log) []byte{
		"its checkpoint has the root": func(*liar.Log) []byte { return private.Signed(5) },
		"claims to cover 6":           func(*liar.Log) []byte { return private.Signed(6) },
		"another log":                 func(l *liar.Log) []byte { return append([]byte("x"), l.Signed(0)...) },
	} {
		l := grow(newLog(t), 0, 4)
		l.Add(entry.Leaf{Kind: entry.Seal, Checkpoint: note(l)})
		expect(t, l, audit.Config{StateDir: t.TempDir()}, verdict.Fail, text)
	}
}

func TestASealLongAfterItsCheckpointIsAudited(t *testing.T) {
	l := grow(newLog(t), 0, 10)
	early := l.Size()
	for i := range uint64(1<<18 + 10) {
		l.Add(memlog.Record(0, 0, i))
	}
	expect(t, l.SealAt(early), audit.Config{}, verdict.Pass, "2 recomputed")
}

func TestAForkBetweenRunsIsCaught(t *testing.T) {
	for _, c := range []struct {
		second int
		mirror bool
		proved bool
	}{{10, false, true}, {300, false, true}, {4, true, true}, {4, false, false}} {
		config := audit.Config{StateDir: t.TempDir()}
		if c.mirror {
			config.MirrorDir = t.TempDir()
		}
		first, second := grow(grow(newLog(t), 0, 5), 1, 10), grow(grow(newLog(t), 0, 5), 2, c.second)
		expect(t, first, config, verdict.Pass, "")
		expect(t, second, config, verdict.Fail, ".fork")
		expect(t, first, config, verdict.Fail, ".fork")
		fork := must.Get(checkpoint.ParseFork(must.Get(os.ReadFile(only(t, config.StateDir, "*.fork")))))
		if _, _, err := fork.Verify(first.Policy.Logs); (err == nil) != c.proved {
			t.Errorf("%+v: the evidence gives %v", c, err)
		}
	}
}

func TestWhatTheLogShowsMustBeNewAndTrue(t *testing.T) {
	l, config := grow(newLog(t), 0, 300), audit.Config{StateDir: t.TempDir()}
	answer := func(path string, edit func([]byte) []byte) {
		l.Tamper = func(asked string, body []byte) []byte {
			if asked == path {
				return edit(body)
			}
			return body
		}
	}
	answer("/tile/entries/000", func(body []byte) []byte { body[100]++; return body })
	expect(t, l, config, verdict.Fail, "does not hold the entries")
	answer("/tile/entries/000", func([]byte) []byte { return nil })
	expect(t, l, config, verdict.Unknown, "404")
	answer("/checkpoint", func([]byte) []byte { return l.Signed(200) })
	expect(t, l, config, verdict.Unknown, "had shown one of size 301")
	answer("/checkpoint", func(body []byte) []byte { return append([]byte("renamed."), body...) })
	expect(t, l, config, verdict.Fail, "another log")
	answer("/checkpoint", func([]byte) []byte { return l.Log.Unwitnessed(301) })
	expect(t, l, config, verdict.Unknown, "quorum")
	l.Tamper = nil
	expect(t, l, config, verdict.Pass, "301 before")
}

func TestTheLogsTimesAreHeldAgainstTheWitnesses(t *testing.T) {
	for text, c := range map[string]struct {
		logged, sealed time.Duration
		want           verdict.Verdict
	}{
		"still cosigned a tree without it": {-3 * time.Minute, 0, verdict.Fail},
		"had cosigned it by":               {3 * time.Minute, 0, verdict.Fail},
		"1m0s from the log's time":         {-time.Minute, 0, verdict.Pass},
		"1h0m0s from the log's time":       {0, time.Hour, verdict.Pass},
	} {
		l, config := grow(newLog(t), 0, 3), audit.Config{StateDir: t.TempDir()}
		expect(t, l, config, verdict.Pass, "")
		l.Now = memlog.Epoch.Add(c.logged)
		l.Add(memlog.Record(0, 0, 0)).Now = memlog.Epoch.Add(c.sealed)
		expect(t, l.Seal(), config, c.want, text)
		expect(t, l, audit.Config{}, c.want, text)
	}
}

// BenchmarkAudit replays leases of ten records over loopback, with a seal every 30,000 entries.
func BenchmarkAudit(b *testing.B) {
	const entries = 600_000
	l := newLog(b)
	for i := range entries {
		if l.Add(memlog.Record(i/10, 0, uint64(i%10))); i%30_000 == 0 {
			l.Seal()
		}
	}
	for b.Loop() {
		expect(b, l, audit.Config{}, verdict.Pass, "")
	}
	b.ReportMetric(float64(b.N)*entries/b.Elapsed().Seconds(), "entries/s")
}

// A mirror is audited as its log would be.
func Example() {
	text, _ := os.ReadFile("../testdata/log/policy")
	policy, err := checkpoint.ParsePolicy(text)
	if err != nil {
		panic(err)
	}
	log, err := client.New("../testdata/log/mirror")
	if err != nil {
		panic(err)
	}
	auditor, err := audit.Open(audit.Config{Policy: policy, Client: log})
	if err != nil {
		panic(err)
	}
	defer auditor.Close()
	report, err := auditor.Run(context.Background(), time.Now())
	fmt.Println(report.Verdict(), auditor.State().Audited, auditor.State().Seals, err)
	// Output: PASS 10 2 <nil>
}
