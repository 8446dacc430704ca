package cosign_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/transparency-dev/tessera"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/cosign"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/tiles"
	"github.com/anchord/anchord/witness"
	"github.com/anchord/anchord/witness/witnesstest"
)

const origin, twoOfThree = "example.com/log", "group q 2 a b c\nquorum q"

// A server is a real witness, in front of which a test can put a fault.
type server struct {
	*witness.Witness
	url            string
	fault          atomic.Pointer[http.HandlerFunc]
	noMonitoring   atomic.Bool
	requests, skew atomic.Int64
}

func newServer(t *testing.T, name string, algorithms ...checkpoint.Algorithm) *server {
	s := new(server)
	now := func() time.Time { return time.Now().Add(time.Duration(s.skew.Load())) }
	s.Witness = must.Get(witness.Open(witness.Config{Dir: t.TempDir(), Name: name, Algorithms: algorithms, Now: now}))
	s.SetLogs(witnesstest.NewLog(origin).Trusted())
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if fault := s.fault.Load(); fault != nil {
			(*fault)(w, r)
		} else if r.Method == http.MethodGet && s.noMonitoring.Load() {
			http.NotFound(w, r)
		} else {
			s.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { listening.Close(); s.Close() })
	s.url = listening.URL
	return s
}

func (s *server) misbehave(fault http.HandlerFunc) { s.fault.Store(&fault) }

// hold has the witness cosign a checkpoint behind the log's back.
func (s *server) hold(log *witnesstest.Log, size uint64) {
	s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/add-checkpoint", bytes.NewReader(log.Update(0, size))))
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status); fmt.Fprint(w, body) }
}

func three(t *testing.T) []*server {
	return []*server{newServer(t, "a"), newServer(t, "b"), newServer(t, "c")}
}

// A rig is a log whose rounds Tessera runs.
type rig struct {
	tessera.LogReader
	*cosign.Client
	t            *testing.T
	policy       *checkpoint.Policy
	metrics      *prometheus.Registry
	conflict     atomic.Pointer[cosign.Conflict]
	tesseraReads atomic.Int64

	mu        sync.Mutex
	log       *witnesstest.Log
	published []byte
	logged    strings.Builder
}

func newRig(t *testing.T, servers []*server, rules string, config cosign.Config) *rig {
	r := &rig{t: t, log: witnesstest.NewLog(origin), metrics: prometheus.NewPedanticRegistry()}
	for _, s := range servers {
		rules = witness.PolicyLines(s.Keys(), s.url) + rules
	}
	r.policy = must.Get(checkpoint.ParsePolicy([]byte("log " + r.log.VKey + "\n" + rules)))
	config.Policy, config.Metrics, config.OnConflict, config.Logger = r.policy, r.metrics, r.conflict.Store, slog.New(slog.NewTextHandler(r, nil))
	config.Tree = tiles.NewProver(r.hashes)
	r.Client, r.published = must.Get(cosign.New(config)), r.log.Signed(0)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) ReadCheckpoint(context.Context) ([]byte, error) { return r.published, nil }

func (r *rig) ReadTile(ctx context.Context, level, index uint64, partial uint8) ([]byte, error) {
	r.tesseraReads.Add(1)
	return r.hashes(ctx, uint8(level), index, tiles.WidthOf(partial))
}

func (r *rig) hashes(_ context.Context, level uint8, index uint64, width int) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return tlog.ReadTileData(tlog.Tile{H: tiles.Height, L: int(level), N: int64(index), W: width}, r.log)
}

func (r *rig) try(size uint64) (checkpoint.Verified, error) {
	r.mu.Lock()
	root := r.log.Checkpoint(size).Root
	r.mu.Unlock()
	options := tessera.NewAppendOptions().WithCheckpointSigner(r.log.Signer).WithWitnesses(r.Group(), nil)
	signed, err := options.CheckpointPublisher(r, r.HTTPClient())(r.t.Context(), size, root[:])
	if err != nil {
		return checkpoint.Verified{}, err
	}
	r.published = signed
	return must.Get(r.policy.Verify(signed)), nil
}

func (r *rig) publish(size uint64) checkpoint.Verified {
	r.t.Helper()
	verified, err := r.try(size)
	if err != nil {
		r.t.Fatalf("at size %d: %v", size, err)
	}
	return verified
}

