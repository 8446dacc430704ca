package vstd

import (
	"crypto/sha256"
	"errors"
	"math/bits"
)

// A Source is raw evidence with its producer's unsigned account of what it shows.
type Source struct {
	ID             string       `vstd:"source_id"`
	Producer       Producer     `vstd:"producer"`
	Mechanism      string       `vstd:"mechanism"`
	ObservedAt     Timestamp    `vstd:"observed_at"`
	Capabilities   []Capability `vstd:"capabilities"`
	Raw            string       `vstd:"raw_evidence_b64"`
	RawDigest      Digest       `vstd:"raw_evidence_digest"`
	MediaType      string       `vstd:"media_type"`
	OriginalFormat string       `vstd:"original_format"`
	State          State        `vstd:"verification_state?NOT_VERIFIED"`
	Limitations    []string     `vstd:"limitations?"`
	Attributes     Map          `vstd:"attributes?"`
}

func (s *Source) lists() capabilities { return capabilitiesOf(s.Capabilities...) }

func (s *Source) check() error {
	if bits.OnesCount16(uint16(s.lists())) != len(s.Capabilities) {
		return errors.New("a capability is listed twice")
	}
	return nil
}

func (r *receiptChecker) checkSources() {
	for _, source := range r.receipt.Sources {
		s := r.about(R4, r.sources.kind, source.ID)
		if raw, ok := appendBase64(nil, source.Raw); !ok {
			s.breaks("has raw evidence that is not base64")
		} else if sha256.Sum256(raw) != source.RawDigest {
			s.breaks("has raw evidence that does not match its digest")
		}
		if source.Producer.hostSide() && source.lists()&deviceOnly != 0 {
			s.breaks("comes from the host, but lists a capability that only a device can have")
		} else if !source.Producer.deviceSide() && source.lists().has(mediationAttested) {
			s.breaks("does not come from the device, but lists COMPLETE_MEDIATION_ATTESTED")
		}
	}
}
