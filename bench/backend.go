package main

import (
	"crypto/rand"
	"log"
	"time"

	serving "github.com/anchord/anchord/internal/server"
)

func init() { register(scenario{"s3", "S3 and MySQL, one front end", 90, backEnd}) }

// backEnd loads the log that -config describes. It answers about once a second, so it needs many clients.
func backEnd(b *bench) {
	if b.config == "" {
		log.Print("  skipped: it needs -config")
		return
	}
	s := b.serve(must(serving.LoadConfig(b.config)).Data, "--config", b.config)
	b.eachRound(func() {
		b.record("One client: median wait for a proof", seconds, median(oneAtATime(b, s, shortLeases(rand.Text(), 20)).waits).Seconds())
		for _, w := range []workload{
			{title: "4,000 clients, one record a request", each: 1, clients: b.size(4000, 40)},
			{title: "64 clients, batches of 256", each: batchSize, clients: b.size(64, 1)},
		} {
			l := w.load(s, shortLeases(rand.Text(), b.size(8, 2)*w.clients*w.each))
			l.limit = 8 * time.Second
			result := b.submit(b.running, s, l)
			b.record(w.title+": entries", perSecond, result.rate*float64(w.each))
			b.record(w.title+": median wait for a proof", seconds, median(result.waits).Seconds())
		}
		b.record("The front end's peak memory", byteCount, peakMemory(s.pid))
	})
}
