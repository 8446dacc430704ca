package verify

import (
	"context"
	"io"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/spent"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// SweepOptions say what a memory sweep is held against. With no keys or no
// nonce, the best verdict is UNKNOWN.
type SweepOptions struct {
	// Keys are the trusted sweep keys.
	Keys Keys
	// Nonce is the challenge that the verifier issued.
	Nonce string
	// Range, unless zero, is memory that the sweep must cover.
	Range wcm.Range
	// Spent names a ledger file, which needs Nonce. The nonce is spent there
	// before the sweep is judged, so that a failed attempt cannot be made again.
	Spent string
	// Log, if given, must prove as of At that no other attempt is hidden; zero means now.
	Log *Log
	At  time.Time
}

// Sweep verifies a WCM memory sweep transcript, alone or in an evidence object.
func Sweep(ctx context.Context, r io.Reader, options SweepOptions) (*verdict.Report, error) {
	value, err := onlyItem(r)
	if isUnreadable(err) {
		return nil, err
	}
	report := new(verdict.Report)
	if err := options.spend(report); err != nil {
		return nil, err
	}
	var sweep *wcm.Sweep
	if err == nil {
		sweep, err = authenticSweep(value)
	}
	if err != nil {
		report.Fail("transcript", "not an authentic sweep: %v", err)
		return report, nil
	}
	judgeSigner(report, sweep.Key, options.Keys, "sweep_keys", verdict.Fail)
	options.judge(report, sweep)
	options.Log.Check(ctx, report, timeOrNow(options.At), sweepStream("sweep", sweep, options.Keys))
	return report, nil
}

func sweepStream(name string, sweep *wcm.Sweep, trusted Keys) Stream {
	leaf := entry.FromSweep(sweep)
	return Stream{Name: name, ID: leaf.Stream, Leaves: []entry.Leaf{leaf}, Trusted: trusted}
}

func (o *SweepOptions) spend(report *verdict.Report) error {
	if o.Spent == "" || o.Nonce == "" {
		report.Skip("whether the nonce was presented before: that needs --spent and --nonce")
		return nil
	}
	first, err := spent.Spend(o.Spent, "sweep nonce", lowerHex(o.Nonce))
	if first {
		report.Pass("replay", "the nonce was unspent, and is now spent")
	} else {
		report.Fail("replay", "the nonce is already spent: a challenge gets one attempt")
	}
	return err
}

func authenticSweep(v canon.Value) (*wcm.Sweep, error) {
	objects, err := unwrap(v, wcm.SweepShape)
	if err != nil {
		return nil, err
	}
	sweep, err := wcm.ParseSweep(objects[0])
	if err != nil {
		return nil, err
	}
	return sweep, sweep.Verify()
}

func (o *SweepOptions) judge(report *verdict.Report, sweep *wcm.Sweep) {
	report.Claim = "the signer swept the declared range for this challenge, and found no aliasing"
	switch {
	case o.Nonce == "":
		report.Unknown("nonce", "no nonce was given (--nonce), so the sweep may be an old one")
	case sweep.Nonce == o.Nonce || sweep.Nonce == lowerHex(o.Nonce):
		report.Pass("nonce", "the sweep answers the challenge")
	default:
		report.Fail("nonce", "the sweep answers another challenge")
	}
	if sweep.Aliased {
		report.Fail("aliasing", "the sweep detected memory aliasing")
	} else {
		report.Pass("aliasing", "none detected")
	}
	if err := sweep.CheckCoverage(); err != nil {
		report.Fail("coverage", "the sweep is incomplete: %v", err)
	} else {
		report.Pass("coverage", "all %d pages of %d bytes were written and read", sweep.PagesRead, sweep.PageSize)
	}
	switch {
	case o.Range == wcm.Range{}:
		report.Skip("that the swept range is the memory that matters: no range was required")
	case sweep.Range.Contains(o.Range):
		report.Pass("range", "it contains the required %s", o.Range)
	default:
		report.Fail("range", "the swept range %s does not contain the required %s", sweep.Range, o.Range)
	}
	report.Note("range", "%s", sweep.Range)
	report.Skip("that memory was really touched: the readback hash depends on the signer's secret")
}
