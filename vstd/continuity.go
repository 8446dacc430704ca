package vstd

import (
	"maps"
	"slices"
	"time"

	"github.com/anchord/anchord/verdict"
)

// A Continuity is what rules C1 to C14 made of one record.
type Continuity struct {
	Device         string
	Verdict        verdict.Verdict
	Timeline       Timeline
	VerifiedEvents int

	record *Record
	// givenKeys is the verdict had every skipped envelope verified (S4).
	givenKeys verdict.Verdict
}

// An epochState is a declared epoch and the last of its events seen so far.
type epochState struct {
	reset    *Reset
	last     *Event
	lastTime time.Time
}

type recordChecker struct {
	*checker
	*Continuity
	name    label
	epochs  map[Epoch]*epochState
	anchors map[string]*Anchor
}

func (c *checker) checkRecord(record *Record) *Continuity {
	judgements := c.judgeEvents(record.Events)
	r := recordChecker{
		checker: c, name: label{"the record of", record.Device},
		Continuity: &Continuity{
			Device: record.Device, Timeline: record.Timeline(), record: record,
			Verdict: verdict.Pass, givenKeys: verdict.Pass,
		},
		epochs:  make(map[Epoch]*epochState, len(record.Resets)),
		anchors: make(map[string]*Anchor, len(record.Anchors)),
	}
	r.declareEpochs()
	r.checkUniqueness()
	r.checkEvents()
	for i, j := range judgements() {
		if event := &record.Events[i]; r.signed(j, event.place(), event.Signature) {
			r.VerifiedEvents++
		}
	}
	r.checkAnchors()
	r.checkResets()
	return r.Continuity
}

func (r *recordChecker) lower(v verdict.Verdict) {
	r.Verdict, r.givenKeys = verdict.Worst(r.Verdict, v), verdict.Worst(r.givenKeys, v)
}

func (r *recordChecker) fail(rule Rule, format string, args ...any) {
	r.lower(verdict.Fail)
	r.checker.fail(rule, format, args...)
}

func (r *recordChecker) gap(rule Rule, format string, args ...any) {
	r.lower(verdict.Unknown)
	r.warn(rule, format, args...)
}

// signed weighs what became of one envelope (C10, S3).
func (r *recordChecker) signed(j judgement, what place, envelope *Envelope) bool {
	switch {
	case j == verified:
		return true
	case j.skipped():
		r.Verdict = verdict.Worst(r.Verdict, verdict.Unknown)
	case j == unsigned:
		r.lower(verdict.Unknown)
	default:
		r.lower(verdict.Fail)
	}
	r.explain(C10, j, what, envelope)
	return false
}

func (r *recordChecker) declareEpochs() {
	for i := range r.record.Resets {
		reset := &r.record.Resets[i]
		if reset.Device != r.Device {
			r.fail(C1, "%s declares epoch %.40s of %.100q", r.name, reset.Epoch, reset.Device)
		}
		if r.epochs[reset.Epoch] != nil {
			r.fail(C2, "%s declares epoch %.40s twice", r.name, reset.Epoch)
		}
		r.epochs[reset.Epoch] = &epochState{reset: reset}
	}
}

func (r *recordChecker) checkUniqueness() {
	ids := make(set[string], len(r.Timeline))
	for i, event := range r.Timeline {
		switch fresh := ids.add(event.ID); {
		case i > 0 && event.Position == r.Timeline[i-1].Position && event.RollingRoot != r.Timeline[i-1].RollingRoot:
			r.fail(C3, "fork: %s has two different events at %s", r.name, event.Position)
		case i > 0 && event.Position == r.Timeline[i-1].Position:
			r.fail(C3, "replay: %s appears twice", event.place())
		case !fresh:
			r.fail(C3, "%s reuses the id %.100q", event.place(), event.ID)
		}
	}
}

func (r *recordChecker) checkEvents() {
	events := r.record.Events
	if len(events) == 0 {
		r.gap(C6, "%s has no events", r.name)
	}
	for i := range events {
		event := &events[i]
		if event.Device != r.Device {
			r.fail(C1, "%s holds %s", r.name, event.place())
		}
		if i > 0 && event.Epoch.Compare(events[i-1].Epoch) < 0 {
			r.fail(C4, "%s follows an event of epoch %.40s", event.place(), events[i-1].Epoch)
		}
		if epoch := r.epochs[event.Epoch]; epoch != nil {
			r.checkLink(epoch, event)
		} else {
			r.fail(C2, "%s lies in an epoch that no reset declares", event.place())
		}
	}
}