// await runs rounds at one size until a witness's status is as wanted.
func (r *rig) await(size uint64, name string, wanted func(cosign.Status) bool) {
	r.t.Helper()
	for range 2000 {
		r.publish(size)
		for _, status := range r.Status() {
			if status.Name == name && wanted(status) {
				return
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
	r.t.Fatalf("witness %s never got there: %+v", name, r.Status())
}

func problem(text string) func(cosign.Status) bool {
	return func(s cosign.Status) bool { return strings.Contains(s.Problem, text) }
}

func upAt(size uint64) func(cosign.Status) bool {
	return func(s cosign.Status) bool { return s.Up() && s.Size == size }
}

func TestBadWitnessHoldsNothingUp(t *testing.T) {
	var calls atomic.Uint64
	for want, fault := range map[string]func(c *server) http.HandlerFunc{
		"keeps answering 409": func(*server) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) { answer(409, fmt.Sprintln(calls.Add(1)%2))(w, r) }
		},
		"deadline exceeded": func(*server) http.HandlerFunc {
			return func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body); <-r.Context().Done() }
		},
		"longer than": func(*server) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				for r.Context().Err() == nil {
					fmt.Fprint(w, strings.Repeat("x", 4096))
				}
			}
		},
		"cosignature is false": func(c *server) http.HandlerFunc {
			return answer(200, string(checkpoint.Signature{Name: "c", KeyID: c.Keys()[0].ID, Bytes: make([]byte, 72)}.AppendLine(nil)))
		},
		"answered 307": func(c *server) http.HandlerFunc {
			return http.RedirectHandler(c.url, http.StatusTemporaryRedirect).ServeHTTP
		},
		"not with the policy":    func(*server) http.HandlerFunc { return answer(200, "— c AAAAAAAA\n") },
		"malformed":              func(*server) http.HandlerFunc { return answer(200, "") },
		"added this log's vkey":  func(*server) http.HandlerFunc { return answer(404, "") },
		"ahead of this log":      func(*server) http.HandlerFunc { return answer(409, "999999\n") },
		"another root than this": func(*server) http.HandlerFunc { return answer(422, "") },
	} {
		t.Run(want, func(t *testing.T) {
			servers := three(t)
			r := newRig(t, servers, twoOfThree, cosign.Config{Timeout: time.Second})
			r.await(1, "c", upAt(1))
			servers[2].misbehave(fault(servers[2]))
			before := runtime.NumGoroutine()
			for size := range uint64(60) {
				r.publish(2 + size)
			}
			r.await(70, "c", problem(want))
			if grown := runtime.NumGoroutine() - before; grown > 30 {
				t.Errorf("%d more goroutines", grown)
			}
			const down = "# HELP anchord_witness_up Whether the witness's last answer was a good cosignature.\n# TYPE anchord_witness_up gauge\n" +
				"anchord_witness_up{witness=\"a\"} 1\nanchord_witness_up{witness=\"b\"} 1\nanchord_witness_up{witness=\"c\"} 0\n"
			if err := testutil.GatherAndCompare(r.metrics, strings.NewReader(down), "anchord_witness_up"); err != nil {
				t.Error(err)
			}
			servers[2].fault.Store(nil)
			r.await(300, "c", upAt(300))
			r.Close()
			lines := strings.Split(strings.TrimSpace(r.logged.String()), "\n")
			if len(lines) != 2 || !strings.Contains(lines[0], `failing" witness=c`) || !strings.Contains(lines[1], `recovered" witness=c`) || r.conflict.Load() != nil {
				t.Errorf("logged %q; conflict: %v", lines, r.conflict.Load())
			}
		})
	}
}

func TestSlowWitnessStaysCurrent(t *testing.T) {
	servers, release := three(t), make(chan struct{})
	slow, r := servers[2], newRig(t, servers, twoOfThree, cosign.Config{Timeout: time.Minute})
	slow.misbehave(func(w http.ResponseWriter, r *http.Request) { <-release; slow.ServeHTTP(w, r) })
	for size := range uint64(10) {
		r.publish(1 + size)
	}
	if sent := slow.requests.Load(); sent > 1 {
		t.Errorf("%d requests are in flight", sent)
	}
	close(release)
	r.await(10, "c", upAt(10))
	metrics := httptest.NewRecorder()
	slow.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if strings.Contains(metrics.Body.String(), `code="409"`) {
		t.Error("it was asked for a size that we knew")
	}
}

// Tessera's proofs for witnesses at different sizes would race with each other.
func TestWitnessesAtDifferentSizes(t *testing.T) {
	servers := three(t)
	r := newRig(t, servers, "group q all a b c\nquorum q", cosign.Config{})
	for i, s := range servers {
		s.hold(r.log, uint64(1+300*i))
	}
	if got := r.publish(1000).Cosignatures; len(got) != 3 || r.tesseraReads.Load() != 0 {
		t.Errorf("cosigned by %v, and Tessera read %d tiles", got, r.tesseraReads.Load())
	}
}

