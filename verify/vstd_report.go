package verify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
)

// A vstdReport puts what package vstd found into words.
type vstdReport struct {
	*verdict.Report
	options  VSTDOptions
	verifier *vstd.Verifier
	evidence *vstd.Evidence
	result   *vstd.Result
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func describe(problem vstd.Problem) string {
	if problem.More > 0 {
		return fmt.Sprintf("%s (and %d more like it)", problem.Detail, problem.More)
	}
	return problem.Detail
}

func (v vstdReport) addRules() error {
	var claim *vstd.Recomputed
	if v.options.Claim != "" {
		i := slices.IndexFunc(v.result.Claims, func(c vstd.Recomputed) bool { return c.ID == v.options.Claim })
		if i < 0 {
			return fmt.Errorf("the receipt has no claim with the id %.100q; verify it without one to list them", v.options.Claim)
		}
		claim = &v.result.Claims[i]
	}
	for _, problem := range v.result.Problems {
		if claim != nil && !problem.BearsOn(claim) {
			v.Note("elsewhere in the receipt", "%s", describe(problem))
		} else {
			v.Add(problem.Verdict, string(problem.Rule), "%s", describe(problem))
		}
	}
	v.addPasses()
	if claim != nil {
		v.Claim = fmt.Sprintf("the receipt proves %s for %.100q", claim.Kind, claim.SubjectID)
		v.Add(claim.Verdict, "claim", "%s for %.100q: %s", claim.Kind, claim.SubjectID, claim.Reason)
		if claim.Limit != "" {
			v.Caveat(claim.Limit)
		}
	}
	if v.options.Totals {
		v.addTotals()
	}
	return nil
}

// passUnless records a PASS for a group of rules, unless one whose number starts with a given prefix was broken.
func (v vstdReport) passUnless(prefixes []string, name, format string, args ...any) {
	for _, problem := range v.result.Problems {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(string(problem.Rule), prefix) }) {
			return
		}
	}
	v.Pass(name, format, args...)
}

func (v vstdReport) addPasses() {
	var events, epochs, anchors int
	for _, record := range v.evidence.Records {
		events, epochs, anchors = events+len(record.Events), epochs+len(record.Resets), anchors+len(record.Anchors)
	}
	if len(v.evidence.Records) > 0 {
		v.passUnless([]string{"C", "S3"}, "continuity", "%s in %s of %s, with %s: all linked and signed",
			counted(events, "event"), counted(epochs, "epoch"), counted(len(v.evidence.Records), "device"), counted(anchors, "anchor"))
	}
	switch v.evidence.Kind {
	case vstd.RecordFile:
		v.Claim = fmt.Sprintf("the history of %.100q is authentic and unbroken", v.evidence.Records[0].Device)
		if timeline := v.result.Records[0].Timeline; len(timeline) > 0 {
			v.Claim += fmt.Sprint(" up to ", timeline[len(timeline)-1].Position)
		}
	case vstd.AnchorFile:
		v.Claim = "the anchors are authentic and none conflict"
		v.passUnless([]string{"S1", "S3"}, "anchors", "%s of %s", counted(len(v.evidence.Anchors), "anchor"), counted(len(v.evidence.Devices()), "device"))
	case vstd.ReceiptFile:
		receipt := v.evidence.Receipt
		proved := 0
		for _, claim := range v.result.Claims {
			if claim.Verdict == verdict.Pass {
				proved++
			}
		}
		v.Claim = fmt.Sprintf("receipt %.100q is consistent, and proves %d of its %s", receipt.ID, proved, counted(len(receipt.Claims), "claim"))
		v.passUnless([]string{"R", "S3", "S4", "S5", "S6", "S7", "S8", "S9"}, "receipt", "%s and %s agree with the rest; nothing is overclaimed",
			counted(len(receipt.Attestations), "attestation"), counted(len(receipt.Executions), "execution"))
	}
	if known := v.providerAnchors(); known > 0 {
		v.passUnless([]string{"S1", "S3"}, "provider's anchors", "the evidence agrees with the %s of its devices", counted(known, "anchor"))
	} else if v.options.Anchors != nil {
		v.Skip("deletion against the provider's anchors: they hold nothing for these devices")
	}
	if v.verifier.Prior != nil {
		v.passUnless([]string{"S2"}, "prior copy", "the evidence extends the %s accepted earlier", v.verifier.Prior.Kind)
	}
	if len(v.verifier.Nonces) > 0 {
		v.passUnless([]string{string(vstd.OwnNonce)}, "nonce", "verified attestations answer your %s", counted(len(v.verifier.Nonces), "nonce"))
	}
}

