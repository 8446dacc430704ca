package verify

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// DefaultMaxChallengeAge is the life of a WCM broker's nonce, unless it is configured otherwise.
const DefaultMaxChallengeAge = 5 * time.Minute

// An attempt is a WCM case being checked: one challenge, the quote and sweep
// that answer it, the lease that it began, and that lease's renewals.
type attempt struct {
	*checker
	// nonce is the verifier's, or else the one that the pieces themselves share.
	nonce string

	// What has been found authentic. Any may be missing.
	manifest *wcm.Manifest
	lease    *chain
	sweep    *wcm.Sweep
	guest    *snp.Attestation
	renewals []*renewalRound

	// The keys that the hardware vouches for, if it does.
	attestedRecordKey, attestedSweepKey Keys
	streams                             []Stream
}

func (a *attempt) check() error {
	a.readManifest()
	a.readRenewals()
	leaseOptions := LeaseOptions{Prefix: a.Prefix, Weights: a.trust.WCM.Weights, Manifest: a.trust.WCM.Manifest, Floors: a.trust.WCM.Floors}
	leaseReport, leaseFile, err := a.readLease(&leaseOptions)
	if err != nil {
		return err
	}
	sweeps := a.readSweeps()
	a.chooseNonce()

	if err := a.checkQuotes(); err != nil {
		return err
	}
	a.checkSweeps(sweeps)
	if a.lease != nil {
		a.checkLease(leaseReport, leaseOptions)
	}
	if leaseReport == nil {
		a.lacks(LeasePart, "lease")
	} else {
		a.include("lease", leaseFile, leaseReport)
	}
	if err := a.checkRenewals(); err != nil {
		return err
	}
	if a.Log == nil || len(a.streams) > 0 {
		a.Log.Check(a.ctx, a.report, a.At, a.streams...)
		a.checkChallengeAge()
	}
	a.conclude()
	return nil
}

// lacks reports a missing part.
func (a *attempt) lacks(part Part, name string) {
	switch {
	case a.waived(part):
		a.report.Caveat("the " + string(part) + " is waived")
		a.report.Skip("the " + string(part) + ": none was presented, and the trust file waives it")
	case a.hasReceipt:
		a.report.Unknown(name, "no %s was presented: what the receipt says of one is unsigned", part)
	default:
		a.report.Unknown(name, "no %s was presented (wcm.waive in the trust file can waive it)", part)
	}
}

func (a *attempt) waived(part Part) bool { return slices.Contains(a.trust.WCM.Waive, part) }

func (a *attempt) readManifest() {
	for _, m := range a.manifests {
		if a.manifest = cmp.Or(a.manifest, m.value); m.value.Identity != a.manifest.Identity {
			a.report.Fail("manifest", "%s and %s are different manifests", a.manifests[0].file, m.file)
		}
	}
}

// readLease follows each copy of the lease, and keeps the longest. The report is nil if there is none.
func (a *attempt) readLease(options *LeaseOptions) (report *verdict.Report, file string, err error) {
	if a.manifest != nil {
		options.Cadence = a.manifest.Cadence
	}
	for _, records := range a.runs {
		part := new(verdict.Report)
		lease, err := options.follow(a.ctx, part, records.all, true)
		if lease == nil {
			a.lease = nil
			return part, records.file, err
		}
		if a.lease != nil {
			if why := conflict(a.lease, lease); why != "" {
				a.report.Fail("one attempt", "%s and %s %s", file, records.file, why)
			}
		}
		if a.lease == nil || lease.length > a.lease.length {
			a.lease, report, file = lease, part, records.file
		}
	}
	return report, file, nil
}

// conflict says why two chains are not copies of one lease, if they are not.
func conflict(one, other *chain) string {
	if one.first.LeaseID != other.first.LeaseID {
		return "are two leases, but a challenge begins only one"
	}
	for i := range min(one.length, other.length) {
		switch {
		case one.leaves[i].Object == other.leaves[i].Object:
		case i == 0:
			return "begin differently under one id: a new lease was started on an old challenge"
		default:
			return fmt.Sprintf("differ at record %d: the lease was forked", i)
		}
	}
	return ""
}

