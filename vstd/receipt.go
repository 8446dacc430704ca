package vstd

import (
	"time"
)

// A Version is a receipt's schema identifier. It is inside the receipt's digest, so it is never normalised.
type Version string

func (v Version) check() error { return oneOf(v, "VSTD-3.0", "VSTD-3") }

// A Receipt gathers what is known of some devices, and what its producer claims
// from that. It is not signed as a whole.
type Receipt struct {
	Version         Version   `vstd:"schema_version"`
	ID              string    `vstd:"receipt_id"`
	CreatedAt       Timestamp `vstd:"created_at"`
	CanonicalDigest string    `vstd:"canonical_digest?"`

	Descriptors       []Descriptor       `vstd:"descriptors"`
	Physical          []PhysicalIdentity `vstd:"physical_identities"`
	Logical           []LogicalIdentity  `vstd:"logical_identities"`
	Partitions        []Partition        `vstd:"partitions"`
	Snapshots         []Snapshot         `vstd:"topology_snapshots"`
	Declarations      []Declaration      `vstd:"capability_declarations"`
	Sources           []Source           `vstd:"evidence_sources"`
	Challenges        []Challenge        `vstd:"attestation_challenges"`
	Attestations      []Attestation      `vstd:"attestation_evidence"`
	Executions        []Execution        `vstd:"executions"`
	Starts            []Start            `vstd:"execution_starts"`
	Observations      []Observation      `vstd:"execution_observations"`
	Ends              []End              `vstd:"execution_ends"`
	Accounting        []Accounting       `vstd:"accounting_observations"`
	Records           []Record           `vstd:"continuity_records"`
	ProviderEvidence  []ProviderEvidence `vstd:"provider_evidence"`
	Manifests         []Manifest         `vstd:"fleet_manifests"`
	FleetObservations []FleetObservation `vstd:"fleet_observations"`
	Gaps              []Gap              `vstd:"evidence_gaps"`
	Claims            []Claim            `vstd:"claim_evaluations"`
	ProvenanceIDs     []string           `vstd:"provenance_artifact_ids"`
}

// Digest is what CanonicalDigest must spell.
func (r *Receipt) Digest() Digest { return digestOf(r, "canonical_digest") }

// An index finds a receipt's items by id.
type index[T any] struct {
	kind string
	byID map[string]*T
}

// indexOf indexes items, whose ids must differ.
func indexOf[T any](p *Problems, rule Rule, kind string, items []T, id func(*T) string) index[T] {
	x := index[T]{kind, make(map[string]*T, len(items))}
	for i := range items {
		item := &items[i]
		if x.has(id(item)) {
			p.fail(rule, "%s appears twice", label{kind, id(item)})
		}
		x.byID[id(item)] = item
	}
	return x
}

func (x index[T]) has(id string) bool { return x.byID[id] != nil }

// A subject is the item that a rule is being applied to.
type subject struct {
	*Problems
	rule Rule
	name label
}

func (s subject) breaks(format string, args ...any) {
	s.fail(s.rule, "%s "+format, append([]any{s.name}, args...)...)
}

func (s subject) lacks(format string, args ...any) {
	s.warn(s.rule, "%s "+format, append([]any{s.name}, args...)...)
}

// resolve demands that each id is in the index, and returns the item of the last, or nil.
func (x index[T]) resolve(s subject, ids ...string) (item *T) {
	for _, id := range ids {
		if item = x.byID[id]; item == nil {
			s.breaks("names %s, which is not declared", label{x.kind, id})
		}
	}
	return item
}

// resolveIfSet is resolve for a member that may be empty.
func (x index[T]) resolveIfSet(s subject, id string) *T {
	if id == "" {
		return nil
	}
	return x.resolve(s, id)
}

// time demands that a timestamp is a time.
func (s subject) time(text Timestamp) (time.Time, bool) {
	instant, ok := text.Time()
	if !ok {
		s.breaks("has %.64q where a time with an offset belongs", text)
	}
	return instant, ok
}

// An interval is a span of time; ok says that both ends are times.
type interval struct {
	start, end time.Time
	ok         bool
}

// interval demands two times, the first before the second.
func (s subject) interval(start, end Timestamp) interval {
	from, fromOK := s.time(start)
	to, toOK := s.time(end)
	if fromOK && toOK && !from.Before(to) {
		s.breaks("ends at %.64s, which is not after its start", end)
	}
	return interval{from, to, fromOK && toOK}
}

// A receiptChecker holds a receipt's indexes, and what each rule leaves for later ones.
type receiptChecker struct {
	*checker
	receipt *Receipt
	digest  Digest
	created time.Time

	descriptors, profiles index[Descriptor]
	physical              index[PhysicalIdentity]
	logical               index[LogicalIdentity]
	partitions            index[Partition]
	snapshots             index[Snapshot]
	sources               index[Source]
	challenges            index[Challenge]
	executions            index[Execution]
	starts                index[Start]
	ends                  index[End]
	accounting            index[Accounting]
	manifests             index[Manifest]
	gaps                  index[Gap]

	parents         set[pair] // Logical device, physical parent.
	nodes           set[pair] // Snapshot, logical device.
	attestations    []*attested
	attestationByID map[string]*attested
	// unmediated says why some execution is not fully accounted for, if one is not.
	unmediated string
	// proved is what the verified envelopes show, and givenKeys what they would
	// show if every skipped one had verified too (S4).
	proved, givenKeys *standing
}

