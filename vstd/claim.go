package vstd

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/anchord/anchord/verdict"
)

// A ClaimKind is a statement that evidence may prove about a subject.
type ClaimKind string

// The kinds of claim.
const (
	DeviceIdentity            ClaimKind = "DEVICE_IDENTITY"
	FirmwareIntegrity         ClaimKind = "FIRMWARE_INTEGRITY"
	ExecutionObserved         ClaimKind = "EXECUTION_OBSERVED"
	ExecutionAttestation      ClaimKind = "EXECUTION_ATTESTATION"
	ExecutionAccounting       ClaimKind = "EXECUTION_ACCOUNTING"
	AccountingContinuity      ClaimKind = "ACCOUNTING_CONTINUITY"
	CompleteMediation         ClaimKind = "COMPLETE_MEDIATION"
	FleetCompleteness         ClaimKind = "FLEET_COMPLETENESS"
	PhysicalWorldCompleteness ClaimKind = "PHYSICAL_WORLD_COMPLETENESS"
)

var requirements = map[ClaimKind]capabilities{
	DeviceIdentity: identityAttested, FirmwareIntegrity: firmwareAttested,
	ExecutionObserved: executionObserved, ExecutionAttestation: executionAttested, ExecutionAccounting: accountingEvidenced,
	AccountingContinuity: continuityAttested, CompleteMediation: mediationAttested, FleetCompleteness: boundaryAttested,
}

func (k ClaimKind) check() error {
	if requirements[k] == 0 && k != PhysicalWorldCompleteness {
		return fmt.Errorf("%.64q is not a kind of claim", k)
	}
	return nil
}

// A Claim is a producer's own evaluation, which a verifier must recompute.
type Claim struct {
	ID                  string       `vstd:"claim_id"`
	Kind                ClaimKind    `vstd:"claim_kind"`
	SubjectID           string       `vstd:"subject_id"`
	Recorded            Status       `vstd:"status"`
	Required            []Capability `vstd:"required_capabilities"`
	Observed            []Capability `vstd:"observed_capabilities"`
	EvidenceIDs         []string     `vstd:"evidence_ids"`
	GapIDs              []string     `vstd:"gap_ids"`
	Explanation         string       `vstd:"explanation"`
	ProhibitedInference string       `vstd:"prohibited_inference"`
}

// A Declaration says whether the mechanism can provide a capability at all.
type Declaration struct {
	Capability     Capability `vstd:"capability"`
	Support        Support    `vstd:"support"`
	EvidenceMethod string     `vstd:"evidence_method"`
	Limitations    []string   `vstd:"limitations?"`
}

// A Gap is evidence that the producer admits is missing.
type Gap struct {
	ID            string   `vstd:"gap_id"`
	Type          string   `vstd:"gap_type"`
	SubjectID     string   `vstd:"subject_id"`
	Explanation   string   `vstd:"explanation"`
	FirstSequence *Integer `vstd:"first_sequence?"`
	LastSequence  *Integer `vstd:"last_sequence?"`
}

// Recomputed is what the evidence makes of a claim, whatever was recorded.
type Recomputed struct {
	*Claim
	Verdict verdict.Verdict
	Reason  string
	// Limit, if not empty, says why a PASS means less than it seems to.
	Limit string
}

const noPassingRecord = "the subject has no continuity record that passes"

func (r *receiptChecker) checkClaims() []Recomputed {
	var unsupported capabilities
	for _, declaration := range r.receipt.Declarations { // The last one counts.
		capability := capabilitiesOf(declaration.Capability)
		if unsupported &^= capability; declaration.Support == "UNSUPPORTED" {
			unsupported |= capability
		}
	}
	claims := make([]Recomputed, len(r.receipt.Claims))
	for i := range claims {
		claim := &r.receipt.Claims[i]
		s := r.about(R15, "claim", claim.ID)
		r.gaps.resolve(s, claim.GapIDs...)
		found, reason := r.recompute(claim, r.proved, unsupported)
		claims[i] = Recomputed{Claim: claim, Verdict: found, Reason: reason}
		if found == verdict.Pass {
			claims[i].Limit = r.limit(claim)
		}

		switch {
		case claim.Kind == PhysicalWorldCompleteness && claim.Recorded != "UNSUPPORTED":
			s.breaks("must be recorded as UNSUPPORTED: %s", reason)
		case claim.Recorded != "PASS" || found == verdict.Pass:
		case claim.Kind == AccountingContinuity && reason == noPassingRecord:
			// VSTD's own emulator makes this overclaim.
			r.warn(S6, "%s is recorded as PASS, but %s", s.name, reason)
		default:
			r.demand(s, func(given *standing) bool {
				found, reason := r.recompute(claim, given, unsupported)
				return found == verdict.Pass || claim.Kind == AccountingContinuity && reason == noPassingRecord
			}, fmt.Sprintf("is recorded as PASS, but is %s: %s", found, reason))
		}
	}
	return claims
}

