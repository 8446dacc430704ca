package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

const batchSize = 256

// A workload is one way of submitting records as fast as the server takes them.
type workload struct {
	name, title           string
	sign                  func(salt string, n int) [][]byte
	corpus                string // The name under which sign's records are cached.
	each, clients, inTurn int
	timesRekor            float64 // The goal.
}

var inBatches = workload{"batches", "Batches of 256, five-record leases under new keys", shortLeases, "short", batchSize, 32, 1, 12}

var workloads = []workload{
	{"singles", "256 clients, one record a request, five-record leases under new keys", shortLeases, "short", 1, 256, shortLease, 6},
	inBatches,
	{"hot", "Batches of 256, 64 long-lived keys", longLeases, "long", batchSize, 32, 1, 25},
}

func init() {
	register(scenario{"latency", "One client, one record at a time", 10, latency})
	for _, w := range workloads {
		register(scenario{w.name, w.title, 20, w.throughput})
	}
	register(scenario{"few", "A few clients, one record a request", 25, few})
	register(scenario{"steady", "5,000 records a second, arriving evenly", 30, steady})
	register(scenario{"crowded", "200 records a second, beside batches at full load", 31, crowded})
}

func (b *bench) corpusSize() int { return b.size(1200, 20) * batchSize }

func (b *bench) shortLeases() [][]byte { return b.cachedLines("short", b.corpusSize(), shortLeases) }

// A submission is a load that anchord took, proved and sealed.
type submission struct {
	outcome
	catchUp    float64 // Seconds.
	cpuSeconds float64 // The server's, for each request, catching up included.
}

func (b *bench) submit(name string, s server, l load) submission {
	saveProfile, before := b.profile(name, s, l.limit), cpuTime(s.pid)
	o := b.send(s.address, l)
	result := submission{o, b.catchUp(s), (cpuTime(s.pid) - before).Seconds() / float64(len(o.waits))}
	saveProfile()
	s.checkProofs(l, o)
	return result
}

func (w workload) load(s server, records [][]byte) load {
	return load{requests: s.submissions(records, w.each), clients: w.clients, inTurn: w.inTurn, limit: 5 * time.Second}
}

func (w workload) throughput(b *bench) {
	records := b.cachedLines(w.corpus, b.corpusSize(), w.sign)
	b.eachRound(func() {
		if !b.peers {
			w.measure(b, records)
			return
		}
		// The two take turns, so that a slow minute on the host slows both.
		rekor.bestCount(b)
		ratio, caveat := w.measure(b, records)/rekor.measure(b), ", which has no batch call"
		if w.each == 1 {
			caveat = ""
			bareTessera.measure(b)
		}
		b.record("anchord against Rekor v2"+caveat, times, ratio, atLeast(w.timesRekor))
	})
}

// measure records one round on a new log, and returns its rate in entries.
func (w workload) measure(b *bench, records [][]byte) (rate float64) {
	b.scope(func() {
		s := b.serve(b.tempDir())
		result := b.submit(w.name, s, w.load(s, records))
		rate = result.rate() * float64(w.each)
		b.record("anchord: entries", perSecond, rate)
		b.record("anchord: peak memory", byteCount, peakMemory(s.pid), under(300e6))
		b.record("anchord: CPU time an entry", seconds, result.cpuSeconds/float64(w.each))
		b.record("anchord: from the end of the load to a verified history", seconds, result.catchUp, under(2))
		b.record("The load generator's share of the machine", percent, result.ownCPU)
	})
	return rate
}

func oneAtATime(b *bench, s server, records [][]byte) submission {
	return b.submit(b.running, s, load{requests: s.submissions(records, 1), clients: 1, limit: 3 * time.Second})
}

func latency(b *bench) {
	records := b.shortLeases()[:b.size(3000, 50)]
	var ours, rekors []float64
	b.eachRound(func() {
		waits := oneAtATime(b, b.serve(b.tempDir()), records).waits
		ours = append(ours, median(waits).Seconds())
		b.record("anchord: median wait for a proof", seconds, median(waits).Seconds(), under(0.5e-3))
		b.record("anchord: 99th percentile", seconds, quantile(waits, 0.99).Seconds())
		b.record("This disk: overwrite 4 KB and sync", seconds, syncTime(b))
	})
	if !b.peers {
		return
	}
	b.eachRound(func() {
		_, o := b.loadRekor(5, load{clients: 1, limit: 2500 * time.Millisecond})
		rekors = append(rekors, median(o.waits).Seconds())
		b.record("Rekor v2: median wait for a proof", seconds, median(o.waits).Seconds())
	})
	b.eachRound(func() {
		_, o := b.loadTessera("/publish", load{clients: 1, limit: time.Second})
		b.record("Bare Tessera: median wait for a checkpoint", seconds, median(o.waits).Seconds())
	})
	b.record("Rekor v2's wait against anchord's", times, median(rekors)/median(ours), atLeast(2000))
}

// syncTime is the floor under any durable reply.
func syncTime(b *bench) float64 {
	file, page := must(os.Create(filepath.Join(b.tempDir(), "page"))), make([]byte, 4096)
	defer file.Close()
	return typical(b.size(200, 5), func() {
		must(file.WriteAt(page, 0))
		check(file.Sync())
	})
}

func few(b *bench) {
	records := b.shortLeases()[:b.size(30_000, 200)]
	b.eachRound(func() {
		for _, clients := range []int{2, 8, 32} {
			s := b.serve(b.tempDir())
			result := b.submit("few", s, load{requests: s.submissions(records, 1), clients: clients, inTurn: shortLease, limit: 2 * time.Second})
			b.record(fmt.Sprint(clients, " clients: entries"), perSecond, result.rate())
			b.record(fmt.Sprint(clients, " clients: median wait for a proof"), seconds, median(result.waits).Seconds())
			s.stop()
		}
	})
}

func steady(b *bench) {
	records := b.shortLeases()[:b.size(20_000, 500)]
	b.eachRound(func() {
		s := b.serve(b.tempDir())
		l := load{requests: s.submissions(records, 1), clients: 256, interval: time.Second / 5000, limit: 5 * time.Second}
		waits := b.submit("steady", s, l).waits
		b.record("Median wait for a proof", seconds, median(waits).Seconds())
		b.record("99th percentile", seconds, quantile(waits, 0.99).Seconds(), under(10e-3))
		b.record("Longest", seconds, quantile(waits, 1).Seconds())
	})
}

// crowded times a runtime's records while the same server takes batches as fast as it can.
func crowded(b *bench) {
	records := b.cachedLines("long", b.corpusSize(), longLeases)
	urgent, interval := b.shortLeases()[:b.size(600, 10)], 5*time.Millisecond
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // The two loads would each restore the other's setting.
	b.eachRound(func() {
		s := b.serve(b.tempDir())
		flood, done := inBatches.load(s, records), make(chan error, 1)
		flood.limit = time.Duration(len(urgent)) * interval
		var flooded outcome
		go func() { done <- attempt(func() { flooded = b.send(s.address, flood) }) }()
		waits := b.send(s.address, load{requests: s.submissions(urgent, 1), clients: 64, interval: interval, limit: 5 * time.Second}).waits
		check(<-done)
		b.record("Median wait for a proof", seconds, median(waits).Seconds())
		b.record("99th percentile", seconds, quantile(waits, 0.99).Seconds())
		b.record("The batches meanwhile: entries", perSecond, flooded.rate()*batchSize)
	})
}