func TestTwoKeysAtOneURL(t *testing.T) {
	s := newServer(t, "a", checkpoint.Ed25519Cosignature, checkpoint.MLDSA44)
	r := newRig(t, []*server{s}, "group q all a a-ml-dsa\nquorum q", cosign.Config{})
	for _, size := range []uint64{0, 1, 1, 2, 600} {
		if got := r.publish(size).Cosignatures; len(got) != 2 {
			t.Errorf("cosigned by %v", got)
		}
	}
}

func TestWrongClockIsALastResort(t *testing.T) {
	servers := three(t)
	r := newRig(t, servers, twoOfThree, cosign.Config{})
	servers[0].skew.Store(int64(time.Hour))
	r.await(1, "a", problem("clock differs"))
	must.Get(r.policy.VerifyAt(r.publish(2).Note, time.Now()))
	servers[1].misbehave(answer(500, ""))
	r.publish(3)
}

func TestConflicts(t *testing.T) {
	log := witnesstest.NewLog(origin)
	for name, c := range map[string]struct {
		log               *witnesstest.Log
		size              uint64
		holders           int
		monitoring, probe bool // Whether witnesses have the route; whether a probe can see it.
		halts             bool
	}{
		"one ahead, with proof":        {log, 9, 1, true, true, true},
		"one ahead, on its word":       {log, 9, 1, false, false, false},
		"two ahead, on their word":     {log, 9, 2, false, true, true},
		"another root, with proof":     {log.ForkAt(1), 5, 1, true, true, true},
		"another root, on its word":    {log.ForkAt(1), 5, 1, false, false, false},
		"another root, on their word":  {log.ForkAt(1), 5, 2, false, false, true},
		"an earlier fork, with proof":  {log.ForkAt(1), 4, 1, true, false, true},
		"behind, which is no conflict": {log, 3, 3, true, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			servers := three(t)
			for _, s := range servers[:c.holders] {
				s.hold(c.log, c.size)
				s.noMonitoring.Store(!c.monitoring)
			}
			err := newRig(t, servers, twoOfThree, cosign.Config{}).Probe(t.Context(), log.Checkpoint(5), log.Signed(2))
			if _, found := errors.AsType[*cosign.Conflict](err); found != c.probe || (err != nil) != c.probe {
				t.Errorf("the probe: %v", err)
			}
			r := newRig(t, servers, twoOfThree, cosign.Config{})
			if !c.halts {
				r.await(5, "a", func(s cosign.Status) bool { return s.Failures+s.Cosignatures > 2 })
			}
			for i := 0; c.halts && r.conflict.Load() == nil && i < 2000; i++ {
				_, _ = r.try(5)
			}
			conflict := r.conflict.Load()
			if _, err := r.try(6); (conflict != nil) != c.halts || (err != nil) != c.halts || c.halts && (conflict.Proof != nil) != c.monitoring {
				t.Errorf("conflict: %v; next round: %v", conflict, err)
			}
		})
	}
}

func TestAnotherFrontEndIsNoConflict(t *testing.T) {
	s := newServer(t, "a")
	r := newRig(t, []*server{s}, "quorum a", cosign.Config{TreeSize: func(context.Context) (uint64, error) { return 9, nil }})
	s.hold(r.log, 9)
	if _, err := r.try(5); err == nil || r.conflict.Load() != nil {
		t.Errorf("round: %v; conflict: %v", err, r.conflict.Load())
	}
	r.publish(9)
}

func TestWitnessesMustFitASeal(t *testing.T) {
	for algorithm, most := range map[checkpoint.Algorithm]int{checkpoint.Ed25519Cosignature: 99, checkpoint.MLDSA44: 20} {
		var servers []*server
		everyone := "group q all"
		for i := range most {
			name := fmt.Sprint("w", i)
			servers, everyone = append(servers, newServer(t, name, algorithm)), everyone+" "+name
		}
		r := newRig(t, servers, everyone+"\nquorum q\n", cosign.Config{Timeout: time.Minute})
		r.publish(1)
		seal := entry.Leaf{Kind: entry.Seal, Checkpoint: r.published}
		if size := len(seal.Marshal()); size > entry.MaxSize || entry.MaxSize-size != entry.MaxCheckpointSize-len(r.published) {
			t.Errorf("%d witnesses make a checkpoint of %d bytes, and a seal of %d", most, len(r.published), size)
		}
		extra := newServer(t, "extra", algorithm)
		for url, refused := range map[string]bool{extra.url: true, "": false} {
			policy := must.Get(checkpoint.ParsePolicy(append([]byte(witness.PolicyLines(extra.Keys(), url)), r.policy.Marshal()...)))
			if _, err := cosign.New(cosign.Config{Policy: policy}); refused != strings.Contains(fmt.Sprint(err), "has room for") {
				t.Errorf("one more than %d, at the URL %q: %v", most, url, err)
			}
		}
	}
}