// readSweeps returns the authentic sweeps, each once, less those that belong to renewals.
func (a *attempt) readSweeps() (sweeps []piece[*wcm.Sweep]) {
	seen := map[[sha256.Size]byte]bool{}
	for _, round := range a.renewals {
		if round.sweep != nil {
			seen[round.sweep.Hash] = true
		}
	}
	for _, presented := range a.sweeps {
		if sweep, err := authenticSweep(presented.value); err != nil {
			a.report.Fail("sweep", "not an authentic sweep: %v (%s)", err, presented.file)
		} else if !seen[sweep.Hash] {
			seen[sweep.Hash], sweeps = true, append(sweeps, piece[*wcm.Sweep]{presented.file, sweep})
		}
	}
	return sweeps
}

// chooseNonce falls back on a nonce that the evidence states, the lease's if it can.
// Every piece is then held to that one, so a wrong choice cannot make a PASS.
func (a *attempt) chooseNonce() {
	var stated []string
	for _, quote := range a.quotes {
		stated = append(stated, quote.value.Get("nonce_echo").Text)
	}
	for _, sweep := range a.sweeps {
		stated = append(stated, sweep.value.Get("challenge_nonce").Text)
	}
	if a.nonce = a.Nonce; a.nonce == "" && len(stated) > 0 {
		ofLease := slices.IndexFunc(stated, func(nonce string) bool { return a.lease != nil && wcm.LeaseID(nonce) == a.lease.first.LeaseID })
		a.nonce = stated[max(ofLease, 0)]
	}
}

// sameGuest reports whether two reports can come from one running guest.
func sameGuest(a, b *snp.Attestation) bool {
	return a.ChipID == b.ChipID && a.ReportID == b.ReportID && a.Measurement == b.Measurement && a.HostData == b.HostData &&
		(a.ServingImage == b.ServingImage || a.ServingImage == "" || b.ServingImage == "")
}

// verifyQuote checks a WCM quote against a nonce. The guest is nil unless it passes.
func (a *attempt) verifyQuote(quote canon.Value, nonce string) (*verdict.Report, *snp.Attestation, error) {
	data, err := canon.TRACE.Append(nil, quote)
	if err != nil {
		return nil, nil, err
	}
	return a.verifyReport(data, nonce)
}

func (a *attempt) verifyReport(data []byte, nonce string) (*verdict.Report, *snp.Attestation, error) {
	report := new(verdict.Report)
	challenge, err := hex.DecodeString(nonce)
	if err != nil || len(challenge) == 0 {
		report.Unknown("nonce", "there is no nonce in hex to hold the report to (--nonce)")
		return report, nil, nil //nolint:nilerr // The nonce may be the evidence's own.
	}
	want := snp.Expected{Nonce: challenge}
	if kind := snp.Recognise(data); kind == snp.KindReport || kind == snp.KindExtended {
		// With no envelope, WCM's binding is the nonce's hash, then whatever the guest chose.
		report, bare, err := a.verifySNP(data, snp.Expected{})
		if bare == nil {
			return report, nil, err
		}
		hashed := sha256.Sum256(challenge)
		if want.Nonce = slices.Concat(hashed[:], bare.ReportData[sha256.Size:]); [sha256.Size]byte(bare.ReportData[:]) != hashed {
			report.Unknown("nonce", "the bare report does not hold the nonce's hash: if it binds a transport key, present WCM's whole quote")
			return report, nil, nil
		}
	}
	report, attestation, err := a.verifySNP(data, want)
	if err != nil || report.Verdict() != verdict.Pass {
		return report, nil, err
	}
	if attestation.Nonce == nil {
		report.Unknown("nonce", "nothing in the report ties it to the challenge")
		return report, nil, nil
	}
	return report, attestation, nil
}

func hasHardwareQuote(quote canon.Value) bool { return quote.Get("quote_b64").Kind > canon.Null }

