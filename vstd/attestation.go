package vstd

import (
	"encoding/base64"
	"time"
)

const minNonceSize = 8

// A Challenge is a verifier's request for fresh evidence.
type Challenge struct {
	ID         string    `vstd:"challenge_id"`
	Nonce      string    `vstd:"nonce_b64"`
	IssuedAt   Timestamp `vstd:"issued_at"`
	ExpiresAt  Timestamp `vstd:"expires_at"`
	VerifierID string    `vstd:"verifier_id"`
}

// An Attestation is a device's signed answer to a challenge.
type Attestation struct {
	ID           string        `vstd:"evidence_id"`
	SubjectID    string        `vstd:"subject_identity_id"`
	ChallengeID  string        `vstd:"challenge_id"`
	Nonce        string        `vstd:"nonce_b64"`
	IssuedAt     Timestamp     `vstd:"issued_at"`
	ExpiresAt    Timestamp     `vstd:"expires_at"`
	SourceID     string        `vstd:"evidence_source_id"`
	Firmware     []Firmware    `vstd:"firmware_measurements"`
	Runtime      []Measurement `vstd:"runtime_measurements"`
	Certificate  *Certificate  `vstd:"device_certificate"`
	Signature    *Envelope     `vstd:"signature"`
	State        State         `vstd:"verification_state"`
	Demonstrated []Capability  `vstd:"demonstrated_capabilities"`
}

// A Certificate stands for a device's certificate chain, which the receipt does not carry.
type Certificate struct {
	ChainDigest     Digest    `vstd:"certificate_chain_digest"`
	LeafFingerprint Digest    `vstd:"leaf_fingerprint"`
	TrustAnchorID   string    `vstd:"trust_anchor_id"`
	State           State     `vstd:"verification_state"`
	CheckedAt       Timestamp `vstd:"checked_at"`
}

// SignedDigest is what the attestation's envelope must cover.
func (a *Attestation) SignedDigest() Digest {
	return digestOf(&struct {
		*Attestation
		Domain string `vstd:"domain"`
	}{a, "VSTD3-ATTESTATION-EVIDENCE-1"}, "signature", "verification_state")
}

// A Nonce is the bytes of a challenge, however its base64 was spelt.
type Nonce string

func (n Nonce) String() string { return base64.StdEncoding.EncodeToString([]byte(n)) }

func parseNonce(text string) (Nonce, bool) {
	raw, ok := appendBase64(nil, text)
	return Nonce(raw), ok
}

// An Answer is a challenge that a verified attestation answered.
type Answer struct {
	SubjectID string
	Nonce     Nonce
	Expires   time.Time
	Firmware  []Firmware
}

// attested is an attestation with what rule R6 found.
type attested struct {
	*Attestation
	judgement    judgement
	nonce        Nonce
	demonstrates capabilities
	// device is the physical device that speaks, if that is known.
	device *PhysicalIdentity
	// badFirmware says what is wrong with a measurement, if anything is (S9).
	badFirmware string
}

// checkChallenges returns when each challenge may be answered.
func (r *receiptChecker) checkChallenges() map[*Challenge]interval {
	open, nonces := map[*Challenge]interval{}, set[Nonce]{}
	for i := range r.receipt.Challenges {
		challenge := &r.receipt.Challenges[i]
		s := r.about(R5, r.challenges.kind, challenge.ID)
		if nonce, ok := parseNonce(challenge.Nonce); !ok || len(nonce) < minNonceSize {
			s.breaks("has a nonce that is not base64 of %d bytes or more", minNonceSize)
		} else if !nonces.add(nonce) {
			r.fail(S5, "%s reuses the nonce of another", s.name)
		}
		open[challenge] = s.interval(challenge.IssuedAt, challenge.ExpiresAt)
	}
	return open
}

