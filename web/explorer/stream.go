package explorer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/anchord/anchord/internal/page"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/verify"
)

const (
	signersRead = 4
	// How many of a stream's newest entries are read, for its own page and for a row of a list.
	pageWindow = 200
	rowWindow  = 16
)

// A summary is a stream as far as a bounded read shows it.
type summary struct {
	*page.Timeline
	// First is the first entry of the earliest signer that was read, and Last the newest entry read.
	First, Last entry.Logged
	Lease       history.Lease
	// Count is of the entries of the signers that were read, and SignerCount of all signers.
	Count, SignerCount uint64
	Partial            bool
	// Earlier has a page for each signer with entries before the window.
	Earlier []earlierPage
	State   page.Mark
}

type earlierPage struct {
	First  entry.Logged
	Before uint64
}

// Kind is what the stream is the history of.
func (s *summary) Kind() string {
	return [...]string{entry.Record: "Lease", entry.Sweep: "Sweep", entry.Root: "Device"}[s.First.Kind]
}

// Read counts the entries that the summary rests on.
func (s *summary) Read() uint64 { return uint64(len(s.Entries)) }

// readStream summarises the newest entries of a stream's newest signers.
func (x *explorer) readStream(ctx context.Context, id entry.Hash, window int) (*summary, error) {
	firsts, _, err := x.log.Index().List(ctx, history.StreamKey(id), 0, signersRead)
	if err != nil {
		return nil, err
	} else if len(firsts) == 0 {
		return nil, x.nothingUnder("stream")
	}
	return x.summarise(ctx, firsts, 0, window)
}

// summarise reads on from some signers' first entries in one stream.
func (x *explorer) summarise(ctx context.Context, firsts []entry.Logged, before uint64, window int) (*summary, error) {
	s := &summary{First: firsts[0], SignerCount: x.log.Index().Count(history.StreamKey(firsts[0].Stream))}
	stream := page.Stream{Unread: map[uint64]uint64{}, Linked: true}
	doubtful := map[uint64]bool{} // Entries before which a gap may only be unread.
	for i, first := range firsts {
		entries, count, err := x.log.Index().List(ctx, history.PairKey(first.Stream, first.Signer), before, window/len(firsts))
		if err != nil {
			return nil, err
		}
		if len(entries) > 0 && entries[0].Index > first.Index && uint64(len(entries))+1 < count {
			s.Earlier = append(s.Earlier, earlierPage{first, entries[0].Index})
		}
		if len(entries) == 0 || entries[0].Index > first.Index { // It has a lease's cadence, and tells who came first.
			entries = slices.Insert(entries, 0, first)
		}
		if unread := count - min(count, uint64(len(entries))); unread > 0 {
			if s.Partial = true; before == 0 {
				stream.Unread[first.Index] = unread
			}
			markDoubtful(doubtful, history.Timeline(entries), unread)
		}
		if last := entries[len(entries)-1]; last.Index >= s.Last.Index {
			s.Last = last
		}
		if i == 0 && first.Kind == entry.Record {
			s.Lease = history.LeaseOf(history.Timeline(entries))
		}
		stream.Entries, s.Count = append(stream.Entries, entries...), s.Count+count
	}
	rules := history.Rules{MaxDelay: verify.DefaultMaxDelay}
	if before == 0 { // An earlier page does not hold the ending.
		rules.Now = time.Now()
	}
	stream.Findings = slices.DeleteFunc(history.Findings(stream.Entries, rules), func(f history.Finding) bool {
		return f.Kind == history.Gap && doubtful[f.Entries[0]]
	})
	// A lease with two histories has no one state.
	forked := slices.ContainsFunc(stream.Findings, func(f history.Finding) bool { return f.Kind == history.Fork || f.Kind == history.SecondSigner })
	if s.First.Kind == entry.Record && before == 0 && !forked {
		s.State = stateOf(s.Lease, rules.Now)
	}
	s.Timeline = page.Draw(stream)
	return s, nil
}

// markDoubtful notes the gaps that the unread records could fill, taking the earliest first.
func markDoubtful(doubtful map[uint64]bool, line []*entry.Logged, unread uint64) {
	var next uint64
	for _, e := range line {
		if sequence := e.Position.Sequence; sequence > next && unread > 0 {
			doubtful[e.Index], unread = true, unread-min(unread, sequence-next)
		}
		next = e.Position.Sequence + 1
	}
}

func stateOf(lease history.Lease, now time.Time) page.Mark {
	status := lease.Status(now)
	tone := map[string]page.Tone{"running": page.Info, "stopping": page.Info, "overdue": page.Doubt, "wiped": page.Plain, "ended": page.Plain}[status]
	return page.Mark{Tone: tone, Text: status}
}

// Badges are the state and the findings, with neither said twice.
func (s *summary) Badges() []page.Mark {
	if s.State.Text == "" || s.State.Tone == page.Doubt {
		return s.Marks()
	}
	return append(s.Marks(), s.State)
}

func (x *explorer) stream(r *http.Request) (view, error) {
	var id entry.Hash
	if id.UnmarshalText([]byte(r.PathValue("id"))) != nil {
		return view{}, badAddress("a stream id of 64 hex digits")
	}
	var s *summary
	var err error
	alone := r.URL.Query().Has("from")
	if alone {
		s, err = x.readPair(r, id)
	} else {
		s, err = x.readStream(r.Context(), id, pageWindow)
	}
	if err != nil {
		return view{}, err
	}
	return view{"stream", fmt.Sprint(s.Kind(), " ", page.Short(id)), struct {
		*summary
		Alone, Paged, Crowded bool
	}{s, alone, alone && r.URL.Query().Has("before"), !alone && s.SignerCount > signersRead}}, nil
}

// readPair summarises one page of the entries of the signer whose first is at the index after "from=".
func (x *explorer) readPair(r *http.Request, id entry.Hash) (*summary, error) {
	end, err := before(r)
	if err != nil {
		return nil, err
	}
	wrong := badAddress("the index of a signer's first entry in this stream, after from=")
	from, err := checkpoint.ParseSize(r.URL.Query().Get("from"))
	if err != nil {
		return nil, wrong
	}
	// Only the index of an entry in the stream's own list can end a page of it.
	if _, _, err := x.log.Index().List(r.Context(), history.StreamKey(id), from, 1); errors.Is(err, index.ErrBadQuery) {
		return nil, wrong
	}
	first, err := x.log.Entry(r.Context(), from)
	if errors.Is(err, store.ErrNotFound) || err == nil && (first.Stream != id || first.Kind == entry.Seal) {
		return nil, wrong
	} else if err != nil {
		return nil, err
	}
	return x.summarise(r.Context(), []entry.Logged{first}, end, pageWindow)
}
