package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

var wholeLife = []wcm.Event{wcm.LeaseStarted, wcm.RenewalSucceeded, wcm.RevocationDetected, wcm.WipeRequested, wcm.WipeCompleted, wcm.ProcessTerminated}

// chained returns a lease with a cadence of a minute, whose records are ten
// seconds apart and logged at once. Edits come before each is hashed.
func chained(events []wcm.Event, edits ...func(i int, leaf *entry.Leaf)) (records []entry.Leaf) {
	for i, event := range events {
		leaf := memlog.Record(0, 0, uint64(i))
		leaf.Event, leaf.OccurredAt = event, memlog.Epoch.Add(time.Duration(i)*10*time.Second)
		if leaf.LoggedAt = leaf.OccurredAt; i == 0 {
			leaf.Cadence = time.Minute
		} else {
			leaf.Previous = entry.Digest{Form: entry.SHA256, Sum: records[i-1].Object}
		}
		for _, edit := range edits {
			edit(i, &leaf)
		}
		leaf.Object = entry.DomainHash("test", leaf.Marshal())
		records = append(records, leaf)
	}
	return records
}

func fromRecord(first int, edit func(*entry.Leaf)) func(int, *entry.Leaf) {
	return func(i int, leaf *entry.Leaf) {
		if i >= first {
			edit(leaf)
		}
	}
}

func logged(leaves ...entry.Leaf) (entries []entry.Logged) {
	for i, leaf := range leaves {
		entries = append(entries, entry.Logged{Index: uint64(i), Leaf: leaf})
	}
	return entries
}

func summary(findings []history.Finding) string {
	var parts []string
	for _, f := range findings {
		parts = append(parts, fmt.Sprint(f.Kind, f.Entries))
	}
	return strings.Join(parts, ", ")
}

