package page

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/wcm"
)

// However long or hostile a stream, this much of it is shown.
const (
	maxLanes    = 4
	maxColumns  = 9   // Beyond this, all but the most telling are folded.
	maxSteps    = 250 // In the table, for each lane.
	maxFindings = 20
)

// A Timeline is a stream laid out with a column for each position and a lane for each branch.
type Timeline struct {
	Stream
	Steps []*Step
	// Undrawn counts the steps for which no lane was left.
	Undrawn uint64

	nodes          []*node
	lanes, columns int
}

// A slot is a place along the stream: a position, or just before or after one.
type slot struct {
	entry.Position
	offset int
}

func (s slot) compare(other slot) int {
	return cmp.Or(s.Compare(other.Position), cmp.Compare(s.offset, other.offset))
}

// A node is one drawn point: a step, something that is missing, or a folded run.
type node struct {
	slot
	lane, column int
	parent       *node
	step         *Step // Nil unless it stands for exactly one.
	folded       *node // What is drawn in its place.

	title, note string
	icon        icon
	tone        Tone
	mark        Mark
	hollow      bool // The log holds nothing here.
	branch      bool // It is in a second history.
	weight      int  // How much it would be missed.
}

// Draw lays a stream out.
func Draw(stream Stream) *Timeline {
	t := &Timeline{Stream: stream}
	for _, steps := range stream.histories() {
		t.place(steps)
		t.Steps = append(t.Steps, steps...)
	}
	t.fold()
	return t
}

// A Group is the steps of one lane, as the table lists them.
type Group struct {
	Title string // Empty if there is no other.
	// Steps are the lane's last, and Earlier counts the others.
	Steps   []*Step
	Earlier uint64
}

// Groups returns the steps of each lane, and then those that are in none.
func (t *Timeline) Groups() (groups []Group) {
	var lanes [maxLanes + 1][]*Step
	for _, step := range t.Steps {
		lane := maxLanes
		if step.node != nil {
			lane = step.node.lane
		}
		lanes[lane] = append(lanes[lane], step)
	}
	for lane, title := range [len(lanes)]string{"First history", "Second history", "Third history", "Fourth history", "Not drawn"} {
		if earlier := max(len(lanes[lane])-maxSteps, 0); len(lanes[lane]) > 0 {
			groups = append(groups, Group{title, lanes[lane][earlier:], uint64(earlier)})
		}
	}
	if len(groups) == 1 {
		groups[0].Title = ""
	}
	return groups
}

// place gives each step of one history a parent and a lane.
func (t *Timeline) place(steps []*Step) {
	var tips, earlier []*Step // The last step in each lane: so far, and before this position.
	var origin *node
	firstLane, byHash := t.lanes, make(map[entry.Hash]*Step, len(steps))
	for i, step := range steps {
		if i > 0 && step.Position != steps[i-1].Position {
			earlier = append(earlier[:0], tips...)
		}
		before := byHash[step.Previous.Sum]
		if before == nil || step.Kind != entry.Record || before.Position.Sequence+1 != step.Position.Sequence {
			before = likeliestBefore(step, earlier)
		}
		byHash[step.Object] = step
		lane := slices.Index(tips, before)
		if lane < 0 {
			if t.lanes == maxLanes {
				t.Undrawn++
				continue
			}
			lane, tips, t.lanes = len(tips), append(tips, nil), t.lanes+1
			if lane > 0 && !step.Anchored() { // No finding speaks of it.
				step.Marks = slices.Insert(step.Marks, 0, MarkOf(history.Fork))
			}
		}
		tips[lane] = step
		n := &node{slot: slot{Position: step.Position}, lane: firstLane + lane, branch: lane > 0, parent: origin}
		if before != nil {
			n.parent = before.node
		} else if origin == nil && (step.Kind == entry.Sweep || len(steps) > 1 && steps[1].Position == step.Position) {
			title := map[entry.Kind]string{entry.Record: "Lease", entry.Sweep: "Challenge", entry.Root: "Device"}[step.Kind]
			origin = t.add(&node{slot: slot{step.Position, -2}, lane: n.lane, title: title, icon: iconDot, tone: Plain, weight: weightEnd})
			n.parent = origin
		}
		t.addMissing(n, before, step)
		t.addStep(n, before, step)
	}
	for _, tip := range tips {
		tip.node.weight = max(tip.node.weight, weightEnd)
	}
}