func (r *receiptChecker) recompute(claim *Claim, given *standing, unsupported capabilities) (verdict.Verdict, string) {
	if claim.Kind == PhysicalWorldCompleteness {
		return verdict.Unsupported, "no evidence can show that no other hardware exists"
	}
	cited := r.cite(claim, given)
	continuous := given.passes(r.records[claim.SubjectID])
	if continuous {
		cited.observed |= continuityAttested
	}
	if claim.Kind == FleetCompleteness && given.provenManifests[claim.SubjectID] {
		cited.observed |= boundaryAttested
	}
	required := requirements[claim.Kind]
	name := capabilityNames[bits.TrailingZeros16(uint16(required))]

	switch shown := cited.observed.withImplied().has(required); {
	case claim.Kind == CompleteMediation && r.unmediated != "":
		return verdict.Fail, r.unmediated
	case claim.Kind == FirmwareIntegrity && cited.badFirmware != "":
		return verdict.Fail, cited.badFirmware
	case !shown && unsupported.has(required):
		return verdict.Unsupported, "the mechanism declares that it cannot provide " + name
	case !shown:
		return verdict.Unknown, "no verified evidence shows " + name
	case claim.Kind == CompleteMediation && !cited.mediator:
		return verdict.Unknown, "no attested source on the device lists " + name
	case (claim.Kind == CompleteMediation || claim.Kind == AccountingContinuity) && !continuous:
		return verdict.Unknown, noPassingRecord
	}
	return verdict.Pass, "the evidence shows " + name
}

func (r *receiptChecker) limit(claim *Claim) string {
	switch {
	case r.proved.provenManifests[claim.SubjectID] && claim.Kind == FleetCompleteness:
		return "the manifest and its observation are unsigned"
	case r.cite(claim, r.proved).observed&^weak == 0 && !r.proved.passes(r.records[claim.SubjectID]):
		return "it needs no signature, so it may be only the producer's word"
	case !r.physical.has(claim.SubjectID):
		return "its subject is not a physical device, so no signature ties the evidence to it"
	}
	return ""
}

// A citation is what the evidence that a claim cites comes to.
type citation struct {
	observed    capabilities
	mediator    bool // A source on the device attests complete mediation.
	badFirmware string
}

func (r *receiptChecker) cite(claim *Claim, given *standing) (c citation) {
	device, heard := r.physical.byID[claim.SubjectID], given.all
	if claim.Kind == FirmwareIntegrity {
		heard = given.sound
	}
	for _, id := range claim.EvidenceIDs {
		if source := r.sources.byID[id]; source != nil {
			backed := heard.backs(source, device)
			c.observed |= backed
			c.mediator = c.mediator || source.Producer.deviceSide() && backed.has(mediationAttested)
		}
		a := r.attestationByID[id]
		if a != nil && given.counts(a) && (device == nil || a.device == nil || a.device == device) {
			c.observed |= a.demonstrates
			c.badFirmware = cmp.Or(c.badFirmware, a.badFirmware)
		}
	}
	return c
}

// BearsOn reports whether a problem limits a claim beyond what recomputing it has
// weighed. Any error does, since it voids the receipt, and so do the verifier's own demands.
func (p Problem) BearsOn(claim *Recomputed) bool {
	switch {
	case p.Verdict == verdict.Fail || p.Rule == S1 || p.Rule == S2 || p.Rule == OwnNonce:
		return true
	case claim.Verdict != verdict.Pass || claim.Kind == DeviceIdentity || claim.Kind == FleetCompleteness:
		return false
	case claim.Kind == FirmwareIntegrity:
		return p.Rule == S9
	}
	// The rest are about executions. An attestation alone can pass them, beside events that the host rewrote.
	return p.Rule == S7 || p.Rule[0] == 'C'
}
