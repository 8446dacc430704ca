package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/witness/witnesstest"
)

// A witnessProcess is a running `anchord witness`.
type witnessProcess struct {
	*process
	dir, url string
	lines    string // For a policy.
	args     []string
}

func startWitness(t *testing.T, args ...string) *witnessProcess {
	t.Helper()
	w := &witnessProcess{dir: t.TempDir(), url: "http://" + unusedAddress(t), args: args}
	w.resume(t)
	return w
}

// resume starts the witness again, at the same address.
func (w *witnessProcess) resume(t *testing.T) {
	t.Helper()
	w.process = start(t, "anchord", append([]string{"witness", "--data", w.dir, "--listen", strings.TrimPrefix(w.url, "http://")}, w.args...)...)
	w.lines = w.await(`(?m)((?:^witness .*\n)+)`)
}

// witnessExchange posts a body, or without one gets. The status is 0 if nothing answered.
func witnessExchange(url string, body []byte) (status int, reply string) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, _ := http.NewRequest(method, url, bytes.NewReader(body))
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return response.StatusCode, string(text)
}

// newWitnessedLog prepares a log, and returns its directory and its vkey.
func newWitnessedLog(t *testing.T) (dir, vkey string) {
	dir = t.TempDir()
	return dir, strings.TrimSpace(run(t, "anchord", "init", "--data", dir).expect(0).stdout)
}

func serveWitnessed(t *testing.T, dir, policy string) *served {
	t.Helper()
	return serve(t, dir, "--witnesses", saved(t, "witnesses", []byte(policy)), "--witness-interval", "0s")
}

func threeWitnesses(t *testing.T, vkey string) (witnesses []*witnessProcess, policy string) {
	for _, name := range []string{"a", "b", "c"} {
		witnesses = append(witnesses, startWitness(t, "--name", name, "--log", vkey))
		policy += witnesses[len(witnesses)-1].lines
	}
	return witnesses, policy + "group majority 2 a b c\nquorum majority"
}

// namedLease saves a new lease, and returns the arguments that verify it.
func namedLease(t *testing.T, name string) (path string, verify []string) {
	path = saved(t, name+".jsonl", testlog.Records(t, name, 3)...)
	return path, []string{"lease", path, "--prefix", "--key=" + edsig.Public(samples.Key(name)).String()}
}

func TestTwoOfThreeWitnesses(t *testing.T) {
	t.Parallel()
	dir, vkey := newWitnessedLog(t)
	witnesses, policy := threeWitnesses(t, vkey)
	log := serveWitnessed(t, dir, policy)
	first, verifyFirst := namedLease(t, "first")
	log.submit(first).expect(0)
	log.verify(verifyFirst...).expect(0)

	witnesses[0].stop()
	second, verifySecond := namedLease(t, "second")
	log.submit(second).expect(0)
	log.verify(verifySecond...).expect(0)
	log.await(`witness failing" witness=a`)
	if _, metrics := witnessExchange(log.url+"/metrics", nil); !strings.Contains(metrics, `anchord_witness_up{witness="a"} 0`) {
		t.Errorf("no metric names the stopped witness:\n%s", metrics)
	}

	witnesses[1].kill()
	third, verifyThird := namedLease(t, "third")
	request := must(http.NewRequest(http.MethodPost, log.url+"/v1/entries", bytes.NewReader(must(os.ReadFile(third))(t))))(t)
	request.Header.Set("Authorization", "Bearer "+log.client().Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode != http.StatusAccepted {
		t.Fatalf("with no quorum, a submission got %s", response.Status)
	}
	log.verify(append(verifySecond, "--max-age", "2s")...).expect(3, `UNKNOWN`, `old`)

	witnesses[0].resume(t)
	witnesses[1].resume(t)
	log.await(`witness recovered" witness=a`)
	log.verify(verifyThird...).expect(0)
	log.submit(third).expect(0)
	if output := log.output.Load(); strings.Count(output, `witness failing" witness=a`) != 1 || strings.Contains(output, "witness=c") {
		t.Errorf("want one line for each change of health:\n%s", output)
	}
}

func TestWitnessesStopALogThatWasPutBack(t *testing.T) {
	t.Parallel()
	dir, vkey := newWitnessedLog(t)
	_, policy := threeWitnesses(t, vkey)
	old := filepath.Join(t.TempDir(), "old")
	for _, name := range []string{"before", "after"} {
		log := serveWitnessed(t, dir, policy)
		lease, _ := namedLease(t, name)
		log.submit(lease).expect(0)
		if log.stop(); name == "before" {
			noError(t, os.CopyFS(old, os.DirFS(dir)))
		}
	}
	run(t, "anchord", "serve", "--data", old, "--listen", "127.0.0.1:0").expect(1, `ahead of this log`, `own signature`, `could fork`)
}

func TestDisjointQuorumsAreReported(t *testing.T) {
	t.Parallel()
	dir, vkey := newWitnessedLog(t)
	_, policy := threeWitnesses(t, vkey)
	serveWitnessed(t, dir, strings.Replace(policy, "majority 2", "majority 1", 1)).await(`two quorums`)
}

func TestKilledWitnessForgetsNothing(t *testing.T) {
	t.Parallel()
	var logs []*witnesstest.Log
	var args []string
	for i := range 4 {
		logs = append(logs, witnesstest.NewLog(fmt.Sprint("example.com/", i)))
		args = append(args, "--log", logs[i].VKey)
	}
	w, random := startWitness(t, args...), rand.New(rand.NewPCG(6, 6))
	url, sizes := w.url+"/add-checkpoint", make([]uint64, len(logs))
	for range 25 {
		var writers, started sync.WaitGroup
		for i, log := range logs {
			started.Add(1)
			writers.Go(func() {
				for once := sync.OnceFunc(started.Done); ; sizes[i]++ {
					status, reply := witnessExchange(url, log.Update(sizes[i], sizes[i]+1))
					if once(); status != http.StatusOK {
						if status != 0 {
							t.Errorf("an honest update got %d %s", status, reply)
						}
						return
					}
				}
			})
		}
		started.Wait()
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		w.kill()
		writers.Wait()
		w.resume(t)
		for i, log := range logs {
			// The last checkpoint that it was seen to cosign, with another last entry.
			status, reply := witnessExchange(url, log.ForkAt(sizes[i]-1).Update(sizes[i]-1, sizes[i]))
			held, _ := checkpoint.ParseSize(strings.TrimSpace(reply))
			if status != http.StatusConflict || held < sizes[i] {
				t.Fatalf("it cosigned size %d, and after a kill answers a rival with %d %s", sizes[i], status, reply)
			}
			sizes[i] = held
		}
	}
}

func TestWitnessExportsAFork(t *testing.T) {
	t.Parallel()
	log, list := witnesstest.NewLog("example.com/log"), saved(t, "logs")
	w := startWitness(t, "--logs", list)
	policy := saved(t, "policy", []byte("log "+log.VKey+"\nquorum none"))
	noError(t, os.Rename(saved(t, "logs", []byte(log.VKey)), list))
	w.await(`reloaded the log list" logs=1`)
	witnessExchange(w.url+"/add-checkpoint", log.Update(0, 5))
	witnessExchange(w.url+"/add-checkpoint", log.ForkAt(2).Update(5, 9))
	w.await(`signed two histories`)
	out := t.TempDir()
	run(t, "anchord", "witness", "forks", "--data", w.dir, "--out", out).expect(0, ` proved +"example.com/log" at size 9`)
	run(t, "anchor-verify", "consistency", filepath.Join(out, "proved-1.fork"), "--log-policy", policy).expect(1, `FAIL`)
}
