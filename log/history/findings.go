package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/verdict"
)

// A FindingKind names something that a stream's entries can show by themselves.
type FindingKind string

// The kinds of finding.
const (
	Fork            FindingKind = "fork"
	BrokenLink      FindingKind = "broken link"
	OutOfOrder      FindingKind = "event out of order"
	TimeBack        FindingKind = "time going back"
	LateRenewal     FindingKind = "late renewal"
	ChangedManifest FindingKind = "changed manifest"
	ReusedNonce     FindingKind = "reused nonce"
	Gap             FindingKind = "gap"
	SecondSigner    FindingKind = "second signer"
	FailedSweep     FindingKind = "failed sweep"
	LateAnchor      FindingKind = "late anchoring"
	Overdue         FindingKind = "overdue wipe"
	SilentDevice    FindingKind = "silent device"
	PositionBack    FindingKind = "position going back"
	NewEpoch        FindingKind = "new epoch"
)

// Verdict is Fail where the signer contradicts itself or a rule, Unknown where
// something is missing or in doubt, and Pass for what is only worth knowing.
func (k FindingKind) Verdict() verdict.Verdict {
	switch k {
	case Fork, BrokenLink, OutOfOrder, TimeBack, LateRenewal, ChangedManifest, ReusedNonce:
		return verdict.Fail
	case PositionBack, NewEpoch:
		return verdict.Pass
	default:
		return verdict.Unknown
	}
}

// A Finding is one thing that a stream's entries show.
type Finding struct {
	Kind   FindingKind `json:"kind"`
	Stream entry.Hash  `json:"stream"`
	// Entries are the log indices of the one or two entries that show it. The
	// last is where it belongs on a timeline.
	Entries []uint64 `json:"entries"`
	// Since is when the log received the last of them, or when a deadline passed.
	Since  time.Time `json:"since"`
	Detail string    `json:"detail"`
}

// Rules say how entries are judged. A zero time or duration turns its findings off.
type Rules struct {
	Now      time.Time     // For overdue wipes and silent devices.
	MaxDelay time.Duration // From a record's own time to the log's.
	Silence  time.Duration // How long a device may anchor nothing.
	// Trusted signers answer for one history together. Any other is judged
	// alone, so that a stranger cannot make a stream look forked. It may be nil.
	Trusted func(edsig.PublicKey) bool
}

// Findings returns what the entries of one stream show, given in any order.
// The gravest come first, then the earliest.
func Findings(entries []entry.Logged, rules Rules) []Finding {
	f := finder{Rules: rules}
	pools := f.pools(entries)
	for i, pool := range pools {
		if i > 0 {
			f.secondSigner(pools[0][0], pool[0])
		}
		switch line := timeline(pool); pool[0].Kind {
		case entry.Record:
			f.forks(line)
			f.lease(line)
		case entry.Sweep:
			f.sweeps(line)
		case entry.Root:
			f.forks(line)
			f.device(line)
		}
	}
	slices.SortStableFunc(f.found, func(a, b Finding) int {
		if va, vb := a.Kind.Verdict(), b.Kind.Verdict(); va != vb && verdict.Worst(va, vb) == va {
			return -1
		} else if va != vb {
			return 1
		}
		return a.Since.Compare(b.Since)
	})
	return f.found
}

// Timeline returns the entries of one stream by position, with only the first
// of those that agree. Entries that share a position are therefore a fork.
func Timeline(entries []entry.Logged) []*entry.Logged { return timeline(inLogOrder(entries)) }

func inLogOrder(entries []entry.Logged) []*entry.Logged {
	sorted := make([]*entry.Logged, len(entries))
	for i := range entries {
		sorted[i] = &entries[i]
	}
	slices.SortFunc(sorted, byIndex)
	return sorted
}

func byIndex(a, b *entry.Logged) int { return cmp.Compare(a.Index, b.Index) }

func timeline(entries []*entry.Logged) []*entry.Logged {
	line := slices.SortedFunc(slices.Values(entries), func(a, b *entry.Logged) int {
		if order := a.Position.Compare(b.Position); order != 0 {
			return order
		} else if a.Agrees(&b.Leaf) {
			return byIndex(a, b)
		}
		return cmp.Or(slices.Compare(a.RollingRoot[:], b.RollingRoot[:]), slices.Compare(a.Object[:], b.Object[:]))
	})
	line = slices.CompactFunc(line, func(a, b *entry.Logged) bool { return a.Position == b.Position && a.Agrees(&b.Leaf) })
	slices.SortFunc(line, func(a, b *entry.Logged) int { return cmp.Or(a.Position.Compare(b.Position), byIndex(a, b)) })
	return line
}

type finder struct {
	Rules
	found []Finding
}

