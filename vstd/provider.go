package vstd

// ProviderEvidence is a cloud provider's signed statement. It proves nothing about a device.
type ProviderEvidence struct {
	ID           string    `vstd:"evidence_id"`
	Provider     string    `vstd:"provider"`
	ResourceID   string    `vstd:"resource_id"`
	IssuedAt     Timestamp `vstd:"issued_at"`
	ExpiresAt    Timestamp `vstd:"expires_at"`
	Claims       Map       `vstd:"claims"`
	SourceID     string    `vstd:"evidence_source_id"`
	Signature    *Envelope `vstd:"signature"`
	State        State     `vstd:"verification_state"`
	HardwareRefs []string  `vstd:"hardware_evidence_refs?"`
}

// SignedDigest is what an envelope made with the named key must cover.
func (e *ProviderEvidence) SignedDigest(keyID string) Digest {
	return digestOf(&struct {
		*ProviderEvidence
		KeyID   string `vstd:"key_id"`
		Version string `vstd:"schema_version"`
	}{e, keyID, "VSTD3-PROVIDER-EVIDENCE-1.0"}, "evidence_source_id", "signature", "verification_state")
}

func (r *receiptChecker) checkProviderEvidence() {
	for _, evidence := range r.receipt.ProviderEvidence {
		s := r.about(R11, "provider evidence", evidence.ID)
		r.sources.resolve(s, evidence.SourceID)
		for _, id := range evidence.HardwareRefs {
			if r.attestationByID[id] == nil {
				r.sources.resolve(s, id)
			}
		}
		r.unexpired(s, s.interval(evidence.IssuedAt, evidence.ExpiresAt))
		var digest Digest
		if evidence.Signature != nil {
			digest = evidence.SignedDigest(evidence.Signature.KeyID)
		}
		r.checkStatement(s, evidence.Signature, digest, evidence.State, only(evidence.Provider))
	}
}