// checkLink holds an event against the one before it in its epoch.
func (r *recordChecker) checkLink(epoch *epochState, event *Event) {
	previous := epoch.last
	epoch.last = event
	if now, ok := event.Timestamp.Time(); !ok {
		r.fail(C5, "%s is dated %.64q, which is not a time with an offset", event.place(), event.Timestamp)
	} else {
		if previous != nil && now.Before(epoch.lastTime) {
			r.fail(C5, "the clock goes back to %.64s for %s", event.Timestamp, event.place())
		}
		epoch.lastTime = now
	}

	if previous == nil {
		if !event.Type.opensEpoch() {
			r.fail(C6, "%s is the epoch's first, but %s opens no epoch", event.place(), event.Type)
		}
		if event.Sequence != 0 {
			r.gap(C7, "MISSING_PREFIX: %s lacks sequences 0 to %d of epoch %.40s", r.name, event.Sequence-1, event.Epoch)
		}
		if event.PreviousRoot != epoch.reset.GenesisRoot() {
			r.fail(C9, "%s does not link to its epoch's genesis root", event.place())
		}
		return
	}
	if event.Sequence <= previous.Sequence {
		r.fail(C8, "%s follows sequence %d", event.place(), previous.Sequence)
	} else if event.Sequence-previous.Sequence > 1 {
		r.gap(C8, "MISSING_EVENT: %s lacks sequences %d to %d of epoch %.40s", r.name, previous.Sequence+1, event.Sequence-1, event.Epoch)
	}
	if event.PreviousRoot != previous.RollingRoot {
		r.fail(C9, "%s does not link to the event before it, at sequence %d", event.place(), previous.Sequence)
	}
}

func (r *recordChecker) checkAnchors() {
	for i := range r.record.Anchors {
		anchor := &r.record.Anchors[i]
		if anchor.Device != r.Device {
			r.fail(C1, "%s lists %s", r.name, anchor.place())
		}
		if r.anchors[anchor.ID] != nil {
			r.fail(C12, "%s lists the anchor id %.100q twice", r.name, anchor.ID)
		}
		r.anchors[anchor.ID] = anchor
		if event := r.Timeline.At(anchor.Position); event == nil {
			r.fail(C12, "%s has no event", anchor.place())
		} else if event.RollingRoot != anchor.RollingRoot {
			r.fail(C12, "%s has another root than the event there", anchor.place())
		}
		r.signed(r.judgeAnchor(anchor), anchor.place(), &anchor.Signature)
	}
}

func (r *recordChecker) checkResets() {
	var prior *epochState
	for _, number := range slices.SortedFunc(maps.Keys(r.epochs), Epoch.Compare) {
		epoch := r.epochs[number]
		if prior != nil {
			r.checkReset(epoch.reset, prior)
		} else if epoch.reset.PriorEpoch != nil || epoch.reset.PriorRoot != "" {
			r.fail(C11, "%s starts at epoch %.40s, which names an earlier one", r.name, number)
		}
		prior = epoch
	}
}

func (r *recordChecker) checkReset(reset *Reset, prior *epochState) {
	name := place{"the reset", r.Device, Position{Epoch: reset.Epoch}}
	if reset.PriorEpoch == nil || *reset.PriorEpoch != prior.reset.Epoch {
		r.fail(C11, "%s does not name epoch %.40s as the one before", name, prior.reset.Epoch)
	}
	if prior.last == nil {
		r.gap(C11, "RESET_WITHOUT_PRIOR_HISTORY: %s follows an epoch with no events", name)
	} else if !reset.PriorRoot.is(prior.last.RollingRoot) {
		r.fail(C11, "%s does not name the root of the last event before it, at %s", name, prior.last.Position)
	}
	switch anchor := r.anchors[reset.AnchorID]; {
	case reset.AnchorID == "":
		r.gap(C13, "RESET_WITHOUT_EXTERNAL_ANCHOR: %s names no anchor, so it could hide events", name)
	case anchor == nil:
		r.fail(C14, "%s names the anchor %.100q, which the record does not list", name, reset.AnchorID)
	case !reset.PriorRoot.is(anchor.RollingRoot):
		r.fail(C14, "%s names the anchor %.100q, which is of another root", name, reset.AnchorID)
	}
}