// providerAnchors counts the given anchors that are about the evidence's devices.
func (v vstdReport) providerAnchors() (n int) {
	byDevice := map[string]int{}
	for i := range v.verifier.Anchors {
		byDevice[v.verifier.Anchors[i].Device]++
	}
	for _, device := range v.evidence.Devices() {
		n += byDevice[device]
	}
	return n
}

func (v vstdReport) addTotals() {
	totals, problems := v.evidence.Receipt.Totals()
	for _, problem := range problems {
		v.Add(problem.Verdict, string(problem.Rule), "%s", describe(problem))
	}
	if len(problems) == 0 {
		v.Pass(string(vstd.Aggregation), "%s, none of which mixes physical and logical scopes", counted(len(totals), "total"))
	}
	for _, total := range totals {
		if !total.Exact {
			total.Unit += " (not exact)"
		}
		v.Note("total "+total.Device+" "+total.Name, "%s %s", total.Value, total.Unit)
	}
}

// addClaims lists every claim, since a consistent receipt may prove nothing.
func (v vstdReport) addClaims() {
	if v.options.Claim != "" || v.options.Totals || len(v.result.Claims) == 0 {
		return
	}
	if v.Verdict() == verdict.Fail {
		v.Note("claims", "the receipt fails, so rely on none of these")
	}
	for _, claim := range v.result.Claims {
		text := fmt.Sprintf("%s %s for %.100q", claim.Verdict, claim.Kind, claim.SubjectID)
		if string(claim.Recorded) != claim.Verdict.String() {
			text += fmt.Sprintf(" (recorded as %s)", claim.Recorded)
		}
		if claim.Verdict != verdict.Pass {
			text += ": " + claim.Reason
		} else if claim.Limit != "" {
			text += ", but " + claim.Limit
		}
		v.Note(fmt.Sprintf("%.100s", claim.ID), "%s", text)
	}
}

func (v vstdReport) addLimits() {
	v.Skip("who made the signatures: an HMAC convinces only those who hold its key, and any of them could have made it")
	if v.evidence.Kind != vstd.AnchorFile {
		v.Skip("events after the last anchored root: they can be cut off unseen")
	}
	if v.evidence.Receipt == nil {
		return
	}
	if v.options.Spent == "" && v.verifier.Prior == nil {
		v.Skip("whether this receipt was presented before (no ledger or prior copy)")
	}
	if !v.options.Totals && len(v.evidence.Receipt.Accounting) > 0 {
		v.Skip("double counting in the accounting (totals were not asked for)")
	}

	now, own := v.options.At, setOfNonces(v.verifier.Nonces)
	answered, expired := map[string]bool{}, 0
	for _, answer := range v.result.Answers {
		if own[answer.Nonce] {
			answered[answer.SubjectID] = true
		}
		if answer.Expires.Before(now) {
			expired++
		}
		if slices.ContainsFunc(answer.Firmware, func(f vstd.Firmware) bool { return len(v.verifier.Firmware[f.Component].Digests) == 0 }) {
			v.Skip("whether the measured firmware is one that you accept (no reference digests in the trust file)")
		}
	}
	if len(v.verifier.Firmware) > 0 && len(v.result.Answers) == 0 {
		v.Caveat("the firmware policy had no verified measurement to judge")
	}
	if expired > 0 {
		v.Note("expired", "%s, valid when the receipt was made but not at %s", counted(expired, "attestation"), now.UTC().Format(time.RFC3339))
	}
	if len(own) == 0 {
		v.Skip("freshness: the receipt's time is unsigned, and no nonce of yours was demanded")
	} else if silent := len(v.evidence.Devices()) - len(answered); silent > 0 {
		v.Caveat(counted(silent, "device") + " answered no nonce of yours")
	}
}
