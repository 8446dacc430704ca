package vstd

import "github.com/anchord/anchord/verdict"

// A standing is what a receipt's signatures back, with or without those that were skipped.
type standing struct {
	countSkipped bool
	all          testimony
	// sound leaves out attestations of bad firmware, which a claim of good
	// firmware could otherwise use by citing only their source.
	sound           testimony
	provenManifests map[string]bool
}

func (r *receiptChecker) standing(countSkipped bool) *standing {
	s := &standing{countSkipped, testimony{}, testimony{}, map[string]bool{}}
	for _, a := range r.attestations {
		if !s.counts(a) {
			continue
		}
		if s.all.add(a); a.badFirmware == "" {
			s.sound.add(a)
		}
	}
	return s
}

func (s *standing) counts(a *attested) bool {
	return a.judgement == verified || s.countSkipped && a.judgement.skipped()
}

func (s *standing) passes(record *Continuity) bool {
	return record != nil && (record.Verdict == verdict.Pass || s.countSkipped && record.givenKeys == verdict.Pass)
}

// boundarySources counts the sources among ids that attest a fleet's boundary.
func (s *standing) boundarySources(sources index[Source], ids []string) (n int) {
	for _, id := range ids {
		if source := sources.byID[id]; source != nil && s.all.backs(source, nil).has(boundaryAttested) {
			n++
		}
	}
	return n
}

// A testimony is what attestations demonstrate for the sources that they name.
type testimony map[attester]capabilities

// An attester is one device speaking for a source, or all of them together.
type attester struct {
	source string
	device *PhysicalIdentity // Nil for an attestation that no physical device signed.
	anyone bool
}

func (t testimony) add(a *attested) {
	t[attester{source: a.SourceID, device: a.device}] |= a.demonstrates
	t[attester{source: a.SourceID, anyone: true}] |= a.demonstrates
}

// backs returns the capabilities of a source that count: the weak ones, and those
// that an attestation demonstrates (S6). If a device is in question, what other
// devices attest is left out (S8).
func (t testimony) backs(source *Source, device *PhysicalIdentity) capabilities {
	var signed capabilities
	if source.State == Verified {
		signed = t[attester{source.ID, device, device == nil}] | t[attester{source: source.ID}]
	}
	return source.lists() & (weak | signed)
}
