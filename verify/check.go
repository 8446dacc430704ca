package verify

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verdict"
)

// CheckOptions are what the verifier knows about a case, beyond its trust file.
type CheckOptions struct {
	// Nonce is the challenge of the key release. Without it the pieces must still
	// share one, but may all be old.
	Nonce string
	// Prefix says that the lease and any device history are still going on.
	Prefix bool
	// Log is held against the lease, the sweeps and the devices. If the case has
	// histories, they take the place of its client, and only its policy and limits count.
	Log *Log
	// At is the time as of which the case is judged. Zero means the time that
	// the case's histories prove, or else now.
	At time.Time
}

// Check gives one verdict over all the evidence in a case. It recognises each
// piece, verifies it, demands that quote, sweep, renewals and lease belong to one
// attempt, and holds them against the log.
//
// It also returns what the verdict rests on, for [Case.SaveBundle]: the files
// that are evidence, the certificates that were used and the log's histories.
func Check(ctx context.Context, trust *Trust, c *Case, options CheckOptions) (*verdict.Report, *Case, error) {
	options.Nonce = lowerHex(options.Nonce)
	k := &checker{CheckOptions: options, ctx: ctx, trust: trust, report: new(verdict.Report)}
	var earlier int // Histories that the log gave to other checks.
	if log := k.Log; log != nil && len(c.Histories) > 0 {
		online, saved := log.Client, log.Histories
		defer func() { log.Client, log.Histories = online, saved }()
	} else if log != nil && log.Client != nil {
		earlier = len(log.Histories)
	}
	k.useHistories(c)
	var err error
	if k.hardware, err = trust.SNPVerifier(); err != nil {
		return nil, nil, err
	}
	if k.pieces, err = sortCase(k.report, c.Files); err != nil {
		return nil, nil, err
	}
	// Once the trust file speaks of WCM, leaving out all but the report does not make a lesser case.
	checkRuntime := k.checkReports
	if k.hasWCM() || len(k.reports) > 0 && trust.speaksOfWCM() {
		checkRuntime = (&attempt{checker: k}).check
	}
	if err := checkRuntime(); err != nil {
		return nil, nil, err
	}
	if err := k.checkDevices(); err != nil {
		return nil, nil, err
	}
	if len(k.report.Checks) == 0 {
		k.report.Unknown("evidence", "no evidence was found among %d files", len(c.Files))
	}
	if others := k.others; len(others) > 0 {
		k.report.Skip(fmt.Sprintf("files that hold no evidence: %.400s", strings.Join(others, ", ")))
	}
	k.report.Claim = strings.Join(k.claims, "; ")
	basis := &Case{Files: k.evidenceFiles, Histories: c.Histories}
	if k.Log != nil {
		basis.Histories = k.Log.Histories[earlier:]
	}
	return k.report, basis, nil
}

// A checker is one run of Check.
type checker struct {
	CheckOptions
	*pieces
	ctx      context.Context
	trust    *Trust
	hardware *snp.Verifier
	report   *verdict.Report
	claims   []string
}

// useHistories goes offline if the case brings histories, and settles the time.
func (k *checker) useHistories(c *Case) {
	switch {
	case len(c.Histories) == 0:
	case k.Log == nil:
		k.report.Unknown(checkHistory, "the bundle has the log's histories, but no policy to read them under: give --log-policy, or log.policy in the trust file")
	default:
		k.Log.Client, k.Log.Histories = nil, c.Histories
		if k.At.IsZero() {
			if k.At = c.provedTime(k.Log.Policy); !k.At.IsZero() {
				k.report.Caveat("as of " + signerTime(k.At.Truncate(time.Second)) + ", the bundle's time")
			}
		}
	}
	k.At = timeOrNow(k.At)
}

// verifySNP checks one report with the case's certificates, and keeps its chain for a bundle.
func (k *checker) verifySNP(data []byte, want snp.Expected) (*verdict.Report, *snp.Attestation, error) {
	want.At = k.At
	report, attestation, err := k.hardware.Verify(snp.Evidence{Data: data, Endorsements: k.endorsements}, want)
	if attestation != nil {
		chain := File{Name: "snp-chain.der", Data: slices.Concat(attestation.Chain[:]...)}
		if !slices.ContainsFunc(k.evidenceFiles, func(f File) bool { return slices.Equal(f.Data, chain.Data) }) {
			k.evidenceFiles = append(k.evidenceFiles, chain)
		}
	}
	return report, attestation, err
}

// checkReports verifies SNP evidence that is no part of a WCM attempt.
func (k *checker) checkReports() error {
	var want snp.Expected
	if k.Nonce != "" && len(k.reports) > 0 {
		var err error
		if want.Nonce, err = hex.DecodeString(k.Nonce); err != nil {
			return fmt.Errorf("the nonce %.140q is not bytes in hex", k.Nonce)
		}
	}
	for _, file := range k.reports {
		report, _, err := k.verifySNP(file.Data, want)
		if err != nil {
			return err
		}
		k.include("attestation", file.Name, report)
		k.claim(report.Claim)
	}
	if len(k.reports) > 0 || k.trust.speaksOfWCM() {
		k.report.Caveat("no lease or sweep was presented")
	}
	return nil
}

func (k *checker) checkDevices() error {
	options := VSTDOptions{Prefix: k.Prefix, Log: k.Log, At: k.At}
	// Beside a runtime's evidence, the nonce is that runtime's.
	if alone := !k.hasWCM() && len(k.reports) == 0; alone && k.Nonce != "" {
		options.Nonces = []string{k.Nonce}
	} else if !alone && len(k.devices) > 0 {
		k.report.Skip("that the VSTD-3 devices belong with the other evidence: nothing signed ties them")
	}
	for _, file := range k.devices {
		report, err := VSTD(k.ctx, k.trust, file.Data, options)
		if err != nil {
			return err
		}
		k.include("vstd", file.Name, report)
		k.claim(report.Claim)
	}
	return nil
}

func (k *checker) claim(claim string) {
	if !slices.Contains(k.claims, claim) {
		k.claims = append(k.claims, claim)
	}
}

// include gives a part its line, which names the file unless the part passed.
func (k *checker) include(name, file string, part *verdict.Report) {
	k.report.Include(name, part)
	if line := &k.report.Checks[len(k.report.Checks)-1]; line.Verdict != verdict.Pass {
		line.Detail += " (" + file + ")"
	}
}
