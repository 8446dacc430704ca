package vstd

import "github.com/anchord/anchord/verdict"

// A Verifier holds what is known before the evidence is seen. The zero value
// knows nothing, so nothing signed passes. It is safe for concurrent use.
type Verifier struct {
	Keys     HMACKeys
	Firmware FirmwarePolicy
	// Anchors are those that a provider holds; the evidence must contain them (S1).
	Anchors []Anchor
	// Prefix says that the history goes on, so that an anchor beyond its end is
	// a warning and not an error.
	Prefix bool
	// Prior was accepted earlier; the evidence must extend it (S2).
	Prior *Evidence
	// Nonces are the verifier's own challenges, each of which a verified attestation must answer.
	Nonces []Nonce
}

// A Result is what the rules made of some evidence.
type Result struct {
	Problems
	Records []*Continuity
	// Claims are a receipt's claims, recomputed, in its order. A receipt can pass and prove none.
	Claims []Recomputed
	// Answers are the challenges that verified attestations answered.
	Answers []Answer
	// VerifiedHMACs counts the envelopes that verified.
	VerifiedHMACs int
}

// Verdict is FAIL if a rule is broken, UNKNOWN if there is a gap or warning, and otherwise PASS.
func (r *Result) Verdict() verdict.Verdict { return r.Problems.Verdict() }

// A checker is one verification in progress.
type checker struct {
	*Verifier
	keyring
	Problems
	records map[string]*Continuity // By device.
}

// Verify applies every rule to evidence that Parse returned.
func (v *Verifier) Verify(evidence *Evidence) *Result {
	c := &checker{Verifier: v, keyring: keyring{keys: v.Keys, macs: map[string]*mac{}}, records: map[string]*Continuity{}}
	result := new(Result)
	for i := range evidence.Records { // R12, for a receipt.
		continuity := c.checkRecord(&evidence.Records[i])
		c.records[continuity.Device] = continuity
		result.Records = append(result.Records, continuity)
	}
	if evidence.Receipt != nil {
		result.Claims, result.Answers = c.checkReceipt(evidence.Receipt)
	} else if len(v.Nonces) > 0 {
		c.warn(OwnNonce, "only a receipt can answer a challenge, and this is not one")
	}
	c.checkLoggedAnchors(evidence)
	c.checkPriorHistory(evidence)
	result.Problems, result.VerifiedHMACs = c.Problems, c.verified
	return result
}
