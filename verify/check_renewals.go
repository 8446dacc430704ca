package verify

import (
	"fmt"
	"slices"
	"sort"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// A renewalRound is an authentic decision, and the evidence that it answers if that was presented.
type renewalRound struct {
	file     string
	decision *wcm.Renewal
	evidence *wcm.Evidence
	sweep    *wcm.Sweep // The one in the evidence, if it is authentic.
	sweepErr error
}

// readRenewals pairs decisions with evidence objects. Those that are left must
// be the release's, so their quotes and sweeps join the ones that came alone.
func (a *attempt) readRenewals() {
	byHash, named, seen := map[string]*wcm.Evidence{}, map[string]bool{}, map[string]bool{}
	for _, evidence := range a.evidence {
		byHash[evidence.value.Hash] = evidence.value
	}
	for _, presented := range a.decisions {
		// Even a decision that proves nothing keeps its evidence from being taken for the release's.
		named[presented.value.Get("evidence_hash").Text] = true
		decision, err := authenticRenewal(presented.value)
		if err != nil {
			a.report.Unknown("renewal", "not an authentic decision: %v (%s)", err, presented.file)
			continue
		}
		if id := decision.ID(); !seen[id] {
			seen[id], a.renewals = true, append(a.renewals, newRenewalRound(presented.file, decision, byHash[decision.EvidenceHash]))
		}
	}
	slices.SortStableFunc(a.renewals, func(x, y *renewalRound) int { return x.decision.IssuedAt.Compare(y.decision.IssuedAt) })
	for _, evidence := range a.evidence {
		if named[evidence.value.Hash] {
			continue
		}
		named[evidence.value.Hash] = true
		a.quotes = append(a.quotes, piece[canon.Value]{evidence.file, evidence.value.CPU})
		if evidence.value.Sweep.Kind == canon.Object {
			a.sweeps = append(a.sweeps, piece[canon.Value]{evidence.file, evidence.value.Sweep})
		}
		if evidence.value.HasGPU {
			a.report.Skip("the GPU's evidence")
		}
	}
}

func newRenewalRound(file string, decision *wcm.Renewal, evidence *wcm.Evidence) *renewalRound {
	round := &renewalRound{file: file, decision: decision}
	if evidence == nil || !answers(decision, evidence) {
		return round
	}
	if round.evidence = evidence; evidence.Sweep.Kind == canon.Object {
		if sweep, err := authenticSweep(evidence.Sweep); err != nil {
			round.sweepErr = err
		} else {
			round.sweep = sweep
		}
	}
	return round
}

func (a *attempt) checkRenewals() error {
	var recorded []entry.Leaf // The renewals in the lease that no grant has accounted for.
	if a.lease != nil {
		recorded = a.lease.leaves[1 : a.lease.renewed.Sequence+1]
	}
	unexplained := len(recorded)
	for i, round := range a.renewals {
		name, part, decision := fmt.Sprint("renewal ", i+1), new(verdict.Report), round.decision
		judgeSigner(part, decision.Key, a.trust.BrokerKeys, "broker_keys", verdict.Unknown)
		a.judgeSubject(part, decision)
		switch {
		case part.Verdict() != verdict.Pass:
		case !decision.Renewed:
			a.judgeDenial(part, decision, a.renewals[i+1:])
		case round.evidence != nil && wcm.LeaseID(round.evidence.Nonce) == a.lease.first.LeaseID:
			part.Fail("nonce", "a lease and a renewal were both granted on one challenge, so one of them rests on an old one")
		default:
			var applied bool
			if recorded, applied = judgeGrant(part, decision, recorded); applied {
				unexplained--
			}
		}
		if err := a.judgeRenewalEvidence(part, name, round); err != nil {
			return err
		}
		part.Facts = nil
		a.include(name, round.file, part)
	}
	if unexplained > 0 {
		a.report.Skip(fmt.Sprintf("that the broker granted %d of the lease's renewals: no decision was presented for them", unexplained))
	}
	if len(a.renewals) > 0 {
		a.report.Skip("which lease a decision was meant for: it names none, and is matched by model, guest and time")
	}
	return nil
}

func (a *attempt) judgeSubject(part *verdict.Report, decision *wcm.Renewal) {
	switch {
	case a.lease == nil:
		part.Unknown("lease", "there is no sound lease to hold the decision against")
	case decision.WeightsHash != a.lease.first.WeightsHash:
		part.Unknown("lease", "the decision is about other weights than the lease")
	case a.manifest != nil && decision.ManifestHash != a.manifest.Identity:
		part.Unknown("lease", "the decision is about another manifest")
	case a.manifest == nil && decision.ManifestHash != a.lease.first.ManifestHash:
		part.Unknown("lease", "the decision and the lease have different manifest hashes: present the manifest, which may have both")
	case !decision.IssuedAt.Before(decision.ExpiresAt):
		part.Unknown("time", "the decision expires before it is issued")
	}
}

// judgeGrant gives a grant the first of the recorded renewals in its window, and returns the later ones.
func judgeGrant(part *verdict.Report, decision *wcm.Renewal, recorded []entry.Leaf) (later []entry.Leaf, applied bool) {
	if err := decision.CheckGrant(); err != nil {
		part.Unknown("gates", "the grant contradicts itself: %v", err)
		return recorded, false
	}
	// The grace allows for two clocks.
	i := sort.Search(len(recorded), func(i int) bool { return !recorded[i].OccurredAt.Before(decision.IssuedAt.Add(-wcm.Grace)) })
	if i == len(recorded) || recorded[i].OccurredAt.After(decision.ExpiresAt.Add(wcm.Grace)) {
		part.Unknown("time", "the lease records no renewal for the grant of %s: it was not applied, or is another lease's", signerTime(decision.IssuedAt))
		return recorded, false
	}
	part.Claim = fmt.Sprintf("granted at %s, and applied at record %d", signerTime(decision.IssuedAt), recorded[i].Position.Sequence)
	return recorded[i+1:], true
}

func (a *attempt) judgeDenial(part *verdict.Report, decision *wcm.Renewal, later []*renewalRound) {
	issued, lease := decision.IssuedAt, a.lease
	grantedLater := slices.ContainsFunc(later, func(r *renewalRound) bool {
		return r.decision.Renewed && r.decision.IssuedAt.After(issued) && r.decision.Key == decision.Key &&
			r.decision.WeightsHash == decision.WeightsHash && r.decision.ManifestHash == decision.ManifestHash
	})
	end := lease.last.OccurredAt
	if lease.boundary == nil {
		end = a.At
	}
	switch {
	case decision.Revokes() && lease.renewed.OccurredAt.After(issued):
		part.Fail("revocation", "record %d (%s) comes after a revocation: at %s %s", lease.renewed.Sequence, lease.renewed.Event, signerTime(issued), denial(decision))
	case decision.Revokes() && grantedLater:
		part.Fail("revocation", "a grant comes after a revocation: at %s %s", signerTime(issued), denial(decision))
	case issued.Before(lease.first.OccurredAt.Add(-wcm.Grace)) || issued.After(end.Add(wcm.Grace)):
		part.Unknown("time", "the denial of %s lies outside the lease's life, and may be another lease's", signerTime(issued))
	case decision.Revokes() && lease.boundary == nil:
		part.Unknown("revocation", "the lease shows no ending, but at %s %s", signerTime(issued), denial(decision))
	}
	part.Claim = fmt.Sprintf("at %s %s", signerTime(issued), denial(decision))
}

// judgeRenewalEvidence ties a decision to this attempt's guest, through the evidence that it signs.
func (a *attempt) judgeRenewalEvidence(part *verdict.Report, name string, round *renewalRound) error {
	if round.evidence == nil {
		part.Unknown("evidence", "the evidence object that the decision answers was not presented, so nothing ties it to this attempt")
		return nil
	}
	if round.sweepErr != nil {
		part.Fail("sweep", "the sweep in its evidence is not authentic: %v", round.sweepErr)
	} else if round.sweep != nil {
		sweepReport := new(verdict.Report)
		a.judgeSweep(sweepReport, name+" sweep", round.sweep, round.evidence.Nonce)
		if a.sweep != nil && round.sweep.Key != a.sweep.Key {
			sweepReport.Unknown("signer", "its sweep has another signer than the release's, so it may be another attempt's")
		}
		part.Include("sweep", sweepReport)
	}
	if !hasHardwareQuote(round.evidence.CPU) && a.waived(QuotePart) {
		return nil
	}
	quoteReport, g, err := a.verifyQuote(round.evidence.CPU, round.evidence.Nonce)
	if err != nil {
		return err
	}
	part.Include("attestation", quoteReport)
	if g == nil || a.guest == nil {
		return nil
	}
	// A quote that binds no keys has zeros there.
	binding := [32]byte(g.ReportData[32:])
	if !sameGuest(g, a.guest) || a.attestedRecordKey != nil && binding != [32]byte{} && binding != [32]byte(a.guest.ReportData[32:]) {
		part.Fail("guest", "the decision answers another guest's quote, so it is another attempt's")
	}
	return nil
}