// likeliestBefore chooses a lane for a step that names no predecessor here. The
// evidence continues itself, and an entry the one that last reached the log before it.
func likeliestBefore(step *Step, tips []*Step) (best *Step) {
	fits := func(tip *Step) int {
		score := 0
		if tip.presented == step.presented {
			score += 2
		}
		if tip.Index < step.Index {
			score++
		}
		return score
	}
	for _, tip := range tips {
		if best == nil || cmp.Or(cmp.Compare(fits(tip), fits(best)), cmp.Compare(tip.Index, best.Index)) > 0 {
			best = tip
		}
	}
	return best
}

const (
	weightEvent = iota + 1
	weightMark
	weightEnd
	weightBad
)

func (t *Timeline) add(n *node) *node {
	switch n.mark.Tone {
	case Bad:
		n.weight = weightBad
	case Doubt, Info:
		n.weight = max(n.weight, weightMark)
	}
	t.nodes = append(t.nodes, n)
	return n
}

// addMissing puts a node before n for what lies between it and the step before.
func (t *Timeline) addMissing(n *node, before, step *Step) {
	missing := node{slot: slot{step.Position, -1}, lane: n.lane, branch: n.branch, parent: n.parent, title: "Not shown", icon: iconMore, tone: Plain, weight: weightMark}
	from, unread := uint64(0), uint64(0)
	if before != nil {
		from, unread = before.Position.Sequence+1, t.Unread[before.Index]
	}
	switch to := step.Position.Sequence; {
	case step.Kind == entry.Record && to > from:
		if missing.note = fmt.Sprintf("#%d", from); to-1 > from {
			missing.note += fmt.Sprintf(" to #%d", to-1)
		}
		if step.gap {
			missing.mark = MarkOf(history.Gap)
			missing.title, missing.icon, missing.tone, missing.hollow = "Not anchored", missing.mark.icon, missing.mark.Tone, true
		}
	case step.Kind == entry.Root && unread > 0:
		missing.note = Count(unread, "root", "roots")
	default:
		return
	}
	n.parent = t.add(&missing)
}

func (t *Timeline) addStep(n *node, before, step *Step) {
	step.node, n.step = n, step
	n.title, n.note, n.icon, n.tone, n.hollow = Title(step.Leaf), Place(step.Leaf), iconDot, Info, !step.Anchored()
	switch step.Kind {
	case entry.Record:
		n.note, n.icon = n.note+" · "+clock(step.OccurredAt), events[step.Event].icon
		if n.icon != iconDot {
			n.weight = weightEvent
		}
		if step.Event >= wcm.WipeCompleted {
			n.tone = Good
		}
	case entry.Sweep:
		n.note, n.icon, n.tone = Count(step.Pages, "page", "pages"), iconCheck, Good
	}
	if before == nil {
		n.weight = weightEnd
	}
	if n.branch {
		n.tone = Bad
	}
	if len(step.Marks) > 0 {
		mark := step.Marks[0]
		n.icon, n.tone = mark.icon, mark.Tone
		// In a run of differences from the evidence, the first speaks for all.
		if before == nil || !slices.Contains(before.Marks, mark) || step.Anchored() && !step.withheld && mark.icon != iconDot {
			n.mark = mark
		}
	}
	if n.parent != nil && n.parent.lane != n.lane {
		n.parent.weight, n.weight = weightBad, weightBad
	}
	t.add(n)
	if step.overdue != nil {
		mark := MarkOf(history.Overdue)
		t.add(&node{
			slot: slot{step.Position, 1}, lane: n.lane, parent: n, weight: weightEnd, hollow: true,
			title: "No wipe", note: "due " + clock(step.overdue.Since), icon: mark.icon, tone: mark.Tone, mark: mark,
		})
	}
}

