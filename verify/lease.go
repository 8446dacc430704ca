package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// LeaseOptions say what a lease is held against. Each may be left zero, but
// with no keys the best verdict is UNKNOWN.
type LeaseOptions struct {
	// Keys are the trusted record keys.
	Keys Keys
	// Prefix says that the records are a copy of a lease that is still going on.
	Prefix bool
	// Weights and Manifest are the digests that the lease must be for.
	Weights, Manifest string
	// Nonce is the challenge from which the lease id must derive.
	Nonce string
	// Cadence takes the place of the one that the first record states.
	Cadence time.Duration
	// Prior is a copy accepted earlier, which the lease must extend.
	Prior  io.Reader
	Floors Floors
	// Log, if given, must prove that the lease is complete as of At; zero means now.
	Log *Log
	At  time.Time
}

// Lease verifies a WCM lease: a JSON array of runtime records, JSON Lines, one
// record, or a protected-runtime receipt. It uses every core, and without a log
// its memory does not grow with the lease.
func Lease(ctx context.Context, r io.Reader, options LeaseOptions) (*verdict.Report, error) {
	report := new(verdict.Report)
	lease, err := options.follow(ctx, report, wcmItems(r), options.Log != nil)
	if err != nil {
		return nil, err
	}
	if lease == nil {
		return report, nil
	}
	judgeSigner(report, lease.first.Key, options.Keys, "lease_keys", verdict.Fail)
	options.judge(report, lease)
	options.Log.Check(ctx, report, timeOrNow(options.At), options.stream(lease))
	// This comes last so that, if the end was cut off, the log's account of that leads the report.
	lease.judgeEnding(report, options.Prefix)
	if options.Log != nil {
		report.Claim += ", and the log proves that this is all of it"
	}
	return report, nil
}

func timeOrNow(at time.Time) time.Time {
	if at.IsZero() {
		return time.Now()
	}
	return at
}

func (o *LeaseOptions) stream(lease *chain) Stream {
	return Stream{
		Name: "lease", ID: entry.LeaseStream(lease.first.WeightsHash, lease.first.LeaseID),
		Leaves: lease.leaves, Trusted: o.Keys, Prefix: o.Prefix, Cadence: o.Cadence,
	}
}

// follow reads a whole chain. It returns none if a record breaks a rule, which it reports.
func (o *LeaseOptions) follow(ctx context.Context, report *verdict.Report, items iter.Seq2[canon.Raw, error], keepLeaves bool) (*chain, error) {
	prior := newPriorCopy(o.Prior)
	defer prior.stop()
	lease := &chain{cadence: o.Cadence, keepLeaves: keepLeaves}
	for record, err := range authenticRecords(items) {
		if isUnreadable(err) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		} else if err != nil {
			report.Fail("records", "record %d: %v", lease.length, err)
			return nil, nil
		}
		position := lease.length
		broken := lease.add(record)
		if broken == nil {
			if broken, err = prior.compare(record); err != nil {
				return nil, err
			}
		}
		if broken != nil {
			report.Fail(broken.rule, "record %d %s", position, broken.detail)
			return nil, nil
		}
	}
	if lease.length == 0 {
		report.Fail("records", "there are no records")
		return nil, nil
	}
	report.Pass("records", "%d, each signed, linked to the last, and in order of event and time", lease.length)
	return lease, prior.finish(report)
}

