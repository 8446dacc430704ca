package main

import (
	"log"
	"os"
	"os/exec"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/anchord/anchord/internal/s3test"
	"github.com/anchord/anchord/log/s3"
)

func init() {
	register(scenario{"s3", "One front end, with MariaDB and SeaweedFS on the same machine", 90, scaleOut})
}

func scaleOut(b *bench) {
	for _, name := range s3test.Programs {
		if _, err := exec.LookPath(name); err != nil {
			log.Printf("  not measured: %v", err)
			return
		}
	}
	servers := must(s3test.Start(b.ctx, b.tempDir()))
	b.cleanup(servers.Close)
	serve := func() (server, s3.Config) {
		storage := must(servers.NewStorage(b.ctx))
		return b.serve(b.tempDir(), "--config", b.tempFile("s3.yaml", must(yaml.Marshal(map[string]s3.Config{"s3": storage})))), storage
	}
	records := b.shortLeases()
	b.eachRound(func() {
		// Records arrive evenly, since a client that sends on each reply would always wait a whole second.
		s, _ := serve()
		l := load{requests: s.submissions(records[:b.size(500, 50)], 1), clients: 256, interval: time.Second / 100, limit: 10 * time.Second}
		waits := b.submit("s3-latency", s, l).waits
		b.record("100 records a second: median wait for a proof", seconds, median(waits).Seconds())
		b.record("100 records a second: 99th percentile", seconds, quantile(waits, 0.99).Seconds())
	})
	b.eachRound(func() {
		// Each client waits for a checkpoint, so it takes many to keep the log busy.
		s, storage := serve()
		result := b.submit("s3-batches", s, load{requests: s.submissions(records, batchSize), clients: b.size(128, 8), limit: 10 * time.Second})
		entries := float64(min(len(result.waits)*batchSize, len(records)))
		b.record("Batches of 256: entries", perSecond, result.rate()*batchSize)
		b.record("Batches of 256: median wait for a proof", seconds, median(result.waits).Seconds())
		b.record("From the end of the load to a verified history", seconds, result.catchUp)
		b.record("The front end's peak memory", byteCount, peakMemory(s.pid))
		s.stop()
		b.record("An entry in the public bucket", byteCount, float64(must(servers.Bytes(b.ctx, storage, storage.Bucket)))/entries)
		b.record("An entry in the archive", byteCount, float64(must(servers.Bytes(b.ctx, storage, storage.ArchiveBucket)))/entries)
		var table float64
		must(servers.SQL.Exec("ANALYZE TABLE " + storage.Prefix + ".anchord_objects"))
		check(servers.SQL.QueryRow("SELECT data_length FROM information_schema.tables WHERE table_schema = ? AND table_name = 'anchord_objects'", storage.Prefix).Scan(&table))
		b.record("An entry in MySQL", byteCount, table/entries)
		b.record("An entry in a front end's index", byteCount, float64(must(os.Stat(s.file("index.db"))).Size())/entries)
	})
}
