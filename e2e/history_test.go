package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
	"github.com/anchord/anchord/wcm"
)

// recentAttempt began five minutes ago, so a short lease of it has ended and is still prompt.
func recentAttempt(name string) *samples.Attempt {
	return samples.NewAttempt(name, time.Now().Add(-5*time.Minute))
}

func TestDeletionIsCaughtAndUndone(t *testing.T) {
	t.Parallel()
	dir, vkey := newWitnessedLog(t)
	_, policy := threeWitnesses(t, vkey)
	log, out := serveWitnessed(t, dir, policy), t.TempDir()
	attempt, trust := recentAttempt("deleted"), "--trust="+sample("trust.yaml")
	records, token := attempt.Lease(2, wcm.RevocationDetected), "--audit-token-file="+log.file("audit.token")
	whole, cut := saved(t, "whole.jsonl", records...), saved(t, "cut.jsonl", records[:3]...)
	in := func(name string) string { return filepath.Join(out, name) }
	checkpoint := func(name string) string {
		return saved(t, name, bytes.TrimSpace(must(log.client().Checkpoint(t.Context()))(t)))
	}

	log.verify("custody", trust, "--weights", attempt.Weights).expect(3, "no lease")
	log.submit(cut).expect(0)
	before := checkpoint("before")
	log.verify("custody", trust, "--weights", attempt.Weights).expect(3, `(?m)^  overdue `)
	log.submit(whole, "--receipts", in("receipts")).expect(0)
	log.verify("consistency", before, checkpoint("after")).expect(0)
	log.verify("custody", trust, "--weights", attempt.Weights).expect(0, `(?m)^  ended .* 0s `)
	log.verify("lease", cut, trust).expect(1, `^FAIL: evidence was deleted: the log holds record 3 \(revocation_detected\).*on the log's word`)
	log.verify("lease", cut, trust, token).expect(1, "signer's own signature")

	log.verify("recover", cut, trust, token, "--out", in("recovered.json")).expect(0)
	log.verify("recover", cut, trust, token, "--out", cut).expect(2, "exists")
	log.verify("recover", cut, trust, "--audit-token-file", log.file("submit.token"), "--out", in("refused.json")).expect(3, "40[13]")
	log.verify("audit", "--state", in("audit"), "--save", in("mirror")).expect(0, "log times")
	log.verify("monitor", "--state", in("monitor"), "--once").expect(0, "new state", "PASS +witness c")
	var shown struct {
		Streams []struct{ Entries []struct{ Event string } }
	}
	listing := log.verify("history", "--weights", attempt.Weights, "--save", in("history"), "--json").expect(0)
	if err := json.Unmarshal([]byte(listing.stdout), &shown); err != nil || shown.Streams[0].Entries[3].Event != "revocation_detected" {
		t.Fatalf("%v in %s", err, listing.stdout)
	}

	log.stop()
	offline := []string{trust, "--history", in("history"), "--max-age", "10m"}
	log.verify(append(offline, "lease", in("recovered.json"), "--audit-state", in("audit"))...).expect(0, "was audited")
	log.verify(append(offline, "lease", cut)...).expect(1, "deleted")
	log.verify(append(offline, "lease", whole, "--at", time.Now().Add(24*time.Hour).Format(time.RFC3339))...).expect(3, "max-age")
	log.verify(append(offline, "custody", "--weights", attempt.Weights)...).expect(0)
	log.verify(append(offline, "lease", sample("lease.json"))...).expect(3, "does not hold the whole list")
	log.verify("inclusion", whole, "--receipts", in("receipts")).expect(0, "7 of 7")
	log.verify("inclusion", sample("lease.json"), "--receipts", in("receipts")).expect(3, "no receipt")
	log.verify("audit", "--url", in("mirror")).expect(0)
	log.verify("lease", whole, trust).expect(3, "could not be obtained")
}

func TestTheMonitorFollowsALog(t *testing.T) {
	t.Parallel()
	log, attempt := serve(t, t.TempDir()), recentAttempt("forked")
	monitor := start(t, "anchor-verify", "monitor", "--log-policy", log.file("policy"), "--state", t.TempDir(), "--json", "--interval", "20ms", "--metrics", "127.0.0.1:0")
	metrics := monitor.await(`url=(\S+)`)
	monitor.await(`"kind":"new state"`)
	log.submit(saved(t, "one", attempt.Lease(2, wcm.RevocationDetected)...), saved(t, "other", attempt.Lease(3, wcm.LapseDetected)...)).expect(0)
	monitor.await(`"verdict":"FAIL","kind":"fork"`)
	if _, text := witnessExchange(metrics, nil); !strings.Contains(text, `anchord_monitor_alerts_total{kind="fork",verdict="FAIL"} 1`) {
		t.Error(text)
	}
	log.stop()
	monitor.await(`"verdict":"UNKNOWN","kind":"checkpoint"`)
	monitor.stop()
}