// judge applies the rules that concern a chain as a whole, other than its signer and its ending.
func (o *LeaseOptions) judge(report *verdict.Report, lease *chain) {
	expect := func(name, found, want string) {
		switch {
		case want == "":
		case sameHex(found, want):
			report.Pass(name, "as expected")
		default:
			report.Fail(name, "the lease is for the %s %.80q, not %.80q", name, found, want)
		}
	}
	expect("weights", lease.first.WeightsHash, o.Weights)
	expect("manifest", lease.first.ManifestHash, o.Manifest)
	switch {
	case o.Nonce == "":
	case lease.first.LeaseID == wcm.LeaseID(o.Nonce) || lease.first.LeaseID == wcm.LeaseID(lowerHex(o.Nonce)):
		report.Pass("nonce", "the lease id derives from the nonce")
	default:
		report.Unknown("nonce", "the lease id does not derive from the nonce, so nothing ties the lease to that challenge")
	}
	if lease.cadence > 0 {
		report.Pass("cadence", "no renewal came after its deadline, at a cadence of %s", lease.cadence)
	} else {
		report.Skip("whether renewals were on time: no cadence is stated or given")
	}
	lease.judgeFloors(report, o.Floors)
	lease.describe(report)
	report.Skip("that inference stopped, and how the key was erased: the records are the signer's own account")
}

// judgeSigner reports whether key is pinned. If other keys are, the verdict is stranger.
func judgeSigner(report *verdict.Report, key Key, pinned Keys, setting string, stranger verdict.Verdict) {
	switch {
	case slices.Contains(pinned, key):
		report.Pass("signer", "pinned key %s", key)
	case len(pinned) == 0:
		report.Unknown("signer", "no key is pinned (--key, or %s in the trust file), so nothing says whose key %s is", setting, key)
	default:
		report.Add(stranger, "signer", "signed by %s, which is not a pinned key", key)
	}
}

// lowerHex returns a typed digest or nonce in the case that WCM signs. Other text is opaque, and stays as it is.
func lowerHex(typed string) string {
	if digits := typed[strings.IndexByte(typed, ':')+1:]; len(digits) == 64 && strings.Trim(digits, "0123456789abcdefABCDEF") == "" {
		return strings.ToLower(typed)
	}
	return typed
}

// sameHex reports whether signed text is what a user typed: in either case of
// hex, and with or without "sha256:".
func sameHex(signed, typed string) bool {
	return signed == typed || signed == lowerHex(typed) || signed == "sha256:"+lowerHex(typed)
}

// A priorCopy is read in step with the lease that must extend it.
type priorCopy struct {
	next    func() (*wcm.Record, error, bool) // Nil if there is no prior copy.
	stop    func()
	matched uint64
}

func newPriorCopy(r io.Reader) *priorCopy {
	p := &priorCopy{stop: func() {}}
	if r != nil {
		p.next, p.stop = iter.Pull2(authenticRecords(wcmItems(r)))
	}
	return p
}

// read returns the next record, or none at the end. The copy is the verifier's own, so a fault in it is an error.
func (p *priorCopy) read() (*wcm.Record, error) {
	if p.next == nil {
		return nil, nil
	}
	record, err, more := p.next()
	switch {
	case !more && p.matched == 0:
		return nil, errors.New("the prior copy has no records")
	case err != nil:
		return nil, fmt.Errorf("the prior copy, record %d: %w", p.matched, err)
	case more && record.Sequence != p.matched:
		return nil, fmt.Errorf("the prior copy, record %d: it has sequence %d", p.matched, record.Sequence)
	}
	return record, nil
}

func (p *priorCopy) compare(record *wcm.Record) (*breach, error) {
	switch earlier, err := p.read(); {
	case earlier == nil:
		return nil, err
	case earlier.Hash == record.Hash:
		p.matched++
		return nil, nil
	case earlier.LeaseID != record.LeaseID || earlier.WeightsHash != record.WeightsHash || earlier.Key != record.Key:
		return breaks("prior", "has another lease id, weights or signer than the prior copy"), nil
	default:
		return breaks("prior", "is a fork: the signer signed both this %s and the prior copy's %s at that position", record.Event, earlier.Event), nil
	}
}

func (p *priorCopy) finish(report *verdict.Report) error {
	extra, err := p.read()
	if extra != nil {
		report.Fail("prior", "record %d (%s) was deleted: the prior copy has it", extra.Sequence, extra.Event)
	} else if p.matched > 0 {
		report.Pass("prior", "extends the prior copy of %d records", p.matched)
	}
	return err
}
