package index

import (
	"flag"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

var benchStreams = flag.Int("streams", 100_000, "how many six-record leases, under new keys, the benchmarks start from")

const sealEvery = 50_000

// fill appends entries, sealing as a busy log does. Only the index's part is timed.
func (f *frontEnd) fill(b *testing.B, entries int, leaf func(i int) entry.Leaf) {
	for done := 0; done < entries; {
		b.StopTimer()
		for end := min(entries, done+sealEvery); done < end; done++ {
			f.log.Append(leaf(done))
		}
		b.StartTimer()
		f.seal()
	}
}

func heapSize() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkIndex(b *testing.B) {
	f, streams := start(b, memlog.New(), defaultLimits), *benchStreams
	f.fill(b, 6*streams, func(i int) entry.Leaf { return memlog.Record(i/6, i/6, uint64(i%6)) })
	b.Run("lookup", func(b *testing.B) {
		published, size := f.log.Published(), 0
		for b.Loop() {
			q := history.Query{Keys: []history.Key{history.StreamKey(memlog.Stream(rand.IntN(streams)))}}
			size = max(size, len(must.Get(must.Get(f.Lookup(b.Context(), q, func() []byte { return published })).Marshal())))
		}
		b.ReportMetric(float64(size), "B/history")
	})
	f.must(f.Close())
	b.Run("open", func(b *testing.B) {
		f.Index = nil
		before := heapSize()
		for b.Loop() {
			f.Index = must.Get(Open(b.Context(), f.path, f.log, nil))
			f.must(f.file.db.Close())
		}
		b.ReportMetric((heapSize()-before)/float64(f.Status().Keys), "B/key")
	})
	f.Index = must.Get(Open(b.Context(), f.path, f.log, nil))
	next := streams
	b.Run("five-record leases under new keys", func(b *testing.B) {
		f.fill(b, b.N, func(i int) entry.Leaf { return memlog.Record(next+i/5, next+i/5, uint64(i%5)) })
		next += b.N
	})
	b.Run("one long stream", func(b *testing.B) {
		f.fill(b, b.N, func(i int) entry.Leaf { return memlog.Record(0, 0, uint64(i)) })
	})
}