func (r *receiptChecker) about(rule Rule, kind, id string) subject {
	return subject{&r.Problems, rule, label{kind, id}}
}

func (c *checker) checkReceipt(receipt *Receipt, digest Digest) ([]Recomputed, []Answer) {
	r := &receiptChecker{checker: c, receipt: receipt, digest: digest}
	r.checkDigestAndIDs()                    // R1
	r.checkIdentities()                      // R2, S8
	r.checkPartitions()                      // R3
	r.checkSources()                         // R4
	r.checkAttestations(r.checkChallenges()) // R5, R6, S5
	r.checkFirmware()                        // S9
	r.proved, r.givenKeys = r.standing(false), r.standing(true)
	r.checkTopology()                            // R7
	r.checkExecutions()                          // R8
	r.checkEventBinding()                        // R9, S7
	r.checkAccounting()                          // R10
	r.checkProviderEvidence()                    // R11
	r.checkFleetObservations(r.checkManifests()) // R13, R14
	r.checkReplay()                              // S2
	return r.checkClaims(), r.checkOwnNonces()   // R15
}

func (r *receiptChecker) checkDigestAndIDs() {
	receipt, p := r.receipt, &r.Problems
	s := r.about(R1, "receipt", receipt.ID)
	if receipt.CanonicalDigest == "" {
		s.breaks("has no canonical_digest")
	} else if receipt.CanonicalDigest != r.digest.String() {
		s.breaks("was edited: its content does not give its canonical_digest")
	}
	r.created, _ = s.time(receipt.CreatedAt)

	r.descriptors = indexOf(p, R1, "descriptor", receipt.Descriptors, func(d *Descriptor) string { return d.ID })
	r.physical = indexOf(p, R1, "physical device", receipt.Physical, func(d *PhysicalIdentity) string { return d.ID })
	r.logical = indexOf(p, R1, "logical device", receipt.Logical, func(d *LogicalIdentity) string { return d.ID })
	r.partitions = indexOf(p, R1, "partition", receipt.Partitions, func(p *Partition) string { return p.ID })
	r.snapshots = indexOf(p, R1, "snapshot", receipt.Snapshots, func(s *Snapshot) string { return s.ID })
	r.sources = indexOf(p, R1, "source", receipt.Sources, func(s *Source) string { return s.ID })
	r.challenges = indexOf(p, R1, "challenge", receipt.Challenges, func(c *Challenge) string { return c.ID })
	r.executions = indexOf(p, R1, "execution", receipt.Executions, func(e *Execution) string { return e.ID })
	r.starts = indexOf(p, R1, "the start of", receipt.Starts, func(s *Start) string { return s.ExecutionID })
	r.ends = indexOf(p, R1, "the end of", receipt.Ends, func(e *End) string { return e.ExecutionID })
	r.accounting = indexOf(p, R1, "accounting observation", receipt.Accounting, func(a *Accounting) string { return a.ID })
	r.manifests = indexOf(p, R1, "manifest", receipt.Manifests, func(m *Manifest) string { return m.ID })
	r.gaps = indexOf(p, R1, "gap", receipt.Gaps, func(g *Gap) string { return g.ID })
	indexOf(p, R1, "attestation", receipt.Attestations, func(a *Attestation) string { return a.ID })
	indexOf(p, R1, "provider evidence", receipt.ProviderEvidence, func(e *ProviderEvidence) string { return e.ID })
	indexOf(p, R1, "fleet observation", receipt.FleetObservations, func(o *FleetObservation) string { return o.ID })
	indexOf(p, R1, "claim", receipt.Claims, func(c *Claim) string { return c.ID })
	// Descriptors may share a profile.
	r.profiles = indexOf(new(Problems), R1, "profile", receipt.Descriptors, func(d *Descriptor) string { return d.ProfileID })
}

// unexpired demands that evidence was still valid when the receipt was made.
func (r *receiptChecker) unexpired(s subject, validity interval) {
	if validity.ok && validity.end.Before(r.created) {
		s.breaks("is stale: it expired at %s, before the receipt was created", validity.end.Format(time.RFC3339))
	}
}

// demand records an unmet demand for proof: an error, unless only skipped envelopes stand in the way (S4).
func (r *receiptChecker) demand(s subject, met func(*standing) bool, unmet string) {
	switch {
	case met(r.proved):
	case met(r.givenKeys):
		r.warn(S4, "%s cannot be confirmed without a missing key or algorithm", s.name)
	default:
		s.breaks("%s", unmet)
	}
}
