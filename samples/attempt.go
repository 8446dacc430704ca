// Package samples makes the sample evidence in this folder, and more like it for
// tests, benchmarks and demonstrations. Its keys are public: trust them for nothing else.
package samples

//go:generate go run ./generate

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/wcm"
)

// Cadence is how often a sample lease must be renewed. Its events are Step apart until the boundary.
const (
	Cadence = time.Minute
	Step    = 40 * time.Second
)

// Start is when the checked-in samples begin.
var Start = time.Date(2026, time.November, 2, 9, 0, 0, 0, time.UTC)

func sum(name string) [sha256.Size]byte { return sha256.Sum256([]byte("anchord sample " + name)) }

// Key returns the private key with this name.
func Key(name string) ed25519.PrivateKey {
	seed := sum(name)
	return ed25519.NewKeyFromSeed(seed[:])
}

// Nonce returns the challenge with this name.
func Nonce(name string) string {
	nonce := sum("nonce " + name)
	return hex.EncodeToString(nonce[:])
}

// An Attempt is one key release and what follows from it. Its methods panic if
// its fields cannot be signed.
type Attempt struct {
	RecordKey, SweepKey, BrokerKey ed25519.PrivateKey
	Nonce, Weights, Manifest       string
	Start                          time.Time
	// Detail is that of the first record, in JSON.
	Detail string
	// Quote, if set, makes the CPU quote in each evidence object. Otherwise no hardware has signed it.
	Quote func(nonce string) []byte
}

// NewAttempt returns an attempt whose nonce depends on name. All share keys and model.
func NewAttempt(name string, start time.Time) *Attempt {
	return &Attempt{
		RecordKey: Key("runtime"), SweepKey: Key("sweep"), BrokerKey: Key("broker"),
		Nonce: Nonce(name), Weights: wcm.Digest(sum("weights")), Manifest: wcm.Digest(sum("manifest")), Start: start,
		Detail: fmt.Sprintf(`{"cadence_seconds":%.0f,"stop_floor":"adapter","trusted_time_source":"secure-tsc"}`, Cadence.Seconds()),
	}
}

// Writer returns a writer at the start of the attempt's lease.
func (a *Attempt) Writer() *wcm.LeaseWriter {
	return &wcm.LeaseWriter{Key: a.RecordKey, WeightsHash: a.Weights, ManifestHash: a.Manifest, LeaseID: wcm.LeaseID(a.Nonce)}
}

// Lease returns the records of a lease that is renewed so many times, then
// reaches the boundary, wipes its key and terminates.
func (a *Attempt) Lease(renewals int, boundary wcm.Event) [][]byte {
	writer, at := a.Writer(), a.Start
	records := [][]byte{must.Get(writer.Next(wcm.LeaseStarted, at, a.Detail))}
	for range renewals {
		at = at.Add(Step)
		records = append(records, must.Get(writer.Next(wcm.RenewalSucceeded, at, "")))
	}
	wait, reason := Step, `{"reason":"serving image revoked"}`
	if boundary == wcm.LapseDetected {
		wait, reason = Cadence, `{"reason":"deadline passed"}`
	}
	at = at.Add(wait)
	return append(records,
		must.Get(writer.Next(boundary, at, reason)),
		must.Get(writer.Next(wcm.WipeRequested, at, reason)),
		must.Get(writer.Next(wcm.WipeCompleted, at.Add(time.Second), "")),
		must.Get(writer.Next(wcm.ProcessTerminated, at.Add(time.Second), "")))
}

// Sweep returns a sweep of 256 MiB that answers nonce.
func (a *Attempt) Sweep(nonce string, aliased bool) []byte {
	const pageSize, pages = 4096, 65536
	return must.Get(wcm.SignSweep(a.SweepKey, wcm.Sweep{
		Nonce: nonce, Range: wcm.Range{Start: 0x7f0000000000, Length: pages * pageSize}, PageSize: pageSize,
		PagesWritten: pages, PagesRead: pages, Aliased: aliased, ReadbackHash: wcm.Digest(sum("readback " + nonce)),
	}))
}

// Evidence returns the evidence object, with a quote and a clean sweep, that answers nonce.
func (a *Attempt) Evidence(nonce string) []byte {
	quote := fmt.Appendf(nil, `{"platform":"amd-sev-snp","assurance_tier":"hardware-attested","serving_image_measurement":%q,`+
		`"nonce_echo":%q,"attestation_key_id":"sample","attestation_key_cache_age_seconds":0}`, wcm.Digest(sum("image")), nonce)
	if a.Quote != nil {
		quote = a.Quote(nonce)
	}
	return fmt.Appendf(nil, `{"cpu":%s,"gpu":null,"memory_fingerprint":%s}`, quote, a.Sweep(nonce, false))
}

// Renewal returns the broker's decision at the lease's nth step, and the
// evidence that it answers. Any failed gate makes it a denial.
func (a *Attempt) Renewal(n int, failedGate string) (decision, evidence []byte) {
	nonce := Nonce(fmt.Sprint(a.Nonce, n))
	evidence = a.Evidence(nonce)
	issued := a.Start.Add(time.Duration(n)*Step - time.Second)
	renewal := wcm.Renewal{
		Renewed: failedGate == "", WeightsHash: a.Weights, ManifestHash: a.Manifest, NonceHash: wcm.NonceHash(nonce),
		EvidenceHash: must.Get(wcm.ParseEvidence(must.Get(canon.Parse(evidence)))).Hash, IssuedAt: issued, ExpiresAt: issued.Add(30 * time.Second),
	}
	for _, name := range wcm.RequiredGates() {
		renewal.Gates = append(renewal.Gates, wcm.Gate{Name: name, Passed: name != failedGate})
	}
	return must.Get(wcm.SignRenewal(a.BrokerKey, renewal)), evidence
}

// Trust returns a trust file that pins the attempt's keys.
func (a *Attempt) Trust() []byte {
	return fmt.Appendf(nil, "# Sample keys: anyone can sign with them.\nlease_keys: [%s]\nsweep_keys: [%s]\nbroker_keys: [%s]\n",
		edsig.Public(a.RecordKey), edsig.Public(a.SweepKey), edsig.Public(a.BrokerKey))
}

// Array joins JSON values into an array.
func Array(values [][]byte) []byte {
	return fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(",\n")))
}
