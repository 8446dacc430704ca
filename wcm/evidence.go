package wcm

import (
	"crypto/sha256"
	"slices"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
)

// Evidence is what a runtime submits to the broker for one challenge. It is not
// signed as a whole, but a renewal decision signs its hash.
type Evidence struct {
	// Hash is what a decision's evidence_hash must be.
	Hash string
	// Nonce is the challenge that the CPU quote says it answers.
	Nonce string
	// CPU is the quote, and Sweep the transcript if its kind is Object.
	CPU, Sweep canon.Value
	HasGPU     bool
}

// ParseEvidence reads an evidence object, filling in the SDK's defaults before hashing it.
func ParseEvidence(v canon.Value) (*Evidence, error) {
	in := read(v, []string{"cpu", "gpu", "memory_fingerprint"})
	e := &Evidence{CPU: withDefaults(*in.member("cpu", canon.Object), countMember("attestation_key_cache_age_seconds", 0))}
	cpu := reader{object: e.CPU}
	e.Nonce, e.HasGPU = cpu.text("nonce_echo"), in.has("gpu")
	in.check("cpu", cpu.err)
	if in.has("memory_fingerprint") {
		e.Sweep = sweepWithDefaults(*in.member("memory_fingerprint", canon.Object))
		v = v.With("memory_fingerprint", e.Sweep)
	}
	if in.err != nil {
		return nil, in.err
	}
	var err error
	e.Hash, err = digestOf(v.With("cpu", e.CPU))
	return e, err
}

func digestOf(v canon.Value) (string, error) {
	canonical, err := canon.WCM.Append(nil, v)
	return Digest(sha256.Sum256(canonical)), err
}

// KeyBinding is what a runtime puts in the second half of a native SEV-SNP
// report's REPORT_DATA, so that the hardware attests its record and sweep keys.
// A runtime that signs no sweep uses the zero key. WCM itself binds neither key.
func KeyBinding(recordKey, sweepKey edsig.PublicKey) [sha256.Size]byte {
	return sha256.Sum256(slices.Concat([]byte("anchord/v1/attested-keys\x00"), recordKey[:], sweepKey[:]))
}
