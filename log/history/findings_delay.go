package history

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/log/entry"
)

// A LateRun is consecutive records that all reached the log late.
type LateRun struct {
	First   *entry.Logged
	Reached time.Time // When the first reached the log, itself or under a later one.
	Count   int
	Limit   time.Duration
}

func (r LateRun) String() string {
	text := fmt.Sprintf("%s is dated %s but reached the log at %s, %s later; the limit is %s", Name(&r.First.Leaf),
		Stamp(r.First.OccurredAt), Stamp(r.Reached), r.Reached.Sub(r.First.OccurredAt).Round(time.Second), r.Limit)
	if r.Count > 1 {
		text += fmt.Sprintf(", and the next %d came late too", r.Count-1)
	}
	return text
}

// LateRuns finds the entries of a hash chain that reached the log more than
// limit after their own time. An entry commits to all before it, so those have
// reached the log by then. LoggedAt is zero where an entry was not itself anchored.
func LateRuns(chain []*entry.Logged, limit time.Duration) (runs []LateRun) {
	var reached time.Time
	inRun := false
	for _, e := range slices.Backward(chain) {
		if !e.LoggedAt.IsZero() && (reached.IsZero() || e.LoggedAt.Before(reached)) {
			reached = e.LoggedAt
		}
		late := limit > 0 && !reached.IsZero() && reached.Sub(e.OccurredAt) > limit
		if late && !inRun {
			runs = append(runs, LateRun{Limit: limit})
		}
		if inRun = late; late {
			run := &runs[len(runs)-1]
			run.First, run.Reached, run.Count = e, reached, run.Count+1
		}
	}
	slices.Reverse(runs)
	return runs
}
