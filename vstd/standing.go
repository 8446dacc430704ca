package vstd

import "github.com/anchord/anchord/verdict"

// A standing is what a receipt's signatures back, if one counts a given set of them as verified.
type standing struct {
	countSkipped bool
	// demonstrated is what counted attestations show for each source they name.
	// byDevice splits that by the device that attested, and unplaced holds the rest.
	demonstrated, unplaced map[string]capabilities
	byDevice               map[pair]capabilities
	provenManifests        map[string]bool
}

func (r *receiptChecker) standing(countSkipped bool) *standing {
	s := &standing{countSkipped, map[string]capabilities{}, map[string]capabilities{}, map[pair]capabilities{}, map[string]bool{}}
	for _, a := range r.attestations {
		if !s.counts(a) {
			continue
		}
		s.demonstrated[a.SourceID] |= a.demonstrates
		if a.device != nil {
			s.byDevice[pair{a.SourceID, a.device.ID}] |= a.demonstrates
		} else {
			s.unplaced[a.SourceID] |= a.demonstrates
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

// backs returns the capabilities of a source that count: the weak ones, and those
// that an attestation demonstrates (S6). If a device is in question, what other
// devices attest is left out (S8).
func (s *standing) backs(source *Source, device *PhysicalIdentity) capabilities {
	signed := s.demonstrated[source.ID]
	if device != nil {
		signed = s.byDevice[pair{source.ID, device.ID}] | s.unplaced[source.ID]
	}
	if source.State != Verified {
		signed = 0
	}
	return source.lists() & (weak | signed)
}

// boundarySources counts the sources among ids that attest a fleet's boundary.
func (s *standing) boundarySources(sources index[Source], ids []string) (n int) {
	for _, id := range ids {
		if source := sources.byID[id]; source != nil && s.backs(source, nil).has(boundaryAttested) {
			n++
		}
	}
	return n
}