func (a *attempt) checkQuotes() error {
	presented := 0
	take := func(file string, report *verdict.Report, g *snp.Attestation) {
		if presented++; g != nil && a.guest != nil && !sameGuest(g, a.guest) {
			report.Fail("guest", "two guests answered the one challenge")
		} else if a.guest == nil {
			a.guest = g
		} else if g != nil {
			return
		}
		a.include("attestation", file, report)
	}
	for _, quote := range a.quotes {
		if echo := quote.value.Get("nonce_echo").Text; !strings.EqualFold(echo, a.nonce) {
			presented++
			a.report.Fail("attestation", "the quote answers another challenge, and no renewal decision names it (%s)", quote.file)
		} else if hasHardwareQuote(quote.value) || !a.waived(QuotePart) {
			report, g, err := a.verifyQuote(quote.value, a.nonce)
			if err != nil {
				return err
			}
			take(quote.file, report, g)
		}
	}
	for _, file := range a.reports {
		report, g, err := a.verifyReport(file.Data, a.nonce)
		if err != nil {
			return err
		}
		take(file.Name, report, g)
	}
	if presented == 0 {
		a.lacks(QuotePart, "attestation")
	}
	return nil
}

// attestKeys finds the keys that the quote's REPORT_DATA binds. They count only
// if the policy pins the measurement: any guest can bind any key.
func (a *attempt) attestKeys() {
	if a.guest == nil || a.guest.Azure {
		return
	}
	// One key may be absent from the case, and the zero key stands for none.
	recordKeys, sweepKeys := append(Keys{{}}, a.trust.LeaseKeys...), append(Keys{{}}, a.trust.SweepKeys...)
	if a.lease != nil {
		recordKeys = Keys{{}, a.lease.first.Key}
	}
	if a.sweep != nil {
		sweepKeys = Keys{{}, a.sweep.Key}
	}
	for _, recordKey := range recordKeys {
		for _, sweepKey := range sweepKeys {
			switch {
			case wcm.KeyBinding(recordKey, sweepKey) != [sha256.Size]byte(a.guest.ReportData[sha256.Size:]):
			case a.guest.MeasurementPinned:
				a.attestedRecordKey, a.attestedSweepKey = Keys{recordKey}, Keys{sweepKey}
			default:
				a.report.Note("key binding", "the quote binds the keys, but that counts only if the SNP policy lists the measurement")
			}
		}
	}
}

// judgeKey reports whether a key is attested or pinned, and adds that to the part's claim.
func judgeKey(part *verdict.Report, key Key, attested, pinned Keys, setting string) {
	how := "attested"
	if !slices.Contains(attested, key) {
		how = "pinned"
		judgeSigner(part, key, pinned, setting, verdict.Fail)
		part.Skip("that a pinned key is held inside the attested guest: only the nonce ties it to the quote")
	}
	part.Claim += " (" + how + " key)"
	part.Note("key", "%s", key)
}

func (a *attempt) checkSweeps(sweeps []piece[*wcm.Sweep]) {
	for _, sweep := range sweeps {
		if sweep.value.Nonce != a.nonce {
			continue
		}
		if a.sweep = cmp.Or(a.sweep, sweep.value); a.sweep != sweep.value {
			a.report.Fail("one attempt", "%s is a second sweep for the challenge, which gets one attempt", sweep.file)
		}
	}
	a.attestKeys()
	for _, sweep := range sweeps {
		part := new(verdict.Report)
		a.judgeSweep(part, "sweep", sweep.value, a.nonce)
		a.include("sweep", sweep.file, part)
	}
	if len(sweeps) == 0 {
		a.lacks(SweepPart, "sweep")
	}
}

func (a *attempt) judgeSweep(part *verdict.Report, name string, sweep *wcm.Sweep, nonce string) {
	(&SweepOptions{Nonce: nonce, Range: a.trust.WCM.SweepRange}).judge(part, sweep)
	judgeKey(part, sweep.Key, a.attestedSweepKey, a.trust.SweepKeys, "sweep_keys")
	a.streams = append(a.streams, sweepStream(name, sweep, slices.Concat(a.trust.SweepKeys, a.attestedSweepKey)))
}

