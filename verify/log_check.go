package verify

import (
	"context"
	"slices"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/verdict"
)

// A Stream is presented evidence, to be held against what the log has.
type Stream struct {
	// Name is what the report calls it, such as "lease" or "device gpu-0".
	Name string
	ID   entry.Hash
	// Leaves are the presented records, the one sweep, or every event of a
	// device, in order. An event needs Kind, Position, RollingRoot and OccurredAt.
	Leaves []entry.Leaf
	// Trusted are the signers whose entries speak for the stream.
	Trusted Keys
	// Prefix says that this is a copy of a history that is still going on.
	Prefix bool
	// Cadence, if set, replaces what a lease's first record states.
	Cadence time.Duration
}

// signer is the key that the presented evidence carries. A device's events have none.
func (s *Stream) signer() (Key, bool) { return s.Leaves[0].Signer, s.Leaves[0].Kind != entry.Root }

// counts reports whether a signer's entries can contradict the presented ones.
// The evidence's own signer can, even if nobody has vouched for it.
func (s *Stream) counts(signer Key) bool {
	own, signed := s.signer()
	return (signed && signer == own) || slices.Contains(s.Trusted, signer)
}

// Check holds presented streams against the log's proved histories, in one
// lookup, and adds its checks to report. It does not check the evidence itself.
// On a nil Log, it notes that completeness was not checked.
func (l *Log) Check(ctx context.Context, report *verdict.Report, now time.Time, streams ...Stream) {
	if l == nil {
		report.Caveat("completeness was not checked")
		report.Skip("whether anything was deleted, forked or reset: no log was given (--log-policy)")
		return
	}
	var answers []*history.History // Offline, the streams may have been saved one by one.
	groups := map[*history.History][]*Stream{}
	for i := range streams {
		stream := &streams[i]
		if len(stream.Leaves) == 0 {
			report.Unknown(stream.Name+" completeness", "nothing was presented to hold against the log")
			continue
		}
		var answer *history.History
		if l.Client == nil && len(l.Histories) > 0 {
			answer = l.savedFor(history.StreamKey(stream.ID))
		}
		if groups[answer] == nil {
			answers = append(answers, answer)
		}
		groups[answer] = append(groups[answer], stream)
	}
	for _, answer := range answers {
		l.checkTogether(ctx, report, now, groups[answer])
	}
}

func (l *Log) checkTogether(ctx context.Context, report *verdict.Report, now time.Time, streams []*Stream) {
	var keys []history.Key
	byID := map[entry.Hash][]*Stream{}
	for _, stream := range streams {
		keys, byID[stream.ID] = append(keys, history.StreamKey(stream.ID)), append(byID[stream.ID], stream)
		if signer, signed := stream.signer(); signed {
			keys = append(keys, history.PairKey(stream.ID, signer))
			if stream.Leaves[0].Kind == entry.Sweep {
				keys = append(keys, history.SignerKey(signer))
			}
		}
	}
	follow := func(key history.Key) bool {
		return slices.ContainsFunc(byID[key.Stream], func(s *Stream) bool { return s.counts(key.Signer) })
	}
	proved := l.lookup(ctx, report, now, query{keys: keys, follow: follow})
	if proved == nil {
		return
	}
	for _, stream := range streams {
		c := comparison{Log: l, Stream: stream, ctx: ctx, report: report, now: now, proved: proved}
		c.run()
	}
}

// held is what the log proves of one stream.
type held struct {
	entries   []entry.Logged // All those of the signers that count.
	strangers []entry.Logged // The first of each other signer that is not ignored.
	lacking   error          // Why that may not be all.
}

// gather reads a stream out of a proved history. The known signers' lists are
// read even if a flood has left the stream's own list unanswered.
func (l *Log) gather(proved *history.Proved, stream entry.Hash, counts func(Key) bool, known ...Key) (h held) {
	firsts, err := proved.List(history.StreamKey(stream))
	h.lacking = err
	seen := map[Key]bool{}
	for _, signer := range known {
		seen[signer] = true
	}
	for _, first := range firsts {
		switch {
		case seen[first.Signer]:
		case counts(first.Signer):
			known, seen[first.Signer] = append(known, first.Signer), true
		case !l.ignores(first.Signer):
			h.strangers = append(h.strangers, first)
		}
	}
	for _, signer := range known {
		entries, err := proved.List(history.PairKey(stream, signer))
		if h.entries = joined(h.entries, entries); err != nil {
			h.lacking = err
		}
	}
	return h
}

// joined and without change no list, and copy one only if they must: it may have millions of items.
func joined[List ~[]E, E any](a, b List) List {
	if len(a) == 0 {
		return slices.Clip(b)
	}
	return append(a, b...)
}

func without(entries []entry.Logged, drop func(entry.Logged) bool) []entry.Logged {
	if !slices.ContainsFunc(entries, drop) {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), drop)
}
