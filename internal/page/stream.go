package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/wcm"
)

// A Stream is what there is to draw of one lease, sweep or device.
type Stream struct {
	Entries  []entry.Logged
	Findings []history.Finding
	// Unread maps an entry's index to how many later ones by its signer were left out.
	Unread map[uint64]uint64
	// Linked makes each entry a link to its page in the explorer.
	Linked bool

	// Presented is the evidence that a verifier held against the entries, if any.
	Presented []entry.Leaf
	// Prefix says that the evidence may stop short of the log.
	Prefix bool
	// Trusted signers share one history with the evidence. It may be nil.
	Trusted func(edsig.PublicKey) bool
}

// A Mark is a word that draws attention to an entry.
type Mark struct {
	Tone Tone
	Text string
	icon icon
}

// MarkOf returns how a kind of finding is shown.
func MarkOf(kind history.FindingKind) Mark {
	mark := Mark{ToneOf(kind.Verdict()), string(kind), iconAlert}
	if kind.Verdict() == verdict.Pass {
		mark.Tone = Info
	}
	switch kind {
	case history.Fork, history.ReusedNonce:
		mark.icon = iconFork
	case history.Gap:
		mark.icon = iconQuery
	case history.LateAnchor, history.LateRenewal, history.TimeBack:
		mark.icon = iconClock
	case history.NewEpoch:
		mark.Text, mark.icon = "reset", iconReset
	}
	return mark
}

// A Step is one entry of a stream, or a presented leaf that the log lacks.
type Step struct {
	*entry.Logged
	Marks []Mark

	presented bool
	withheld  bool // The log holds it, and the evidence should.
	gap       bool
	overdue   *history.Finding
	node      *node
}

// unlogged is the index of a leaf that is only presented, which so sorts after the log's.
const unlogged = math.MaxUint64

// Anchored reports whether the log holds the step.
func (s *Step) Anchored() bool { return s.Index != unlogged }

// histories returns the steps of each history that is judged apart, by position.
// The evidence's comes first.
func (s *Stream) histories() (histories [][]*Step) {
	pools, poolOf := make([][]entry.Logged, 1), map[edsig.PublicKey]int{}
	for _, e := range slices.SortedFunc(slices.Values(s.Entries), func(a, b entry.Logged) int { return cmp.Compare(a.Index, b.Index) }) {
		if _, seen := poolOf[e.Signer]; !seen && (s.Trusted == nil || !s.Trusted(e.Signer)) {
			poolOf[e.Signer], pools = len(pools), append(pools, nil)
		}
		pools[poolOf[e.Signer]] = append(pools[poolOf[e.Signer]], e)
	}
	byIndex := make(map[uint64]*Step, len(s.Entries))
	for _, pool := range pools {
		var steps []*Step
		for _, e := range history.Timeline(pool) {
			byIndex[e.Index] = &Step{Logged: e}
			steps = append(steps, byIndex[e.Index])
		}
		histories = append(histories, steps)
	}
	for i, finding := range s.Findings {
		switch step := byIndex[finding.Entries[len(finding.Entries)-1]]; {
		case step == nil: // It repeats another signer's entry.
		case finding.Kind == history.Gap:
			step.gap = true
		case finding.Kind == history.Overdue:
			step.overdue = &s.Findings[i]
		default:
			step.Marks = append(step.Marks, MarkOf(finding.Kind))
		}
	}
	if len(s.Presented) > 0 {
		histories[0] = s.compare(histories[0])
	}
	return histories
}

// compare adds the presented leaves to the log's, and marks where the two differ.
func (s *Stream) compare(steps []*Step) []*Step {
	at := make(map[entry.Position][]*Step, len(steps))
	for _, step := range steps {
		at[step.Position] = append(at[step.Position], step)
	}
	for i, leaf := range s.Presented {
		rivals := at[leaf.Position]
		endsEpoch := i == len(s.Presented)-1 || s.Presented[i+1].Position.Epoch != leaf.Position.Epoch
		switch same := slices.IndexFunc(rivals, func(step *Step) bool { return step.Agrees(&leaf) }); {
		case same >= 0:
			rivals[same].presented = true
		case leaf.Kind != entry.Root, len(rivals) > 0, endsEpoch && leaf.RollingRoot != entry.Hash{}: // A device need not anchor every event.
			steps = append(steps, &Step{Logged: &entry.Logged{Index: unlogged, Leaf: leaf}, presented: true})
		}
	}
	slices.SortStableFunc(steps, func(a, b *Step) int { return a.Position.Compare(b.Position) })
	head := s.Presented[len(s.Presented)-1].Position
	for _, step := range steps {
		switch {
		case !step.Anchored():
			step.Marks = append(step.Marks, Mark{Doubt, "not anchored", iconQuery})
		case step.presented:
		case s.Prefix && step.Position.Compare(head) > 0:
			step.Marks = append(step.Marks, Mark{Doubt, "after this copy", iconDot})
		default:
			step.withheld, step.Marks = true, append(step.Marks, Mark{Bad, "not presented", iconCross})
		}
	}
	return steps
}

var events = [...]struct {
	title string
	icon  icon
}{
	wcm.LeaseStarted:       {"Started", iconStart},
	wcm.RenewalSucceeded:   {"Renewed", iconDot},
	wcm.LapseDetected:      {"Lapsed", iconPause},
	wcm.RevocationDetected: {"Revoked", iconPause},
	wcm.WipeRequested:      {"Wipe requested", iconDot},
	wcm.WipeCompleted:      {"Key wiped", iconCheck},
	wcm.ProcessTerminated:  {"Terminated", iconStop},
}

// Title says in a word or two what a leaf records.
func Title(leaf entry.Leaf) string {
	switch {
	case leaf.Kind == entry.Record:
		return events[leaf.Event].title
	case leaf.Kind == entry.Root:
		return "Device root"
	case leaf.Kind == entry.Seal:
		return "Seal"
	case history.SweepFailure(&leaf) != "":
		return "Failed sweep"
	default:
		return "Clean sweep"
	}
}

// Place writes a leaf's position in its stream, if it has one.
func Place(leaf entry.Leaf) string {
	switch leaf.Kind {
	case entry.Record:
		return fmt.Sprintf("#%d", leaf.Position.Sequence)
	case entry.Root:
		return fmt.Sprintf("epoch %d, #%d", leaf.Position.Epoch, leaf.Position.Sequence)
	default:
		return ""
	}
}

func clock(t time.Time) string { return t.UTC().Format(time.TimeOnly) }
