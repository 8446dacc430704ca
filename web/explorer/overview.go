package explorer

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/anchord/anchord/internal/page"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/entry"
)

// Recent findings come from the last streams to be written among the last entries.
const (
	recentEntries = 1024
	recentStreams = 32
	recentShown   = 8
	// recentLife is how long every visitor shares one reading of them.
	recentLife = 2 * time.Second
)

// recent is the part of the overview that reads entries.
type recent struct {
	Size, Records, Sweeps, Roots, Seals uint64

	Chart    *chart
	Examined uint64
	// Troubled streams have findings. Others are the newest few with none.
	Troubled, Others []*summary
}

type recentCache struct {
	mu      sync.Mutex
	value   *recent
	expires time.Time
}

// A witness is what the public may know of one: its errors can name addresses.
type witness struct {
	Name       string
	State      page.Mark
	Size       uint64
	CosignedAt time.Time
}

type overview struct {
	*recent
	Published   log.Published
	PublishedAt time.Time // Zero if nothing says.
	HasQuorum   bool
	Witnesses   []witness
	WitnessesUp int
}

func (x *explorer) overview(r *http.Request) (_ view, err error) {
	o := overview{Published: x.log.Published(), HasQuorum: x.log.Policy().HasQuorum()}
	if o.recent, err = x.cachedRecent(r.Context()); err != nil {
		return view{}, err
	}
	if o.PublishedAt = o.Published.Seen; o.PublishedAt.IsZero() {
		stored, _ := x.log.Policy().Verify(o.Published.Note) // With no checkpoint, there is no time.
		o.PublishedAt = stored.WitnessedAt
	}
	for _, status := range x.log.Witnesses() {
		state := page.Mark{Tone: page.Plain, Text: "waiting"}
		if status.Up() {
			state = page.Mark{Tone: page.Good, Text: "cosigning"}
			o.WitnessesUp++
		} else if status.Problem != "" {
			state = page.Mark{Tone: page.Bad, Text: "failing"}
		}
		o.Witnesses = append(o.Witnesses, witness{status.Name, state, status.Size, status.CosignedAt})
	}
	return view{"overview", "Overview", o}, nil
}

func (x *explorer) cachedRecent(ctx context.Context) (*recent, error) {
	cache := &x.recent
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if time.Now().After(cache.expires) {
		value, err := x.readRecent(ctx)
		if err != nil {
			return nil, err
		}
		cache.value, cache.expires = value, time.Now().Add(recentLife)
	}
	return cache.value, nil
}

func (x *explorer) readRecent(ctx context.Context) (_ *recent, err error) {
	status := x.log.Index().Status()
	counts, end := status.Counts, status.EvidenceEnd
	r := &recent{Size: status.Size, Records: counts[entry.Record], Sweeps: counts[entry.Sweep], Roots: counts[entry.Root], Seals: counts[entry.Seal]}
	if end == 0 {
		return r, nil
	}
	if r.Chart, err = x.chart(ctx, r.Size); err != nil {
		return nil, err
	}
	leaves, err := x.log.Store().Leaves(ctx, end-min(end, recentEntries), end)
	if err != nil {
		return nil, err
	}
	seen := map[entry.Hash]bool{}
	for _, data := range slices.Backward(leaves) {
		leaf, err := entry.Parse(data)
		if err != nil {
			return nil, err
		} else if leaf.Kind == entry.Seal || seen[leaf.Stream] {
			continue
		}
		seen[leaf.Stream] = true
		s, err := x.readStream(ctx, leaf.Stream, rowWindow)
		if err != nil {
			return nil, err
		}
		if len(s.Findings) > 0 {
			r.Troubled = append(r.Troubled, s)
		} else {
			r.Others = append(r.Others, s)
		}
		if r.Examined++; r.Examined == recentStreams {
			break
		}
	}
	gravity := func(s *summary) int {
		return slices.Index([]page.Tone{page.Bad, page.Doubt, page.Info}, s.Marks()[0].Tone)
	}
	slices.SortStableFunc(r.Troubled, func(a, b *summary) int { return gravity(a) - gravity(b) })
	r.Others = r.Others[:min(len(r.Others), recentShown)]
	return r, nil
}