func TestFindings(t *testing.T) {
	whole := chained(wholeLife)
	renewing := chained(slices.Insert(slices.Clone(wholeLife), 2, wcm.RenewalSucceeded))
	by := func(signer int) []entry.Leaf {
		return chained(wholeLife, fromRecord(0, func(l *entry.Leaf) { l.Signer = memlog.Signer(signer) }))
	}
	shifted := func(first int, by time.Duration) []entry.Leaf {
		return chained(wholeLife, fromRecord(first, func(l *entry.Leaf) { l.OccurredAt = l.OccurredAt.Add(by) }))
	}
	late := chained(wholeLife, fromRecord(2, func(l *entry.Leaf) { l.LoggedAt = l.LoggedAt.Add(time.Hour) }))
	coveredInTime := slices.Clone(late)
	coveredInTime[5].LoggedAt = coveredInTime[5].OccurredAt
	sweep := func(object byte, aliased bool) entry.Leaf {
		return entry.Leaf{Kind: entry.Sweep, Object: entry.Hash{object}, Aliased: aliased}
	}
	root := func(signer int, epoch, sequence uint64, digest byte) entry.Leaf {
		return entry.Leaf{Kind: entry.Root, Signer: memlog.Signer(signer), LoggedAt: now, Position: entry.Position{Epoch: epoch, Sequence: sequence}, RollingRoot: entry.Hash{digest}}
	}
	silent := root(0, 0, 0, 1)
	silent.LoggedAt = memlog.Epoch
	rules := history.Rules{Now: now, MaxDelay: 10 * time.Minute, Silence: time.Hour,
		Trusted: func(key edsig.PublicKey) bool { return key == memlog.Signer(0) || key == memlog.Signer(1) }}
	for _, c := range []struct {
		leaves []entry.Leaf
		want   string
	}{
		{nil, ""},
		{whole, ""},
		{whole[:5], ""},
		{whole[:2], "overdue wipe[1]"},
		{whole[:4], "overdue wipe[3]"},
		{whole[1:], "gap[0]"},
		{slices.Concat(whole[:1], whole[4:]), "gap[1]"},
		{slices.Concat(whole, renewing), "fork[2 8]"},
		{slices.Concat(whole[:3], renewing[3:]), "broken link[2 3]"},
		{chained(wholeLife, fromRecord(0, func(l *entry.Leaf) { l.Previous.Form = entry.SHA256 })), "broken link[0]"},
		{chained(slices.Delete(slices.Clone(wholeLife), 3, 4)), "event out of order[2 3]"},
		{chained(wholeLife[1:]), "event out of order[0]"},
		{slices.Delete(chained(slices.Concat(wholeLife, wholeLife[2:])), 6, 7), "event out of order[5 6], gap[6]"},
		{shifted(3, -11*time.Second), "time going back[2 3]"},
		{shifted(1, 55*time.Second), ""},
		{shifted(1, 56*time.Second), "late renewal[0 1]"},
		{chained(wholeLife, fromRecord(4, func(l *entry.Leaf) { l.Manifest = entry.DigestOf("other") })), "changed manifest[3 4]"},
		{late, "late anchoring[2]"},
		{coveredInTime, ""},
		{slices.Concat(whole, by(2)), "second signer[0 6]"},
		{slices.Concat(whole, by(1)), "fork[0 6], second signer[0 6]"},
		{[]entry.Leaf{sweep(1, false), sweep(1, false)}, ""},
		{[]entry.Leaf{sweep(1, true), sweep(2, false)}, "reused nonce[0 1], failed sweep[0]"},
		{[]entry.Leaf{root(0, 0, 3, 1), root(1, 0, 3, 1), root(1, 1, 0, 2)}, "new epoch[2]"},
		{[]entry.Leaf{root(0, 0, 3, 1), root(1, 0, 3, 2)}, "fork[0 1]"},
		{[]entry.Leaf{root(0, 0, 9, 1), root(0, 0, 2, 2), root(0, 0, 3, 3)}, "position going back[0 1]"},
		{[]entry.Leaf{silent}, "silent device[0]"},
	} {
		if got := summary(history.Findings(logged(c.leaves...), rules)); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestNoWayOfAnchoringAnHonestLeaseFails(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		whole := chained(slices.Insert(slices.Clone(wholeLife), 1, slices.Repeat(wholeLife[1:2], r.IntN(5))...))
		var some []entry.Leaf
		for range 1 + r.IntN(20) {
			some = append(some, whole[r.IntN(len(whole))])
		}
		for _, f := range history.Findings(logged(some...), history.Rules{Now: now}) {
			if f.Kind.Verdict() == verdict.Fail {
				t.Fatalf("seed %d: %s", seed, f.Detail)
			}
		}
		if found := history.Findings(logged(append(some, whole...)...), history.Rules{Now: now}); len(found) > 0 {
			t.Fatalf("seed %d: %s", seed, summary(found))
		}
	}
}

func TestLeaseStatus(t *testing.T) {
	lapsed := chained([]wcm.Event{wcm.LeaseStarted, wcm.LapseDetected}, fromRecord(1, func(l *entry.Leaf) { l.OccurredAt = memlog.Epoch.Add(63 * time.Second) }))
	if delay, known := history.LeaseOf(history.Timeline(logged(lapsed...))).StopDelay(); delay != 3*time.Second || !known {
		t.Errorf("the stop delay is %s, known %t", delay, known)
	}
	for _, c := range []struct {
		records int
		seconds time.Duration
		want    string
	}{{2, 75, "running"}, {2, 76, "overdue"}, {3, 25, "stopping"}, {4, 26, "overdue"}, {5, 999, "wiped"}, {6, 999, "ended"}} {
		lease := history.LeaseOf(history.Timeline(logged(chained(wholeLife[:c.records])...)))
		if got := lease.Status(memlog.Epoch.Add(c.seconds * time.Second)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func BenchmarkFindings(b *testing.B) {
	entries := logged(chained(slices.Insert(slices.Clone(wholeLife), 1, slices.Repeat(wholeLife[1:2], 10_000)...))...)
	for b.Loop() {
		history.Findings(entries, history.Rules{Now: now, MaxDelay: time.Minute})
	}
}
