package vstd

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
	// Problems give the verdict: FAIL for a broken rule, UNKNOWN for a gap or warning.
	Problems
	Records []*Continuity
	// Claims are a receipt's claims, recomputed, in its order. A receipt can pass and prove none.
	Claims []Recomputed
	// Answers are the challenges that verified attestations answered.
	Answers []Answer
}

// A checker is one verification in progress.
type checker struct {
	*Verifier
	keyring
	Problems
	records map[string]*Continuity // By device.
}

// Verify applies every rule to evidence that Parse returned.
func (v *Verifier) Verify(evidence *Evidence) *Result {
	c := &checker{Verifier: v, keyring: newKeyring(v.Keys), records: map[string]*Continuity{}}
	result, digest := new(Result), make(chan Digest, 1)
	if evidence.Receipt != nil {
		go func() { digest <- evidence.Receipt.Digest() }()
	}
	for i := range evidence.Records { // R12, for a receipt.
		continuity := c.checkRecord(&evidence.Records[i])
		c.records[continuity.Device] = continuity
		result.Records = append(result.Records, continuity)
	}
	if evidence.Receipt != nil {
		result.Claims, result.Answers = c.checkReceipt(evidence.Receipt, <-digest)
	} else if len(v.Nonces) > 0 {
		c.warn(OwnNonce, "only a receipt can answer a challenge, and this is not one")
	}
	c.checkLoggedAnchors(evidence)
	c.checkPriorHistory(evidence)
	result.Problems = c.Problems
	return result
}
