package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/wcm"
)

// The large log has a lease for every ten entries. Leases have six and twelve
// records in turn and a signer each, and a tenth of the entries are one device's roots.
const (
	entriesPerLease = 10
	leasesAtOnce    = 1000
	models          = 100
	busyDevice      = "busy"
)

func bigLeaseLength(lease int) int { return 6 + 6*(lease%2) }

func bigLeaseStream(lease int) entry.Hash {
	return entry.LeaseStream(bigLeaseModel(lease), fmt.Sprint("lease ", lease))
}

func bigLeaseSigner(stream entry.Hash) edsig.PublicKey { return sha256.Sum256(stream[:]) }

func bigLeaseModel(lease int) string { return wcm.Digest(sha256.Sum256([]byte{byte(lease % models)})) }

// bigLog returns the data directory of the large log, which is made once and kept.
func (b *bench) bigLog() string {
	dir := filepath.Join(b.cache, fmt.Sprint("log-", b.bigEntries))
	if b.smoke {
		dir = filepath.Join(b.scratch, "log")
	}
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	b.scope(func() {
		log.Printf("  making %s", dir)
		draft := b.tempDir()
		b.exec(b.anchord(), "init", "--data", draft)
		b.fill(filepath.Join(draft, "log.db"))
		began, s := time.Now(), b.serve(draft)
		b.awaitIndex(s)
		log.Printf("  indexed in %s, with at most %s of memory", seconds(time.Since(began).Seconds()), byteCount(peakMemory(s.pid)))
		s.stop()
		check(os.Rename(draft, dir))
	})
	return dir
}

// awaitIndex waits until a server that is building its index answers a lookup.
func (b *bench) awaitIndex(s server) {
	for deadline := time.Now().Add(3 * patience); ; time.Sleep(10 * time.Millisecond) {
		err := attempt(func() { b.get(s.url() + historyPath(0)) })
		if err == nil || time.Now().After(deadline) || b.ctx.Err() != nil || peakMemory(s.pid) == 0 {
			check(err)
			return
		}
	}
}

// fill writes leaves straight into a log's file. They are well-formed and link up,
// but no signed object stands behind them: signing and checking would take ten times as long.
func (b *bench) fill(path string) {
	store := must(sqlite.Open(b.ctx, path))
	defer store.Close()
	device := entry.Leaf{Kind: entry.Root, Signer: edsig.Public(keyFor(busyDevice)), Stream: entry.DeviceStream("", busyDevice)}
	leases, at := b.bigEntries/entriesPerLease, time.Now().Add(-time.Hour).Truncate(time.Microsecond)
	var leaves [][]byte
	var serial int
	add := func(leaf *entry.Leaf) {
		serial++
		at = at.Add(time.Microsecond)
		leaf.LoggedAt, leaf.Object = at, sha256.Sum256(fmt.Append(nil, serial))
		leaves = append(leaves, leaf.Marshal())
	}
	for first := 0; first < leases; first += leasesAtOnce {
		running := make([]entry.Leaf, min(leasesAtOnce, leases-first))
		for i := range running {
			stream := bigLeaseStream(first + i)
			running[i] = entry.Leaf{
				Kind: entry.Record, Signer: bigLeaseSigner(stream), Stream: stream, Cadence: time.Minute,
				Weights: entry.DigestOf(bigLeaseModel(first + i)), Manifest: entry.DigestOf(manifest),
			}
			device.RollingRoot = stream
			device.Position.Sequence++
			add(&device)
		}
		for step := range bigLeaseLength(1) {
			for i := range running {
				if leaf, length := &running[i], bigLeaseLength(first+i); step < length {
					leaf.Event, leaf.OccurredAt, leaf.Position.Sequence = eventAt(step, length), at, uint64(step)
					add(leaf)
					leaf.Previous, leaf.Cadence = entry.Digest{Form: entry.SHA256, Sum: leaf.Object}, 0
				}
			}
		}
		check(b.ctx.Err())
		check(store.Import(leaves))
		leaves = leaves[:0]
	}
}
