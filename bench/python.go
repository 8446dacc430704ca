package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchord/anchord/wcm"
)

func init() { register(scenario{"python", "The Python client, saving its receipts", 35, pythonClient}) }

func pythonClient(b *bench) {
	dir := filepath.Join(b.root, "client", "python")
	b.eachRound(func() {
		s := b.serve(b.tempDir())
		for _, load := range []struct {
			name    string
			records [][]byte
		}{
			{"Usual records", signLease(rand.Text(), b.size(30_000, 100))},
			{"100 kB records", wideRecords(b.size(600, 20))},
		} {
			records := b.tempFile("records.jsonl", joinLines(load.records))
			run := b.exec("env", "PYTHONPATH="+dir, cmp.Or(os.Getenv("PYTHON"), "python3"), "-B",
				filepath.Join(b.root, "bench", "python_client.py"), s.url(), s.file("submit.token"), b.tempDir(), records)
			var took struct {
				Calls, Waits []float64
				Rate         float64
			}
			check(json.Unmarshal(run.output, &took))
			b.record(load.name+": `anchor()`, median", seconds, median(took.Calls))
			b.record(load.name+": `anchor()`, p99", seconds, quantile(took.Calls, 0.99))
			b.record(load.name+": `anchor_and_wait()`, median", seconds, median(took.Waits))
			b.record(load.name+": anchored, up to the end of `flush()`", perSecond, took.Rate)
		}
	})
}

func wideRecords(n int) [][]byte {
	name := rand.Text()
	writer := wcm.LeaseWriter{Key: keyFor(name), WeightsHash: weights, ManifestHash: manifest, LeaseID: name}
	records, detail := make([][]byte, n), fmt.Sprintf(`{"note":%q}`, strings.Repeat("x", 100_000))
	for i := range records {
		records[i] = must(writer.Next(eventAt(i, n), time.Now(), detail))
	}
	return records
}
