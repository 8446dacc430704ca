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

// A rival is what another log did at the client count that suits it best.
type rival struct {
	clients       int
	rates, memory []float64
}

// best finds a peer's best client count, then measures it for the remaining rounds. It does so once a run.
func (b *bench) best(name string, counts []int, try func(clients int) (daemon, outcome)) *rival {
	if known := b.rivals[name]; known != nil {
		return known
	}
	measure := func(r *rival) {
		b.scope(func() {
			d, o := try(r.clients)
			r.rates, r.memory = append(r.rates, o.rate), append(r.memory, peakMemory(d.pid))
			log.Printf("  %s with %d clients: %s", name, r.clients, perSecond(o.rate))
		})
	}
	var best *rival
	for _, clients := range counts {
		r := &rival{clients: b.size(clients, clients/100)}
		if measure(r); best == nil || r.rates[0] > best.rates[0] {
			best = r
		}
	}
	for len(best.rates) < b.rounds {
		measure(best)
	}
	b.rivals[name] = best
	return best
}

func (b *bench) recordRival(name string, r *rival) {
	name = fmt.Sprintf("%s, %s clients", name, humanize.Comma(int64(r.clients)))
	for i := range r.rates {
		b.record(name+": entries", perSecond, r.rates[i])
		b.record(name+": peak memory", byteCount, r.memory[i])
	}
}

func (b *bench) rekorAtBest() *rival {
	return b.best("Rekor", []int{2000, 4000, 8000}, func(clients int) (daemon, outcome) {
		return b.loadRekor(b.size(60_000, 200), load{clients: clients, limit: 7 * time.Second})
	})
}

func (b *bench) tesseraAtBest() *rival {
	return b.best("Tessera", []int{256, 1024, 4096}, func(clients int) (daemon, outcome) {
		return b.loadTessera("/add", load{clients: clients, limit: 3 * time.Second})
	})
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
