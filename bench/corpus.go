package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/wcm"
)

const (
	shortLease    = 5
	longLivedKeys = 64
)

var (
	weights  = wcm.Digest(sha256.Sum256([]byte("weights")))
	manifest = wcm.Digest(sha256.Sum256([]byte("manifest")))
)

// keyFor derives a key from a name, so that a cached file's signer is known without reading it.
func keyFor(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func publicKeyFor(name string) string { return edsig.Public(keyFor(name)).String() }

// signLease returns a whole lease of at least five records, under the key of its name, that ends now.
func signLease(name string, length int) [][]byte {
	writer := wcm.LeaseWriter{Key: keyFor(name), WeightsHash: weights, ManifestHash: manifest, LeaseID: wcm.LeaseID(name)}
	records, now, detail := make([][]byte, length), time.Now(), `{"cadence_seconds":60}`
	for i := range records {
		records[i] = must(writer.Next(eventAt(i, length), now.Add(time.Duration(i-length)*time.Millisecond), detail))
		detail = ""
	}
	return records
}

// eventAt tells the story of a lease that is renewed until it is revoked.
func eventAt(position, length int) wcm.Event {
	ending := [...]wcm.Event{wcm.RevocationDetected, wcm.WipeRequested, wcm.WipeCompleted, wcm.ProcessTerminated}
	switch {
	case position == 0:
		return wcm.LeaseStarted
	case position < length-len(ending):
		return wcm.RenewalSucceeded
	}
	return ending[position-(length-len(ending))]
}

func leaseStream(name string) entry.Hash { return entry.LeaseStream(weights, wcm.LeaseID(name)) }

func shortLeaseName(salt string, i int) string { return fmt.Sprint(salt, " short ", i) }

// shortLeases returns n records: five-record leases, each under a key of its own.
func shortLeases(salt string, n int) [][]byte {
	records := make([][]byte, n+shortLease)
	inParallel(n/shortLease+1, func(i int) {
		copy(records[i*shortLease:], signLease(shortLeaseName(salt, i), shortLease))
	})
	return records[:n]
}

// longLeases returns n records from 64 long leases, which take turns.
func longLeases(salt string, n int) [][]byte {
	length := n/longLivedKeys + shortLease
	records := make([][]byte, length*longLivedKeys)
	inParallel(longLivedKeys, func(key int) {
		for i, record := range signLease(fmt.Sprint(salt, " long ", key), length) {
			records[i*longLivedKeys+key] = record
		}
	})
	return records[:n]
}

func inParallel(n int, do func(i int)) {
	var group errgroup.Group
	workers := runtime.NumCPU()
	for worker := range workers {
		group.Go(func() error {
			return attempt(func() {
				for i := worker; i < n; i += workers {
					do(i)
				}
			})
		})
	}
	check(group.Wait())
}

func joinLines(lines [][]byte) []byte { return append(bytes.Join(lines, []byte("\n")), '\n') }

// cachedFile returns the path of a file that is made once and kept for later runs.
func (b *bench) cachedFile(name string, content func() []byte) string {
	path := filepath.Join(b.cache, name)
	if _, err := os.Stat(path); err != nil {
		log.Printf("  making %s", name)
		check(os.Rename(b.tempFile(name, content()), path))
		b.exec("sync", path) // Otherwise it would be written out during a measurement.
	}
	return path
}

// cachedLines is cachedFile for n signed objects.
func (b *bench) cachedLines(name string, n int, sign func(salt string, n int) [][]byte) [][]byte {
	path := b.cachedFile(fmt.Sprintf("%s-%d.jsonl", name, n), func() []byte { return joinLines(sign("cached", n)) })
	return bytes.Split(bytes.TrimSpace(must(os.ReadFile(path))), []byte("\n"))
}
