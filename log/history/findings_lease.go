package history

import (
	"slices"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// A Lease is where a lease stands by its records. Its times are the signer's,
// and zero where no record gives them.
type Lease struct {
	State   wcm.State
	Started time.Time
	Renewed time.Time // The start, or the last renewal.
	Stopped time.Time // The lapse or revocation.
	Wiped   time.Time
	Cadence time.Duration
}

// LeaseOf reads a lease's [Timeline]. It judges nothing: see [Findings].
func LeaseOf(line []*entry.Logged) (lease Lease) {
	for _, record := range line {
		lease.Add(&record.Leaf)
	}
	return lease
}

// Add takes in the lease's next record. A cadence that is already set stays.
func (l *Lease) Add(record *entry.Leaf) {
	l.State = wcm.StateAfter(record.Event)
	switch at := record.OccurredAt; {
	case record.Event == wcm.LeaseStarted:
		if l.Started, l.Renewed = at, at; l.Cadence == 0 {
			l.Cadence = record.Cadence
		}
	case record.Event.Renews():
		l.Renewed = at
	case record.Event.IsBoundary():
		l.Stopped = at
	case record.Event == wcm.WipeCompleted:
		l.Wiped = at
	}
}

// Deadline is when the right to the key ends or ended: one cadence after the last
// renewal, or at a revocation before that. It is zero if the records do not say.
func (l Lease) Deadline() time.Time {
	lapse := wcm.Deadline(l.Renewed, l.Cadence)
	if l.Cadence == 0 || (!l.Stopped.IsZero() && l.Stopped.Before(lapse)) {
		return l.Stopped
	}
	return lapse
}

// PastDeadline reports whether the deadline and its grace are over, in whatever state.
func (l Lease) PastDeadline(now time.Time) bool {
	return !l.Deadline().IsZero() && now.After(l.Deadline().Add(wcm.Grace))
}

// Overdue reports whether the key should have been wiped, and no record says that it was.
func (l Lease) Overdue(now time.Time) bool { return l.State < wcm.Wiped && l.PastDeadline(now) }

// StopDelay is how long after its lapse the runtime noticed it, if the records say.
func (l Lease) StopDelay() (delay time.Duration, known bool) {
	return wcm.StopDelay(l.Renewed, l.Cadence, l.Stopped), l.Cadence > 0 && !l.Stopped.IsZero()
}

// Status is the state in one word: running, stopping, overdue, wiped or ended.
// Given the lease's [Findings], it may also be forked or broken.
func (l Lease) Status(now time.Time, findings ...Finding) string {
	switch {
	case slices.ContainsFunc(findings, func(f Finding) bool { return f.Kind == Fork || f.Kind == BrokenLink }):
		return "forked"
	case slices.ContainsFunc(findings, func(f Finding) bool { return f.Kind.Verdict() == verdict.Fail }):
		return "broken"
	case l.Overdue(now):
		return "overdue"
	case l.State == wcm.Open:
		return "running"
	default:
		return l.State.String()
	}
}

// LinksTo reports whether a record names previous as the one before it.
func LinksTo(record, previous *entry.Leaf) bool {
	return record.Previous == entry.Digest{Form: entry.SHA256, Sum: previous.Object}
}

func (f *finder) lease(line []*entry.Logged) {
	lease := LeaseOf(line)
	byHash := make(map[entry.Hash]*entry.Logged, len(line))
	var before *entry.Logged // A record at the nearest lower position.
	for i, record := range line {
		if i > 0 && line[i-1].Position != record.Position {
			before = line[i-1]
		}
		if linked := byHash[record.Previous.Sum]; linked != nil && linked.Position.Sequence+1 == record.Position.Sequence {
			before = linked
		}
		f.step(before, record, lease.Cadence)
		byHash[record.Object] = record
	}
	for _, run := range LateRuns(line, f.MaxDelay) {
		f.add(LateAnchor, nil, run.First, "%s", run)
	}
	if last := line[len(line)-1]; lease.Overdue(f.Now) {
		overdue := f.add(Overdue, nil, last, "the right to the key ended at %s, and no wipe is anchored: the lease stops at %s",
			Stamp(lease.Deadline()), Describe(last))
		if due := lease.Deadline().Add(wcm.Grace); due.Year() > 0 { // A signer can state a time that JSON cannot hold.
			overdue.Since = due
		}
	}
}

// step holds a record against the nearest one before it, if there is one.
func (f *finder) step(before, record *entry.Logged, cadence time.Duration) {
	sequence, expected := record.Position.Sequence, uint64(0)
	if before != nil {
		expected = before.Position.Sequence + 1
	}
	adjacent := before != nil && sequence == expected
	if sequence == expected+1 {
		f.add(Gap, nil, record, "record %d is not anchored, but %s is", expected, Describe(record))
	} else if sequence > expected {
		f.add(Gap, nil, record, "records %d to %d are not anchored, but %s is", expected, sequence-1, Describe(record))
	}
	switch {
	case adjacent && !LinksTo(&record.Leaf, &before.Leaf):
		f.add(BrokenLink, before, record, "%s does not continue %s: another record %d was signed", Describe(record), Describe(before), sequence-1)
		return // They belong to different histories, so their order means nothing.
	case (sequence == 0) != (record.Previous.Form == entry.NoDigest):
		f.add(BrokenLink, nil, record, "%s breaks the rule that every record but the first names its predecessor", Describe(record))
	}
	switch {
	case (sequence == 0) != record.Event.MayFollow(0):
		f.add(OutOfOrder, nil, record, "%s breaks the rule that a lease starts at record 0, and only there", Describe(record))
	case before == nil:
	case adjacent && !record.Event.MayFollow(before.Event), !before.Event.Renews() && record.Event <= before.Event:
		f.add(OutOfOrder, before, record, "%s cannot come after %s", Describe(record), Describe(before))
	case adjacent && record.Event.Renews() && wcm.Overdue(before.OccurredAt, cadence, record.OccurredAt):
		f.add(LateRenewal, before, record, "%s is dated %s after the lease had lapsed", Describe(record), wcm.StopDelay(before.OccurredAt, cadence, record.OccurredAt))
	}
	if before != nil && record.OccurredAt.Before(before.OccurredAt) {
		f.add(TimeBack, before, record, "%s is dated %s earlier than %s", Describe(record), before.OccurredAt.Sub(record.OccurredAt), Describe(before))
	}
	if before != nil && record.Manifest != before.Manifest {
		f.add(ChangedManifest, before, record, "%s names another manifest than %s", Describe(record), Describe(before))
	}
}