// fold assigns the columns. In a long stream it keeps the weightiest, and draws
// each run of the others as one node a lane.
func (t *Timeline) fold() {
	slices.SortStableFunc(t.nodes, func(a, b *node) int { return a.compare(b.slot) })
	var weights []int
	for i, n := range t.nodes {
		if i == 0 || n.slot != t.nodes[i-1].slot {
			weights = append(weights, 0)
		}
		n.column = len(weights) - 1
		weights[n.column] = max(weights[n.column], n.weight)
	}
	kept := make([]bool, len(weights)+1) // With one beyond the end.
	kept[len(weights)] = true
	room := maxColumns
	for weight := weightBad; weight > 0 || weight == 0 && len(weights) <= maxColumns; weight-- {
		for column := range weights {
			if weights[column] == weight && room > 0 {
				kept[column], room = true, room-1
			}
		}
	}
	var drawn []*node
	for rest := t.nodes; len(rest) > 0; t.columns++ {
		first := rest[0].column
		end := slices.IndexFunc(rest, func(n *node) bool { return n.column > first && (kept[first] || kept[n.column]) })
		if end < 0 {
			end = len(rest)
		}
		var lanes [maxLanes][]*node
		for _, n := range rest[:end] {
			lanes[n.lane] = append(lanes[n.lane], n)
		}
		for _, run := range lanes {
			if len(run) > 0 {
				drawn = append(drawn, foldRun(run, t.columns))
			}
		}
		rest = rest[end:]
	}
	t.nodes = drawn
}

func foldRun(run []*node, column int) *node {
	n := run[0]
	if len(run) > 1 {
		last := run[len(run)-1]
		n = &node{lane: n.lane, parent: n.parent, branch: n.branch, icon: iconMore, tone: n.tone, hollow: n.hollow && last.hollow}
		noun := "renewals"
		for _, each := range run {
			if each.step == nil || each.step.Event != wcm.RenewalSucceeded {
				noun = "more"
			}
			if each.folded = n; each.mark.Text != "" && n.mark.Tone != Bad {
				n.mark, n.tone = each.mark, each.mark.Tone
			}
		}
		n.title = Number(uint64(len(run))) + " " + noun
		if run[0].step != nil && last.step != nil {
			n.note = fmt.Sprintf("#%d to #%d", run[0].Sequence, last.Sequence)
		} else {
			n.title = "More"
		}
	}
	if n.column = column; n.parent != nil {
		n.parent = cmp.Or(n.parent.folded, n.parent)
	}
	return n
}

// A Callout is a finding as it is listed under the drawing.
type Callout struct {
	Mark
	Detail string
}

// Callouts returns the gravest findings.
func (t *Timeline) Callouts() (callouts []Callout) {
	for _, finding := range t.Findings[:min(len(t.Findings), maxFindings)] {
		callouts = append(callouts, Callout{MarkOf(finding.Kind), finding.Detail})
	}
	return callouts
}

// MoreFindings counts those that Callouts leaves out.
func (t *Timeline) MoreFindings() uint64 { return uint64(max(len(t.Findings)-maxFindings, 0)) }

// Marks returns one mark for each kind of finding, gravest first.
func (t *Timeline) Marks() (marks []Mark) {
	for _, finding := range t.Findings {
		if mark := MarkOf(finding.Kind); !slices.Contains(marks, mark) {
			marks = append(marks, mark)
		}
	}
	return marks
}

// Guessed reports whether branches were told apart by their order of arrival alone.
func (t *Timeline) Guessed() bool {
	return slices.ContainsFunc(t.nodes, func(n *node) bool { return n.branch }) && t.Steps[0].Kind == entry.Root
}
