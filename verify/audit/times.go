package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

// TimeSlack allows for clocks that differ and for a slow round of witnessing.
const TimeSlack = 2 * time.Minute

const maxMisdated = 1000

// Times holds the log's times against the witnesses'. An entry arrived after
// they last cosigned a tree without it, and before they cosigned one with it.
type Times struct {
	// Misdated are the entries whose time lies outside those bounds.
	Misdated []Span `json:"misdated,omitzero"`
	// LongestWait is the most by which the log's time precedes the witnesses'. An
	// outage of the witnesses causes that, and so would backdating in an idle log.
	LongestWait   time.Duration `json:"longest_wait_ns"`
	LongestWaitAt uint64        `json:"longest_wait_at"`

	// The last witnessed tree, and the entries that came after it.
	Size    uint64    `json:"size"`
	Floor   time.Time `json:"floor,omitzero"`
	Pending []Run     `json:"pending,omitzero"`
}

// A Span is the entries from First to Last, inclusive.
type Span struct {
	First  uint64 `json:"first"`
	Last   uint64 `json:"last"`
	Detail string `json:"detail"`
}

// A Run is consecutive entries that the log dated within one second.
type Run struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	Unix  int64  `json:"unix"`
}

// Misdating returns the span that holds an entry, if its time is false.
func (t *Times) Misdating(index uint64) (Span, bool) {
	if i := slices.IndexFunc(t.Misdated, func(s Span) bool { return s.First <= index && index <= s.Last }); i >= 0 {
		return t.Misdated[i], true
	}
	return Span{}, false
}

func (t *Times) logged(e *entry.Logged) {
	if last := len(t.Pending) - 1; last >= 0 && t.Pending[last].Unix == e.LoggedAt.Unix() {
		t.Pending[last].Last = e.Index
	} else {
		t.Pending = append(t.Pending, Run{e.Index, e.Index, e.LoggedAt.Unix()})
	}
}

// witnessed judges the entries that a cosigned checkpoint is the first to cover.
func (t *Times) witnessed(tree checkpoint.Verified) {
	if tree.WitnessedAt.IsZero() || tree.Size < t.Size {
		return
	}
	for len(t.Pending) > 0 && t.Pending[0].First < tree.Size {
		run := t.Pending[0]
		if t.Pending[0].First = tree.Size; run.Last < tree.Size {
			t.Pending = t.Pending[1:]
		}
		run.Last = min(run.Last, tree.Size-1)
		switch at := time.Unix(run.Unix, 0); {
		case at.Before(t.Floor.Add(-TimeSlack)):
			t.misdate(run, "at %s the witnesses still cosigned a tree without it", t.Floor)
		case at.After(tree.WitnessedAt.Add(TimeSlack)):
			t.misdate(run, "the witnesses had cosigned it by %s", tree.WitnessedAt)
		case tree.WitnessedAt.Sub(at) > t.LongestWait:
			t.LongestWait, t.LongestWaitAt = tree.WitnessedAt.Sub(at), run.First
		}
	}
	if t.Size = tree.Size; tree.WitnessedAt.After(t.Floor) {
		t.Floor = tree.WitnessedAt
	}
}

func (t *Times) misdate(run Run, format string, bound time.Time) {
	// Neighbours may have a seal between them. Past the limit, the last span takes in the rest.
	if last := len(t.Misdated) - 1; last >= 0 && (run.First <= t.Misdated[last].Last+2 || last+1 == maxMisdated) {
		t.Misdated[last].Last = run.Last
		return
	}
	detail := fmt.Sprintf("the log dates entry %d at %s, but "+format, run.First, history.Stamp(time.Unix(run.Unix, 0)), history.Stamp(bound))
	t.Misdated = append(t.Misdated, Span{run.First, run.Last, detail})
}