// add records a finding about an entry, and perhaps another that it is held against.
func (f *finder) add(kind FindingKind, against, about *entry.Logged, format string, args ...any) *Finding {
	finding := Finding{kind, about.Stream, []uint64{about.Index}, about.LoggedAt, fmt.Sprintf(format, args...)}
	if against != nil {
		finding.Entries = []uint64{against.Index, about.Index}
		if against.LoggedAt.After(finding.Since) {
			finding.Since = against.LoggedAt
		}
	}
	f.found = append(f.found, finding)
	return &f.found[len(f.found)-1]
}

// pools splits entries into the histories that are judged apart, each in log order.
func (f *finder) pools(entries []entry.Logged) (pools [][]*entry.Logged) {
	poolOf, trusted := map[edsig.PublicKey]int{}, -1
	for _, e := range inLogOrder(entries) {
		pool, seen := poolOf[e.Signer]
		if !seen {
			isTrusted := f.Trusted != nil && f.Trusted(e.Signer)
			if pool = trusted; !isTrusted || trusted < 0 {
				pool, pools = len(pools), append(pools, nil)
			} else if e.Kind == entry.Record { // A device may have many submitters, but a lease has one key.
				f.secondSigner(pools[pool][0], e)
			}
			if poolOf[e.Signer] = pool; isTrusted {
				trusted = pool
			}
		}
		pools[pool] = append(pools[pool], e)
	}
	return pools
}

func (f *finder) secondSigner(first, second *entry.Logged) {
	f.add(SecondSigner, first, second, "%s is signed by %s, but the stream was begun by %s", Describe(second), second.Signer, first.Signer)
}

// forks reports where two histories part, and not each position at which they then differ.
func (f *finder) forks(line []*entry.Logged) {
	parted := false
	for start, end := 0, 0; start < len(line); start = end {
		for end < len(line) && line[end].Position == line[start].Position {
			end++
		}
		if end-start > 1 && !parted {
			a, b := line[start], line[start+1]
			f.add(Fork, a, b, "two histories were signed: %s and %s disagree", Describe(a), Describe(b))
		}
		parted = end-start > 1
	}
}

func (f *finder) sweeps(line []*entry.Logged) {
	for i, sweep := range line {
		if i > 0 {
			f.add(ReusedNonce, line[0], sweep, "one nonce was answered twice: by %s and by %s", Describe(line[0]), Describe(sweep))
		}
		if SweepFailure(&sweep.Leaf) != "" {
			f.add(FailedSweep, nil, sweep, "%s %s", Describe(sweep), SweepFailure(&sweep.Leaf))
		}
	}
}

// SweepFailure says how a sweep failed, or nothing if it did not.
func SweepFailure(sweep *entry.Leaf) string {
	switch {
	case sweep.Aliased:
		return "reports aliased memory"
	case sweep.Incomplete:
		return "does not cover its range"
	default:
		return ""
	}
}

func (f *finder) device(line []*entry.Logged) {
	for i, root := range line[1:] {
		if before := line[i]; root.Position.Epoch != before.Position.Epoch {
			f.add(NewEpoch, nil, root, "the device was reset: %s follows epoch %d", Describe(root), before.Position.Epoch)
		}
	}
	arrivals := slices.SortedFunc(slices.Values(line), byIndex)
	furthest, behind := arrivals[0], false
	for _, root := range arrivals {
		wasBehind := behind
		if behind = root.Position.Compare(furthest.Position) < 0; !behind {
			furthest = root
		} else if !wasBehind {
			f.add(PositionBack, furthest, root, "%s came after %s: it was anchored out of order, or the device was rolled back", Describe(root), Describe(furthest))
		}
	}
	if last := arrivals[len(arrivals)-1]; f.Silence > 0 && f.Now.After(last.LoggedAt.Add(f.Silence)) {
		f.add(SilentDevice, nil, last, "the device anchored nothing for %s after %s", f.Silence, Describe(last)).Since = last.LoggedAt.Add(f.Silence)
	}
}

// Name is what a leaf is called within its stream.
func Name(leaf *entry.Leaf) string {
	switch leaf.Kind {
	case entry.Record:
		return fmt.Sprintf("record %d (%s)", leaf.Position.Sequence, leaf.Event)
	case entry.Root:
		return fmt.Sprintf("the root at epoch %d, sequence %d", leaf.Position.Epoch, leaf.Position.Sequence)
	default:
		return "a " + leaf.Kind.String()
	}
}

// Describe names an entry, and says where and when the log received it.
func Describe(e *entry.Logged) string {
	return fmt.Sprintf("%s [entry %d, received %s]", Name(&e.Leaf), e.Index, Stamp(e.LoggedAt))
}

// Stamp writes a time as reports show it.
func Stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