func TestEvidenceAgainstALogVerifiesOffline(t *testing.T) {
	t.Parallel()
	now, state := time.Now(), t.TempDir()
	honest, hiding := liar.New(t, now), liar.New(t, now)
	hiding.Hide = func(leaf *entry.Leaf) bool { return leaf.Position.Sequence > 2 }
	for _, l := range []*liar.Log{honest, hiding} {
		l.Anchor(recentAttempt("hidden").Lease(2, wcm.RevocationDetected)...).Seal()
	}
	policy := "--log-policy=" + honest.PolicyFile(t)
	run(t, "anchor-verify", "monitor", "--once", policy, "--state", state).expect(0)
	run(t, "anchor-verify", "monitor", "--once", policy, "--state", state, "--url", hiding.URL).expect(1, "FAIL log fork")
	fresh := t.TempDir()
	run(t, "anchor-verify", "audit", policy, "--state", fresh, "--url", hiding.URL).expect(1, "false seal at 7")

	keyOnly := "--log-policy=" + saved(t, "policy", honest.Policy.Marshal())
	run(t, "anchor-verify", "consistency", keyOnly, must(filepath.Glob(filepath.Join(state, "*.fork")))(t)[0]).expect(1, "the log forked")
	run(t, "anchor-verify", "audit", keyOnly, "--url", must(filepath.Glob(filepath.Join(fresh, "false-seal-*")))(t)[0]).expect(1, "false seal at 7")
}

// Records arrive out of order, in batches and twice, beside other writers, while their lease is looked up.
func TestHonestUseNeverFails(t *testing.T) {
	t.Parallel()
	l := testlog.New(t)
	done := make(chan struct{})
	var writer, runtimes sync.WaitGroup
	writer.Go(func() {
		for i := range 200 {
			select {
			case <-done:
				return
			default:
				if _, err := l.Client.Submit(t.Context(), testlog.Objects(t, testlog.Records(t, fmt.Sprint("load", i), 50)...)); err != nil {
					t.Error(err)
				}
			}
		}
	})
	for seed := range uint64(4) {
		runtimes.Go(func() {
			r, attempt := rand.New(rand.NewPCG(seed, 0)), recentAttempt(fmt.Sprint(seed))
			records := attempt.Lease(5, wcm.RevocationDetected)
			sent := slices.Concat(records, records)
			r.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })
			options := verify.LeaseOptions{Keys: verify.Keys{edsig.Public(attempt.RecordKey)}, Log: &verify.Log{Policy: l.Client.Policy, Client: l.Client}}
			want := verdict.Unknown
			for batch := range slices.Chunk(sent, 1+int(seed)) {
				if slices.ContainsFunc(batch, func(record []byte) bool { return bytes.Equal(record, records[len(records)-1]) }) {
					want = verdict.Pass
				}
				_, err := l.Client.Submit(t.Context(), testlog.Objects(t, batch...))
				report, _ := verify.Lease(t.Context(), bytes.NewReader(samples.Array(records)), options)
				if err != nil || report.Verdict() != want || report.Checks[3].Name != "log history" || report.Checks[3].Verdict != verdict.Pass {
					t.Errorf("want %s, got error %v and\n%v", want, err, report)
				}
			}
		})
	}
	// A new monitor catches up meanwhile. It may see a lease whose ending has yet to arrive.
	if monitor := run(t, "anchor-verify", "monitor", "--once", "--log-policy", l.Dir.Path("policy"), "--state", t.TempDir()); strings.Contains(monitor.stdout, "FAIL") ||
		!strings.Contains(monitor.stdout, "PASS") {
		t.Errorf("%+v", monitor)
	}
	runtimes.Wait()
	close(done)
	writer.Wait()
	run(t, "anchor-verify", "audit", "--log-policy", l.Dir.Path("policy")).expect(0)
}

func TestALongLeaseComesInPages(t *testing.T) {
	t.Parallel()
	log := serve(t, t.TempDir())
	records, key := testlog.Records(t, "long", 2*history.MaxEntries+1), "--key="+edsig.Public(samples.Key("long")).String()
	whole, file := saved(t, "whole", records...), filepath.Join(t.TempDir(), "history")
	log.submit(whole).expect(0)
	log.verify("history", "--signer="+strings.TrimPrefix(key, "--key="), "--save", file).expect(0, "8193 signed objects in 1 stream")
	log.verify("lease", whole, key, "--prefix", "--history", file).expect(0)
	log.verify("lease", saved(t, "cut", records[:len(records)-1]...), key).expect(1, "record 8192")
}