func (r *receiptChecker) checkAttestations(open map[*Challenge]interval) {
	answered := set[string]{}
	r.attestationByID = make(map[string]*attested, len(r.receipt.Attestations))
	for i := range r.receipt.Attestations {
		a := &attested{Attestation: &r.receipt.Attestations[i]}
		a.nonce, _ = parseNonce(a.Nonce)
		a.demonstrates = capabilitiesOf(a.Demonstrated...)
		r.attestations, r.attestationByID[a.ID] = append(r.attestations, a), a

		s := r.about(R6, "attestation", a.ID)
		validity := s.interval(a.IssuedAt, a.ExpiresAt)
		r.unexpired(s, validity)
		if challenge := r.challenges.resolve(s, a.ChallengeID); challenge != nil {
			if a.Nonce != challenge.Nonce {
				s.breaks("has another nonce than its challenge")
			}
			if !answered.add(challenge.ID) {
				s.breaks("is the second answer to challenge %.100q", challenge.ID)
			}
			if window := open[challenge]; validity.ok && window.ok && (validity.start.Before(window.start) || validity.end.After(window.end)) {
				s.breaks("is valid outside its challenge's time")
			}
		}
		if source := r.sources.resolve(s, a.SourceID); source != nil && a.State == Verified && !source.lists().has(a.demonstrates) {
			s.breaks("demonstrates a capability that its source does not list")
		}
		r.checkAttester(s, a)
	}
}

// checkAttester ties an attestation to its subject's certificate and key.
func (r *receiptChecker) checkAttester(s subject, a *attested) {
	a.device = r.physical.byID[a.SubjectID]
	if a.device == nil {
		r.logical.resolve(s, a.SubjectID)
	} else if want := a.device.CertificateDigest; want != "" && a.Certificate != nil &&
		!want.is(a.Certificate.ChainDigest) && !want.is(a.Certificate.LeafFingerprint) {
		s.breaks("shows another certificate than that of %.100q", a.SubjectID)
	}
	// The list of logical devices is unsigned, so it cannot lend a physical subject a parent.
	a.judgement = r.checkStatement(s, a.Signature, a.SignedDigest(), a.State, func(owner string) bool {
		return owner == a.SubjectID || a.device == nil && r.parents.has(pair{a.SubjectID, owner})
	})
	if a.device == nil && a.judgement == verified {
		a.device = r.physical.byID[r.Keys[a.Signature.KeyID].Owner]
	}
}

// checkStatement judges an envelope that may go unverified unless it is recorded as VERIFIED.
func (r *receiptChecker) checkStatement(s subject, envelope *Envelope, digest Digest, recorded State, maySign func(string) bool) judgement {
	j := r.judge(envelope, digest, maySign)
	if recorded == Verified || j != unsigned && !j.skipped() {
		r.explain(s.rule, j, s.name, envelope)
	}
	return j
}

// checkOwnNonces demands a verified answer to each of the verifier's challenges.
func (r *receiptChecker) checkOwnNonces() (answers []Answer) {
	byNonce := make(map[Nonce]*attested, len(r.attestations))
	for _, a := range r.attestations {
		if byNonce[a.nonce] = a; a.judgement == verified {
			expires, _ := a.ExpiresAt.Time()
			answers = append(answers, Answer{a.SubjectID, a.nonce, expires, a.Firmware})
		}
	}
	for _, nonce := range r.Nonces {
		if a := byNonce[nonce]; a == nil {
			r.fail(OwnNonce, "no attestation answers the nonce %s", nonce)
		} else if a.judgement != verified {
			r.warn(OwnNonce, "attestation %.100q answers the nonce %s, but is not verified", a.ID, nonce)
		}
	}
	return answers
}

// Nonces returns the set of nonces in the receipt's challenges.
func (r *Receipt) Nonces() map[Nonce]bool {
	nonces := make(map[Nonce]bool, len(r.Challenges))
	for _, challenge := range r.Challenges {
		if nonce, ok := parseNonce(challenge.Nonce); ok {
			nonces[nonce] = true
		}
	}
	return nonces
}
