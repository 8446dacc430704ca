package witness

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness/witnesstest"
)

const origin = "example.com/log"

func open(t testing.TB, config Config, logs ...*witnesstest.Log) *Witness {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	w, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	var trusted []checkpoint.Log
	for _, log := range logs {
		trusted = append(trusted, log.Trusted()...)
	}
	w.SetLogs(trusted)
	return w
}

func post(w *Witness, body []byte) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	w.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/add-checkpoint", bytes.NewReader(body)))
	return reply
}

func get(w *Witness, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	w.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func expect(t *testing.T, what string, reply *httptest.ResponseRecorder, status int, contains string) {
	t.Helper()
	if reply.Code != status || !strings.Contains(reply.Body.String(), contains) || reply.Header().Get("Cache-Control") != "no-store" {
		t.Fatalf("%s: %d %.200q %v; want %d with %q", what, reply.Code, reply.Body, reply.Header(), status, contains)
	}
}

func TestProtocol(t *testing.T) {
	log, stranger := witnesstest.NewLog(origin), witnesstest.NewLog("stranger")
	w := open(t, Config{Name: "w", Algorithms: []checkpoint.Algorithm{checkpoint.MLDSA44, checkpoint.Ed25519Cosignature}}, log)
	policy := must.Get(checkpoint.ParsePolicy([]byte("log " + log.VKey + "\n" + PolicyLines(w.Keys(), "") + "group q all w w-ml-dsa\nquorum q")))
	request, hash := witnesstest.Request, []tlog.Hash{{}}
	ownName := checkpoint.Signature{Name: "w", KeyID: w.Keys()[0].ID, Bytes: make([]byte, 72)}
	expect(t, "nothing yet", get(w, checkpoint.MonitoringPath(origin)), 404, "")
	for _, step := range []struct {
		name   string
		body   []byte
		status int
	}{
		{"no body", nil, 400},
		{"too long", append(log.Update(0, 1), make([]byte, checkpoint.MaxUpdateSize)...), 400},
		{"64 hashes", request(0, slices.Repeat(hash, 64), log.Signed(1)), 400},
		{"unknown origin", stranger.Update(9, 1), 404},
		{"unknown key", request(9, nil, stranger.Sign(string(log.Checkpoint(1).Marshal()))), 403},
		{"false signature", bytes.Replace(log.Update(0, 1), []byte("\n1\n"), []byte("\n2\n"), 1), 403},
		{"old size too large", log.Update(2, 1), 400},
		{"never seen", log.Update(1, 2), 409},
		{"size 0 with a root", request(0, nil, log.Sign(fmt.Sprintf("%s\n0\n%s\n", origin, tlog.Hash{}))), 422},
		{"a proof from 0", request(0, hash, log.Signed(1)), 422},
		{"size 0", log.Update(0, 0), 200},
		{"size 1", log.Update(0, 1), 200},
		{"size 1 again", log.Update(1, 1), 200},
		{"a proof for the same size", request(1, hash, log.Signed(1)), 422},
		{"a false line in our name", ownName.AppendLine(log.Update(1, 2)), 200},
		{"the next honest update", log.Update(2, 5), 200},
		{"asking for the size", log.Update(0, 5), 409},
		{"going back", log.Update(0, 0), 409},
		{"a bad proof", request(5, hash, log.Signed(9)), 422},
		{"another root", log.ForkAt(2).Update(5, 5), 422},
		{"an extension line", request(5, nil, log.Sign(string(log.Checkpoint(5).Marshal())+"more\n")), 200},
	} {
		reply := post(w, step.body)
		expect(t, step.name, reply, step.status, "")
		if step.status == http.StatusOK {
			served := get(w, checkpoint.MonitoringPath(origin)).Body.Bytes()
			if _, err := policy.VerifyAt(served, time.Now()); err != nil || !bytes.HasSuffix(served, reply.Body.Bytes()) {
				t.Fatalf("%s: the monitoring route has %q: %v", step.name, served, err)
			}
		}
	}
	if reply := post(w, log.Update(0, 9)); reply.Body.String() != "5\n" || reply.Header().Get("Content-Type") != "text/x.tlog.size" {
		t.Errorf("a conflict is %q, %v", reply.Body, reply.Header())
	}
	expect(t, "metrics", get(w, "/metrics"), 200, `anchord_witness_server_log_size{origin="example.com/log"} 5`)
}

func TestStateOutlivesRestartsAndTheList(t *testing.T) {
	log, now := witnesstest.NewLog(origin), time.Unix(1e9, 0)
	config := Config{Dir: t.TempDir(), Now: func() time.Time { return now }}
	w := open(t, config, log)
	expect(t, "first", post(w, log.Update(0, 3)), 200, "")
	now = now.Add(time.Hour)
	fresh := post(w, log.Update(3, 3)).Body.String()
	w.Close()
	w = open(t, config)
	expect(t, "unlisted", post(w, log.Update(3, 4)), 404, "")
	expect(t, "still served", get(w, checkpoint.MonitoringPath(origin)), 200, fresh)
	w.SetLogs(log.Trusted())
	expect(t, "listed again", post(w, log.Update(0, 4)), 409, "3\n")
	expect(t, "forked", post(w, log.ForkAt(0).Update(3, 4)), 422, "")
}

// Each log has rivals that race to extend it with two histories, while other logs share their commits.
func TestRacesNeverRollBackOrFork(t *testing.T) {
	var logs []*witnesstest.Log
	for i := range 4 {
		logs = append(logs, witnesstest.NewLog(fmt.Sprint(origin, i)))
	}
	config := Config{Dir: t.TempDir()}
	w, sizes := open(t, config, logs...), make([]uint64, len(logs))
	for range 20 {
		var racers sync.WaitGroup
		winners := make([]atomic.Uint64, len(logs))
		for i, log := range logs {
			for rival := range uint64(4) {
				size, history := sizes[i]+1+rival, log
				if rival%2 == 1 {
					history = log.ForkAt(sizes[i])
				}
				body := history.Update(sizes[i], size)
				racers.Go(func() {
					if post(w, body).Code == http.StatusOK && winners[i].Swap(size) != 0 {
						t.Errorf("two updates from one size were cosigned")
					}
				})
			}
		}
		racers.Wait()
		w.Close()
		w = open(t, config, logs...)
		for i, log := range logs {
			won := winners[i].Load()
			expect(t, "after a restart", post(w, log.Update(0, 99)), 409, fmt.Sprintln(won))
			if (won-sizes[i])%2 == 0 { // The fork won, so go on with a new log.
				logs[i], won = witnesstest.NewLog(log.Origin+"x"), 0
			}
			sizes[i] = won
		}
		w.Close()
		w = open(t, config, logs...)
	}
}

func TestFailedWriteStopsCosigning(t *testing.T) {
	log := witnesstest.NewLog(origin)
	for name, sabotage := range map[string]string{"unwritable": `PRAGMA query_only = 1`, "changed behind our back": `UPDATE logs SET size = 9`} {
		w := open(t, Config{}, log)
		expect(t, name, post(w, log.Update(0, 1)), 200, "")
		expect(t, name, get(w, "/healthz"), 200, "ok")
		must.Get(w.store.db.Exec(sabotage))
		expect(t, name, post(w, log.Update(1, 2)), 503, "")
		expect(t, name, post(w, log.Update(1, 1)), 503, "")
		expect(t, name, get(w, "/healthz"), 503, "")
	}
}

func TestForksAreKept(t *testing.T) {
	log, dir := witnesstest.NewLog(origin), t.TempDir()
	w, other := open(t, Config{Dir: dir}, log), log.ForkAt(1)
	expect(t, "honest", post(w, log.Update(0, 3)), 200, "")
	expect(t, "honest, from a wrong size", post(w, log.Update(2, 6)), 409, "")
	expect(t, "asking", post(w, other.Update(0, 3)), 409, "")
	expect(t, "repeated", post(w, other.Update(3, 3)), 422, "")
	expect(t, "larger", post(w, other.Update(3, 7)), 422, "")
	for size := range uint64(2 * maxForks) {
		expect(t, "noise", post(w, witnesstest.Request(3, nil, log.Signed(4+size))), 422, "")
	}
	forks := must.Get(ReadForks(dir))
	if len(forks) != 2+maxForks {
		t.Fatalf("%d are kept", len(forks))
	}
	for i, fork := range forks {
		_, _, err := must.Get(checkpoint.ParseFork(fork.Evidence)).Verify(log.Trusted())
		if fork.Proved != (i < 2) || fork.Proved != (err == nil) || (err != nil && !errors.Is(err, checkpoint.ErrForkUnproved)) {
			t.Errorf("fork %d: proved %v, %v", i, fork.Proved, err)
		}
	}
	expect(t, "metrics", get(w, "/metrics"), 200, `forks_total{proved="true"} 2`)
}

func TestRefusedDirectories(t *testing.T) {
	log, otherDir := witnesstest.NewLog(origin), t.TempDir()
	must.Get(Init(Config{Dir: otherDir}))
	sql := func(statement string) func(string) error {
		return func(dir string) error {
			db := must.Get(format.Open(filepath.Join(dir, stateFile)))
			must.Get(db.Exec(statement))
			return db.Close()
		}
	}
	for want, damage := range map[string]func(dir string) error{
		"has no witness.db":      func(dir string) error { return os.Remove(filepath.Join(dir, stateFile)) },
		"has no witness.key":     func(dir string) error { return os.Remove(filepath.Join(dir, keyFile)) },
		"not an anchord witness": func(dir string) error { return os.Truncate(filepath.Join(dir, stateFile), 0) },
		"witness.key is damaged": func(dir string) error { return os.Truncate(filepath.Join(dir, keyFile), 50) },
		"state of another key": func(dir string) error {
			return os.Rename(filepath.Join(otherDir, stateFile), filepath.Join(dir, stateFile))
		},
		"another process": func(dir string) error { open(t, Config{Dir: dir}); return nil },
		"upgrade anchord": sql(`PRAGMA user_version = 2`),
		`log" is damaged`: sql(`UPDATE logs SET size = 2, note = CAST(replace(note, char(10, 51, 10), char(10, 50, 10)) AS BLOB)`),
	} {
		dir := t.TempDir()
		w := open(t, Config{Dir: dir}, log)
		expect(t, want, post(w, log.Update(0, 3)), 200, "")
		if err := errors.Join(w.Close(), damage(dir)); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type lineWriter chan string

func (c lineWriter) Write(line []byte) (int, error) { c <- string(line); return len(line), nil }

func TestLogListReloads(t *testing.T) {
	first, second, spaced := witnesstest.NewLog("first"), witnesstest.NewLog("second"), witnesstest.NewLog("key")
	spaced.Origin = "a log with spaces"
	path, logged := filepath.Join(t.TempDir(), "logs"), make(lineWriter, 10)
	save := func(text string) {
		if err := errors.Join(os.WriteFile(path+"~", []byte(text), 0o600), os.Rename(path+"~", path)); err != nil {
			t.Fatal(err)
		}
	}
	save("")
	w := open(t, Config{Logger: slog.New(slog.NewTextHandler(logged, nil))})
	go w.Follow(t.Context(), must.Get(NewLogList([]string{first.VKey + "\r"}, path)), time.Millisecond)
	for _, step := range [][2]string{
		{"\ufeff# a policy\r\nlog " + second.VKey + " https://example.com/\r\nquorum none\r\n  " + spaced.VKey + "\r\norigin a log with spaces", "logs=3"},
		{"\nnonsense", "line 2"},
	} {
		save(step[0])
		if line := <-logged; !strings.Contains(line, step[1]) {
			t.Fatalf("logged %q, want %q", line, step[1])
		}
		for _, log := range []*witnesstest.Log{first, second, spaced} {
			expect(t, log.Origin, post(w, log.Update(0, 0)), 200, "")
		}
	}
}

func FuzzParseLogs(f *testing.F) {
	f.Add([]byte("log " + witnesstest.NewLog(origin).VKey + "\norigin a b\n"))
	f.Fuzz(func(t *testing.T, file []byte) {
		logs, _ := ParseLogs(file)
		for _, log := range logs {
			if _, err := checkpoint.Parse(checkpoint.Checkpoint{Origin: log.Origin}.Marshal()); err != nil {
				t.Error(err)
			}
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	log := witnesstest.NewLog(origin)
	w := open(b, Config{}, log)
	for size := uint64(0); b.Loop(); size++ {
		b.StopTimer()
		body := log.Update(size, size+1)
		b.StartTimer()
		must.Get(w.add(body))
	}
}
