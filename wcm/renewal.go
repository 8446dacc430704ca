package wcm

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/canon"
)

const renewalKind = "wcm-renewal/v1"

var (
	// In the order in which the SDK saves them.
	renewalMembers = []string{
		"kind", "algorithm", "renewed", "weights_hash", "manifest_hash", "challenge_nonce_hash", "evidence_hash",
		"issued_at", "expires_at", "evidence_expires_at", "checks", keyMember, signatureMember,
	}
	gateMembers = []string{"name", "passed", "detail"}
)

// RequiredGates returns the names of the gates that every grant must list.
func RequiredGates() []string {
	return []string{
		"nonce_fresh", "manifest_authorized", "channel_binding", "cpu_platform_allowed", "assurance_tier", "serving_image",
		"gpu", "memory_fingerprint", "attestation_revocation", "cpu_quote_verified", "gpu_report_verified", "key_available",
	}
}

// A Gate is one of the broker's checks. One that passed may have been waived, as its detail then says.
type Gate struct {
	Name   string
	Passed bool
	Detail string
}

// A Renewal is a broker's signed decision to renew a lease or not.
type Renewal struct {
	Signed
	Renewed                                            bool
	WeightsHash, ManifestHash, NonceHash, EvidenceHash string
	IssuedAt, ExpiresAt                                time.Time
	// EvidenceExpiresAt is zero if the decision states none.
	EvidenceExpiresAt time.Time
	Gates             []Gate
}

// ParseRenewal checks a renewal decision's shape. It does not check the signature.
func ParseRenewal(v canon.Value) (*Renewal, error) {
	in := read(v, renewalMembers)
	in.constant("kind", renewalKind)
	in.constant("algorithm", algorithm)
	r := &Renewal{
		Renewed:      in.flag("renewed"),
		WeightsHash:  in.text("weights_hash"),
		ManifestHash: in.text("manifest_hash"),
		NonceHash:    in.text("challenge_nonce_hash"),
		EvidenceHash: in.text("evidence_hash"),
		IssuedAt:     in.time("issued_at"),
		ExpiresAt:    in.time("expires_at"),
	}
	if in.has("evidence_expires_at") {
		r.EvidenceExpiresAt = in.time("evidence_expires_at")
	}
	for _, item := range in.member("checks", canon.Array).Items {
		check := read(item, gateMembers)
		gate := Gate{Name: check.text("name"), Passed: check.flag("passed")}
		if check.has("detail") {
			gate.Detail = check.text("detail")
		}
		in.check("checks", check.err)
		r.Gates = append(r.Gates, gate)
	}
	if err := in.signed(&r.Signed); err != nil {
		return nil, err
	}
	return r, nil
}

// ID is the renewal id: unlike a record hash, it leaves the signature out.
func (r *Renewal) ID() string {
	claim := r.Claim()
	return Digest(sha256.Sum256(slices.Concat(claim.Message, claim.Tail)))
}

// Revokes reports whether the decision is a denial that policy treats as a revocation.
func (r *Renewal) Revokes() bool {
	return !r.Renewed && slices.ContainsFunc(r.Gates, func(g Gate) bool {
		return !g.Passed && (g.Name == "serving_image" || g.Name == "attestation_revocation" || g.Name == "manifest_authorized")
	})
}

// CheckGrant returns nil if the gates support a grant: all required ones, each once, all passed.
func (r *Renewal) CheckGrant() error {
	seen := make(map[string]bool)
	for _, gate := range r.Gates {
		if seen[gate.Name] {
			return fmt.Errorf("it lists the gate %.64q twice", gate.Name)
		}
		if !gate.Passed {
			return fmt.Errorf("its gate %.64q failed", gate.Name)
		}
		seen[gate.Name] = true
	}
	if missing := slices.DeleteFunc(RequiredGates(), func(name string) bool { return seen[name] }); len(missing) > 0 {
		return fmt.Errorf("it lacks the gates %q", missing)
	}
	return nil
}

// NewDeadline is the deadline of a lease to which the grant is applied at now.
func (r *Renewal) NewDeadline(now time.Time, cadence time.Duration) time.Time {
	deadline := Deadline(now, cadence)
	if !r.EvidenceExpiresAt.IsZero() && r.EvidenceExpiresAt.Before(deadline) {
		return r.EvidenceExpiresAt
	}
	return deadline
}
