package verify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// A chain is what must be remembered of a lease while its records go by.
type chain struct {
	length      uint64
	cadence     time.Duration
	first, last *wcm.Record
	// The latest start or renewal, and the boundary and completed wipe if there are any.
	renewed, boundary, wiped *wcm.Record
	timeFloor                wcm.TimeFloor
	stopFloor                wcm.StopFloor
	// leaves has one for each record if keepLeaves is set, as the log needs.
	keepLeaves bool
	leaves     []entry.Leaf
}

// A breach is a rule that a record breaks.
type breach struct{ rule, detail string }

func breaks(rule, format string, args ...any) *breach {
	return &breach{rule, fmt.Sprintf(format, args...)}
}

// add extends the chain by an authentic record, unless that breaks a rule.
func (c *chain) add(r *wcm.Record) *breach {
	if broken := c.check(r); broken != nil {
		return broken
	}
	if c.length == 0 {
		c.first, c.cadence = r, cmp.Or(c.cadence, r.Cadence)
		c.timeFloor, c.stopFloor = r.Floors()
	}
	if c.keepLeaves {
		if len(c.leaves) == cap(c.leaves) {
			c.leaves = slices.Grow(c.leaves, len(c.leaves)) // Left to append, a long lease is copied five times.
		}
		c.leaves = append(c.leaves, entry.FromRecord(r))
	}
	switch c.length, c.last = c.length+1, r; {
	case r.Event.Renews():
		c.renewed = r
	case r.Event.IsBoundary():
		c.boundary = r
	case r.Event == wcm.WipeCompleted:
		c.wiped = r
	}
	return nil
}

func (c *chain) check(r *wcm.Record) *breach {
	switch {
	case r.Sequence != c.length:
		return breaks("chain", "has sequence %d: a record is missing, repeated or out of place", r.Sequence)
	case c.length == 0 && r.HasPrevious:
		return breaks("chain", "names a record before it")
	case c.length == 0 && !r.Event.MayFollow(0):
		return breaks("order", "is %s, but a lease begins with %s", r.Event, wcm.LeaseStarted)
	case c.length == 0:
		return nil
	case r.Key != c.first.Key:
		return breaks("signer", "is signed by %s, but the lease began under %s", r.Key, c.first.Key)
	case r.LeaseID != c.first.LeaseID:
		return breaks("chain", "belongs to another lease: its lease_id is %.80q", r.LeaseID)
	case r.WeightsHash != c.first.WeightsHash:
		return breaks("chain", "changes weights_hash to %.80q", r.WeightsHash)
	case r.ManifestHash != c.first.ManifestHash:
		return breaks("chain", "changes manifest_hash to %.80q", r.ManifestHash)
	case !r.LinksTo(c.last.Hash):
		return breaks("chain", "does not link to the record before it")
	case !r.Event.MayFollow(c.last.Event):
		return breaks("order", "is %s, which cannot follow %s", r.Event, c.last.Event)
	case r.OccurredAt.Before(c.last.OccurredAt):
		return breaks("clock", "is dated %s before the record it follows: the signer's clock went back", c.last.OccurredAt.Sub(r.OccurredAt))
	case r.Event == wcm.RenewalSucceeded && wcm.Overdue(c.renewed.OccurredAt, c.cadence, r.OccurredAt):
		return breaks("cadence", "renews the lease %s after its deadline, when the key should have been gone", r.OccurredAt.Sub(c.deadline()))
	default:
		return nil
	}
}

func (c *chain) deadline() time.Time { return wcm.Deadline(c.renewed.OccurredAt, c.cadence) }

// stopDelay is how long after the deadline the boundary came.
func (c *chain) stopDelay() time.Duration {
	return wcm.StopDelay(c.renewed.OccurredAt, c.cadence, c.boundary.OccurredAt)
}

// wipeDelay is how long the key outlived the deadline or the boundary, whichever
// came first. With no completed wipe, it is how long so far.
func (c *chain) wipeDelay() time.Duration {
	return cmp.Or(c.wiped, c.last).OccurredAt.Sub(c.boundary.OccurredAt.Add(-c.stopDelay()))
}

func (c *chain) judgeFloors(report *verdict.Report, want Floors) {
	judgeFloor(report, "time floor", c.timeFloor, want.Time)
	judgeFloor(report, "stop floor", c.stopFloor, want.Stop)
	switch limit := want.MaxStopDelay.Or(0); {
	case limit == 0:
	case c.boundary != nil && c.wipeDelay() > limit:
		report.Fail("stop delay", "the key outlived the lease by %s, but the limit is %s (max_stop_delay)", c.wipeDelay(), limit)
	case c.cadence == 0:
		report.Unknown("stop delay", "it is bounded, but the lease states no cadence and so has no deadline")
	case c.wiped == nil:
		report.Skip("the stop delay: the key is not wiped yet")
	default:
		report.Pass("stop delay", "the key was wiped within %s of the lease's end", limit)
	}
}

func judgeFloor[F wcm.TimeFloor | wcm.StopFloor](report *verdict.Report, name string, stated, want F) {
	switch {
	case want == 0:
	case stated == 0:
		report.Unknown(name, "the %s must be %v, but the lease states none", name, want)
	case stated < want:
		report.Fail(name, "the %s is %v, but must be %v", name, stated, want)
	default:
		report.Pass(name, "stated as %v", stated)
	}
}

// judgeEnding says whether the chain shows the end of its lease, or need not.
func (c *chain) judgeEnding(report *verdict.Report, prefix bool) {
	head := fmt.Sprintf("record %d (%s)", c.last.Sequence, c.last.Event)
	switch state := wcm.StateAfter(c.last.Event); {
	case state == wcm.Ended:
		report.Claim = "the lease ended with its key wiped"
		report.Pass("ending", "%s at record %d, then the wipe and termination", c.boundary.Event, c.boundary.Sequence)
	case prefix:
		report.Claim = "the lease is sound so far, up to " + head
		report.Skip("how the lease ends: this is a copy of one that is still going on")
	case state == wcm.Open:
		report.Unknown("ending", "the lease stops at %s with no ending: it is still running (see --prefix), or its end was cut off", head)
	default:
		missing := max(c.last.Event+1, wcm.WipeRequested)
		report.Fail("ending", "the ending is cut short: record %d (%s) is missing after %s", c.length, missing, head)
	}
}

func (c *chain) describe(report *verdict.Report) {
	report.Note("id", "%.80q", c.first.LeaseID)
	report.Note("weights", "%.80s", c.first.WeightsHash)
	report.Note("manifest", "%.80s", c.first.ManifestHash)
	report.Note("head", "%s", wcm.Digest(c.last.Hash))
	report.Note("state", "%s; %s to %s by the signer's clock", wcm.StateAfter(c.last.Event), signerTime(c.first.OccurredAt), signerTime(c.last.OccurredAt))
	switch {
	case c.cadence == 0:
	case c.boundary == nil:
		report.Note("deadline", "%s", signerTime(c.deadline()))
	default:
		report.Note("stop delay", "%s", c.stopDelay())
	}
	if c.wiped != nil {
		report.Note("wipe delay", "%s", c.wipeDelay())
	}
	report.Note("time floor", "%s", c.timeFloor)
	report.Note("stop floor", "%s", c.stopFloor)
}

func signerTime(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }
