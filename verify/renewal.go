package verify

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/spent"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// RenewalOptions say which lease and which attempt a decision must be about.
type RenewalOptions struct {
	// Keys are the trusted broker keys.
	Keys Keys
	// Weights and Manifest are the lease's digests, and Evidence is the evidence
	// object that the runtime submitted. All three are required.
	Weights, Manifest string
	Evidence          io.Reader
	// At is when the decision is to be applied; zero means now.
	At time.Time
	// Cadence, if given, lets a grant's new deadline be reported.
	Cadence time.Duration
	// Spent names a ledger file, with which a grant passes only once.
	Spent string
}

// Renewal says whether a broker's decision renews a lease. PASS is granted, and
// FAIL is denied. Whatever is forged, stale, replayed or about something else
// is inconclusive, and so UNKNOWN: it must neither renew nor revoke.
func Renewal(r io.Reader, options RenewalOptions) (*verdict.Report, error) {
	if options.Weights == "" || options.Manifest == "" || options.Evidence == nil {
		return nil, errors.New("a renewal is checked against weights, a manifest and evidence, and one is missing")
	}
	options.At = timeOrNow(options.At)
	evidence, err := parseOnly(options.Evidence, wcm.ParseEvidence)
	if err != nil {
		return nil, fmt.Errorf("the evidence object: %w", err)
	}
	report := new(verdict.Report)
	decision, err := parseOnly(r, authenticRenewal)
	if isUnreadable(err) {
		return nil, err
	} else if err != nil {
		report.Unknown("decision", "not an authentic decision: %v", err)
	} else if err := options.judge(report, decision, evidence); err != nil {
		return nil, err
	}
	outcomes := map[verdict.Verdict]string{verdict.Pass: "granted", verdict.Fail: "denied", verdict.Unknown: "inconclusive"}
	report.Note("outcome", "%s", outcomes[report.Verdict()])
	return report, nil
}

func parseOnly[T any](r io.Reader, parse func(canon.Value) (*T, error)) (*T, error) {
	value, err := onlyItem(r)
	if err != nil {
		return nil, err
	}
	return parse(value)
}

func authenticRenewal(v canon.Value) (*wcm.Renewal, error) {
	if _, err := unwrap(v, wcm.RenewalShape); err != nil {
		return nil, err
	}
	decision, err := wcm.ParseRenewal(v)
	if err != nil {
		return nil, err
	}
	return decision, decision.Verify()
}

func (o *RenewalOptions) judge(report *verdict.Report, decision *wcm.Renewal, evidence *wcm.Evidence) error {
	judgeSigner(report, decision.Key, o.Keys, "broker_keys", verdict.Unknown)
	switch {
	case !sameHex(decision.WeightsHash, o.Weights):
		report.Unknown("lease", "the decision is about other weights: %.80q", decision.WeightsHash)
	case !sameHex(decision.ManifestHash, o.Manifest):
		report.Unknown("lease", "the decision is about another manifest: %.80q", decision.ManifestHash)
	default:
		report.Pass("lease", "the weights and manifest are this lease's")
	}
	if answers(decision, evidence) {
		report.Pass("evidence", "the decision answers this evidence and its nonce")
	} else {
		report.Unknown("evidence", "the decision answers other evidence, or another nonce")
	}
	window := fmt.Sprintf("from %s to %s", signerTime(decision.IssuedAt), signerTime(decision.ExpiresAt))
	if holdsAt(decision, o.At) {
		report.Pass("time", "the decision holds %s", window)
	} else {
		report.Unknown("time", "the decision holds %s, not at %s", window, signerTime(o.At))
	}
	report.Note("renewal id", "%s", decision.ID())
	// Only a decision that is authentic, current and about this lease may deny it, or be spent.
	if report.Verdict() != verdict.Pass {
		return nil
	}
	if !decision.Renewed {
		report.Fail("gates", "%s", denial(decision))
		return nil
	}
	if err := decision.CheckGrant(); err != nil {
		report.Unknown("gates", "the grant contradicts itself: %v", err)
		return nil
	}
	return o.grant(report, decision)
}

func (o *RenewalOptions) grant(report *verdict.Report, decision *wcm.Renewal) error {
	report.Claim = "the broker renewed the lease"
	report.Pass("gates", "all %d passed", len(decision.Gates))
	if o.Spent == "" {
		report.Skip("whether the grant was applied before: that needs --spent")
	} else if first, err := spent.Spend(o.Spent, "renewal", decision.ID()); err != nil {
		return err
	} else if !first {
		report.Unknown("replay", "the grant has been applied before")
		return nil
	} else {
		report.Pass("replay", "the grant was unspent, and is now spent")
	}
	if o.Cadence > 0 {
		report.Note("new deadline", "%s", signerTime(decision.NewDeadline(o.At, o.Cadence)))
	}
	for _, gate := range decision.Gates {
		if gate.Detail != "" {
			report.Note(fmt.Sprintf("gate %.32s", gate.Name), "%.200s", gate.Detail)
		}
	}
	report.Skip("what the broker checked: a gate that passed may have been waived, as its detail then says")
	report.Skip("that the lease had not already lapsed when the grant arrived")
	return nil
}

func answers(decision *wcm.Renewal, evidence *wcm.Evidence) bool {
	return decision.EvidenceHash == evidence.Hash && decision.NonceHash == wcm.NonceHash(evidence.Nonce)
}

func holdsAt(decision *wcm.Renewal, at time.Time) bool {
	return decision.IssuedAt.Before(decision.ExpiresAt) && !at.Before(decision.IssuedAt) && !at.After(decision.ExpiresAt)
}

// denial names a refusal's failed gates, and says whether it is a revocation.
func denial(decision *wcm.Renewal) string {
	var failed []string
	for _, gate := range decision.Gates {
		if !gate.Passed {
			failed = append(failed, strings.TrimSuffix(fmt.Sprintf("%.64s: %.200s", gate.Name, gate.Detail), ": "))
		}
	}
	class := "not revocation-class"
	if decision.Revokes() {
		class = "revocation-class"
	}
	return fmt.Sprintf("the broker denied the renewal (%s); failed gates: [%s]", class, strings.Join(failed, "; "))
}
