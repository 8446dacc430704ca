package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/vstd"
)

func init() {
	register(scenario{"large", "Reading a large log", 80, readLarge})
	register(scenario{"grow", "Writing to a large log", 81, writeLarge})
	register(scenario{"replay", "Replaying a large log", 82, replayLarge})
}

func historyPath(lease int) string {
	return "/v1/history?" + history.Query{Keys: []history.Key{history.StreamKey(bigLeaseStream(lease))}}.Encode()
}

func (b *bench) treeSize(s server) int {
	return int(must(checkpoint.ParseUnverified(b.get(s.url() + "/checkpoint"))).Size)
}

// serveLarge starts the large log and waits until it can answer a lookup.
func (b *bench) serveLarge() server {
	s := b.serve(b.bigLog())
	b.awaitIndex(s)
	return s
}

// scattered visits 0 to n-1 in an order that no cache favours.
func scattered(i, n int) int { return int(uint64(i+1) * 2654435761 % uint64(n)) }

func readLarge(b *bench) {
	b.bigLog()
	visited := 0
	b.eachRound(func() {
		began, s := time.Now(), b.serveLarge()
		restart := time.Since(began)
		b.record("Entries in the log", number, float64(b.treeSize(s)))
		b.record("From a restart to the first history", seconds, restart.Seconds(), under(5))

		l, leases := load{clients: 1, limit: 2 * time.Second}, []int{}
		for range b.size(3000, 20) {
			lease := 2 * scattered(visited, b.bigEntries/entriesPerLease/2)
			visited, leases, l.requests = visited+1, append(leases, lease), append(l.requests, get(historyPath(lease), ""))
		}
		saveProfile := b.profile("large", s, l.limit)
		o := b.send(s.address, l)
		saveProfile()
		largest := 0
		for i, body := range o.replies {
			proved := must(must(history.Parse(body)).Verify(s.policy(), time.Now()))
			stream := bigLeaseStream(leases[i])
			if list := must(proved.List(history.PairKey(stream, bigLeaseSigner(stream)))); len(list) != bigLeaseLength(0) {
				failf("the history of lease %d has %d entries", leases[i], len(list))
			}
			largest = max(largest, len(body))
		}
		b.record("A six-entry history: median wait", seconds, median(o.waits).Seconds(), under(1e-3))
		b.record("A six-entry history: 99th percentile", seconds, quantile(o.waits, 0.99).Seconds())
		b.record("A six-entry history: size", byteCount, float64(largest), under(16e3))
		b.timeRoutes(s)
		b.record("Peak memory", byteCount, peakMemory(s.pid), under(1e9))
	})
	for _, name := range []string{"log.db", "index.db"} {
		b.record("The size of `"+name+"`", byteCount, float64(must(os.Stat(server{dir: b.bigLog()}.file(name))).Size()))
	}
}

// writeLarge sends the same newly signed records to an empty log and to the large one.
func writeLarge(b *bench) {
	large := b.serveLarge()
	b.record("Entries in the log", number, float64(b.treeSize(large)))
	b.eachRound(func() {
		empty := b.serve(b.tempDir())
		records := shortLeases(rand.Text(), b.size(1000, 20))
		wait := func(s server) float64 { return median(oneAtATime(b, s, records).waits).Seconds() }
		b.record("One client: wait, against an empty log's", times, 1/wait(empty)*wait(large), under(1.25))
		for _, w := range workloads {
			records := w.sign(rand.Text(), b.size(min(w.each*20_000, 200*batchSize), 2*batchSize))
			rate := func(s server) float64 { return b.submit("grow-"+w.name, s, w.load(s, records)).rate() }
			b.record(w.title+": rate, against an empty log's", times, 1/rate(empty)*rate(large), atLeast(0.75))
		}
		cost := func(device string) float64 {
			roots := signRoots(device, b.treeSize(large), b.size(80, 8)*batchSize)
			return b.submit("grow-roots", large, inBatches.load(large, roots)).cpuSeconds
		}
		b.record("CPU time to add to a stream of "+number(float64(b.bigEntries/entriesPerLease))+" entries, against a new stream",
			times, cost(busyDevice)/cost(rand.Text()), under(1.1))
		b.record("Peak memory", byteCount, peakMemory(large.pid), under(1e9))
	})
}

// signRoots returns n consecutive roots of a device, under the key of its name.
func signRoots(device string, from, n int) [][]byte {
	roots, key := make([][]byte, n), keyFor(device)
	inParallel(n, func(i int) {
		root := vstd.Root{Device: device, Sequence: uint64(from + i), RollingRoot: sha256.Sum256(fmt.Append(nil, from+i))}
		roots[i] = must(root.Sign(key, "")).Canonical
	})
	return roots
}

// replayLarge runs each command once: they take long enough to even out by themselves.
func replayLarge(b *bench) {
	s := b.serveLarge()
	size := float64(b.treeSize(s))
	b.record("Entries in the log", number, size)
	state := b.tempDir()
	audit := b.recordCommand("`anchor-verify audit`", b.verifier(), s.logFlags("audit", "--state", state)...)
	b.record("`anchor-verify audit`: entries", perSecond, size/audit.seconds, atLeast(300_000))
	b.recordCommand("`anchor-verify audit` again, from its saved state", b.verifier(), s.logFlags("audit", "--state", state)...)
	s.stop()
	b.recordCommand("`anchord fsck`", b.anchord(), "fsck", "--data", s.dir)
	b.recordCommand("`anchord backup`", b.anchord(), "backup", filepath.Join(b.tempDir(), "backup"), "--data", s.dir)
}
