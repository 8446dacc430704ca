package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// A server is a running `anchord serve`.
type server struct {
	daemon
	dir      string
	profiler string // The URL of its pprof handlers, under -profile.
}

// serve starts the log in dir, with default settings apart from args.
func (b *bench) serve(dir string, args ...string) server {
	s, address := server{dir: dir}, freeAddress()
	args = append([]string{b.anchord(), "serve", "--data", dir, "--listen", address}, args...)
	if b.profiles != "" {
		metrics := freeAddress()
		s.profiler = "http://" + metrics + "/debug/pprof/"
		args = append([]string{"env", "ANCHORD_PPROF=true", "ANCHORD_METRICS_LISTEN=" + metrics}, args...)
	}
	s.daemon = b.start(address, "/readyz", args[0], args[1:]...)
	return s
}

// profile, under -profile, records the server's next seconds. The function that
// it returns waits for them, and saves NAME.cpu and NAME.heap.
func (b *bench) profile(name string, s server, length time.Duration) (save func()) {
	if s.profiler == "" {
		return func() {}
	}
	check(os.MkdirAll(b.profiles, 0o755))
	fetch := func(kind, path string) {
		check(os.WriteFile(filepath.Join(b.profiles, name+"."+kind), b.get(s.profiler+path), 0o644))
	}
	done := make(chan error, 1)
	go func() {
		done <- attempt(func() { fetch("cpu", fmt.Sprint("profile?seconds=", math.Ceil(length.Seconds()))) })
	}()
	return func() {
		check(<-done)
		fetch("heap", "heap")
	}
}

func (s server) file(name string) string { return filepath.Join(s.dir, name) }

func (s server) token(name string) string {
	return strings.TrimSpace(string(must(os.ReadFile(s.file(name + ".token")))))
}

func (s server) policy() *checkpoint.Policy {
	return must(checkpoint.ParsePolicy(must(os.ReadFile(s.file("policy")))))
}

// submitFlags are the arguments of `anchord submit` to this log.
func (s server) submitFlags(args ...string) []string {
	return s.logFlags(append([]string{"submit", "--token-file", s.file("submit.token")}, args...)...)
}

// logFlags bring this log into a verifier's command.
func (s server) logFlags(args ...string) []string {
	return append(args, "--log-policy", s.file("policy"), "--url", s.url())
}

// submissions turns objects into requests of so many each.
func (s server) submissions(objects [][]byte, each int) (requests [][]byte) {
	token := s.token("submit")
	for batch := range slices.Chunk(objects, each) {
		requests = append(requests, post("/v1/entries", token, joinLines(batch)))
	}
	return requests
}

// anchor submits objects outside any measurement.
func (b *bench) anchor(s server, objects [][]byte) {
	b.send(s.address, load{requests: s.submissions(objects, batchSize), clients: 2, limit: patience})
}

// checkProofs holds each sampled reply against its request and the log's policy.
func (s server) checkProofs(l load, o outcome) {
	policy := s.policy()
	for i, body := range o.replies {
		var reply struct {
			Checkpoint string
			Entries    []struct {
				Index     uint64
				Duplicate bool
				Leaf      []byte
				Proof     []tlog.Hash
			}
		}
		check(json.Unmarshal(body, &reply))
		signed := must(policy.Verify([]byte(reply.Checkpoint)))
		_, sent, _ := bytes.Cut(l.requests[i], []byte("\r\n\r\n"))
		if want := bytes.Count(sent, []byte("\n")); len(reply.Entries) != want {
			failf("request %d: %d proofs for %d objects", i, len(reply.Entries), want)
		}
		for n, line := range slices.Collect(bytes.Lines(sent)) {
			e := reply.Entries[n]
			if leaf := must(entry.Parse(e.Leaf)); e.Duplicate || !must(entry.ParseObject(line)).Matches(&leaf) {
				failf("request %d: entry %d is not a new entry for what was sent", i, e.Index)
			}
			check(signed.VerifyInclusion(e.Index, tlog.RecordHash(e.Leaf), e.Proof))
		}
	}
}

// catchUp anchors one last lease and has the verifier prove it complete, which needs
// an index and a seal over all that came before. It returns how many seconds that took.
func (b *bench) catchUp(s server) float64 {
	began, name := time.Now(), rand.Text()
	lease := signLease(name, shortLease)
	b.send(s.address, load{requests: s.submissions(lease, shortLease), clients: 1, limit: patience})
	b.exec(b.verifier(), s.logFlags("lease", b.tempFile("lease.jsonl", joinLines(lease)), "--key", publicKeyFor(name))...)
	return time.Since(began).Seconds()
}