func (a *attempt) checkLease(part *verdict.Report, options LeaseOptions) {
	first := a.lease.first
	if a.manifest != nil {
		isIts := slices.ContainsFunc(a.manifests, func(m piece[*wcm.Manifest]) bool { return m.value.WholeHash == first.ManifestHash })
		if first.WeightsHash != a.manifest.WeightsHash || !isIts && first.ManifestHash != a.manifest.Identity {
			part.Fail("manifest", "the lease is not under the manifest that was presented")
		} else if sameHex(a.manifest.Identity, options.Manifest) || sameHex(a.manifest.WholeHash, options.Manifest) {
			options.Manifest = first.ManifestHash
		}
		a.lease.timeFloor = min(a.manifest.TimeFloor, cmp.Or(a.lease.timeFloor, a.manifest.TimeFloor))
		part.Skip("the manifest's own signatures, and its release policy")
	}
	image := first.Detail.Get("serving_image").Text
	if a.guest != nil && a.guest.ServingImage != "" && entry.DigestOf(image).Form == entry.SHA256 && image != a.guest.ServingImage {
		part.Fail("serving image", "the lease names the serving image %s, but the quote proves %s", image, a.guest.ServingImage)
	}
	options.Nonce, options.Keys = a.nonce, slices.Concat(a.trust.LeaseKeys, a.attestedRecordKey)
	options.judge(part, a.lease)
	a.lease.judgeEnding(part, a.Prefix)
	judgeKey(part, first.Key, a.attestedRecordKey, a.trust.LeaseKeys, "lease_keys")
	a.streams = append(a.streams, options.stream(a.lease))
}

// checkChallengeAge uses the log's clock, since neither quote nor sweep has a time:
// a challenge is at least as old as the entry of the sweep that answered it.
func (a *attempt) checkChallengeAge() {
	limit := a.trust.WCM.MaxChallengeAge.Or(DefaultMaxChallengeAge)
	if a.Log == nil || a.lease == nil || a.sweep == nil || limit == 0 {
		return
	}
	loggedAt := func(leaf entry.Leaf) (at time.Time) {
		for _, examined := range a.Log.Examined {
			if i := slices.IndexFunc(examined.Entries, func(e entry.Logged) bool { return e.Agrees(&leaf) }); i >= 0 {
				at = examined.Entries[i].LoggedAt
			}
		}
		return at
	}
	swept, began := loggedAt(entry.FromSweep(a.sweep)), a.lease.first.OccurredAt
	if logged := loggedAt(a.lease.leaves[0]); !logged.IsZero() && logged.Before(began) {
		began = logged // The signer's clock is ahead.
	}
	if !swept.IsZero() && began.Sub(swept) > limit {
		a.report.Fail("one attempt", "a new lease was started on an old challenge: it began %s after the log received the sweep, and the limit is %s (max_challenge_age)",
			began.Sub(swept).Round(time.Second), limit)
	}
}

func (a *attempt) conclude() {
	var story []string
	if a.guest != nil {
		story = append(story, "ran on SEV-SNP hardware")
		a.report.Skip("the identity of the build: a measurement is only a number, unless you have reproduced it")
	}
	if a.sweep != nil {
		story = append(story, "swept its memory")
	}
	switch {
	case a.lease == nil:
	case a.lease.last.Event == wcm.ProcessTerminated:
		story = append(story, "held the lease and wiped the key")
	default:
		story = append(story, "has kept to its lease so far")
	}
	if len(story) == 0 && a.report.Verdict() == verdict.Pass {
		a.report.Unknown("evidence", "there is no quote, sweep or lease")
	}
	if len(story) > 1 && a.report.Verdict() == verdict.Pass {
		a.report.Pass("one attempt", "every part belongs to one challenge")
	}
	claim := "the runtime " + strings.Join(story, ", ")
	if a.Log != nil && len(a.streams) > 0 {
		claim += ", and the log proves that this is the whole story"
	}
	a.claim(claim)
	if a.Nonce == "" {
		a.report.Caveat("no nonce was given, so the attempt may be an old one")
	}
}
