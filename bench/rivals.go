package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/dustin/go-humanize"
)

const rekorSource = "github.com/sigstore/rekor-tiles/v2/cmd/rekor-server/posix@v2.3.0"

// rekorPoll is how often Rekor looks for a checkpoint to answer with.
const rekorPoll = time.Second

// A rival is another log under full load.
type rival struct {
	name   string
	counts []int // Of clients, to choose from.
	load   func(b *bench, clients int) (daemon, outcome)
	// idleEnd is how long it may take to answer once its work is done, which is not held against it.
	idleEnd time.Duration
}

var (
	rekor = rival{"Rekor v2", []int{4000, 8000, 12_000}, func(b *bench, clients int) (daemon, outcome) {
		return b.loadRekor(b.size(60_000, 200), load{clients: clients, limit: 20 * time.Second})
	}, rekorPoll}
	bareTessera = rival{"Bare Tessera", []int{256, 1024, 4096}, func(b *bench, clients int) (daemon, outcome) {
		return b.loadTessera("/add", load{clients: clients, limit: 3 * time.Second})
	}, 0}
)

type rivalRound struct{ rate, memory, cpuSeconds float64 }

func (r rival) try(b *bench, clients int) (round rivalRound) {
	b.scope(func() {
		d, o := r.load(b, b.size(clients, clients/100))
		o.elapsed -= min(r.idleEnd, o.elapsed/2) // A smoke run is over at the first poll.
		round = rivalRound{o.rate(), peakMemory(d.pid), cpuTime(d.pid).Seconds() / float64(len(o.waits))}
	})
	return round
}

// bestCount returns the number of clients that suits a rival best. It searches once a run.
func (r rival) bestCount(b *bench) int {
	if b.bestCounts[r.name] == 0 {
		var best float64
		for _, clients := range r.counts {
			rate := r.try(b, clients).rate
			log.Printf("  %s with %d clients: %s", r.name, clients, perSecond(rate))
			if rate > best {
				best, b.bestCounts[r.name] = rate, clients
			}
		}
	}
	return b.bestCounts[r.name]
}

// measure records one round, and returns its rate.
func (r rival) measure(b *bench) float64 {
	clients := r.bestCount(b)
	round, name := r.try(b, clients), fmt.Sprintf("%s, %s clients: ", r.name, humanize.Comma(int64(clients)))
	b.record(name+"entries", perSecond, round.rate)
	b.record(name+"peak memory", byteCount, round.memory)
	b.record(name+"CPU time an entry", seconds, round.cpuSeconds)
	return round.rate
}

// loadRekor starts a new Rekor and sends it up to n entries.
func (b *bench) loadRekor(n int, l load) (daemon, outcome) {
	for _, body := range b.cachedLines("rekor", n, hashedRekords) {
		l.requests = append(l.requests, post("/api/v2/log/entries", "", body))
	}
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(keyFor("rekor")))})
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	address := freeAddress()
	d := b.start(address, "/healthz", b.install("rekor", rekorSource), "serve",
		"--storage-dir", b.tempDir(), "--signer-filepath", b.tempFile("key.pem", key), "--hostname", "bench.invalid",
		"--http-address", "127.0.0.1", "--http-port", port(address), "--http-metrics-port", port(freeAddress()),
		"--grpc-address", "127.0.0.1", "--grpc-port", port(freeAddress()), "--log-level", "error", "--server-timeout", "1m",
		"--checkpoint-interval", "100ms", "--batch-max-age", "50ms", "--batch-max-size", "1024",
		"--pushback-max-outstanding", "32768", "--persistent-antispam", "--antispam-pushback-threshold", "100000")
	o := b.send(d.address, l)
	for _, body := range o.replies {
		var reply struct {
			LogIndex          uint64 `json:",string"`
			CanonicalizedBody []byte
			InclusionProof    struct {
				Hashes     []tlog.Hash
				Checkpoint struct{ Envelope string }
			}
		}
		check(json.Unmarshal(body, &reply))
		note := must(checkpoint.ParseUnverified([]byte(reply.InclusionProof.Checkpoint.Envelope)))
		check(note.VerifyInclusion(reply.LogIndex, tlog.RecordHash(reply.CanonicalizedBody), reply.InclusionProof.Hashes))
	}
	return d, o
}

func hashedRekords(salt string, n int) [][]byte {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	encode := base64.StdEncoding.EncodeToString
	public, bodies := encode(must(x509.MarshalPKIXPublicKey(&key.PublicKey))), make([][]byte, n)
	inParallel(n, func(i int) {
		digest := sha256.Sum256(fmt.Append(nil, salt, i))
		bodies[i] = fmt.Appendf(nil, `{"hashedRekordRequestV002":{"digest":%q,"signature":{"content":%q,`+
			`"verifier":{"publicKey":{"rawBytes":%q},"keyDetails":"PKIX_ECDSA_P256_SHA_256"}}}}`,
			encode(digest[:]), encode(must(ecdsa.SignASN1(rand.Reader, key, digest[:]))), public)
	})
	return bodies
}

// loadTessera starts a new bare Tessera and sends it the same records as anchord.
func (b *bench) loadTessera(path string, l load) (daemon, outcome) {
	for _, record := range b.shortLeases() {
		l.requests = append(l.requests, post(path, "", record))
	}
	program, address := filepath.Join(b.scratch, "tessera"), freeAddress()
	b.exec("go", "build", "-C", b.root, "-o", program, "./bench/tessera")
	d := b.start(address, "/healthz", program, b.tempDir(), address)
	return d, b.send(d.address, l)
}
