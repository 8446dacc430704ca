package log

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
)

// A Placement says where the log holds an object.
type Placement = store.Placement

// Append logs objects whose signatures the caller has checked, and returns once
// they are durable. If some are new, admit (which may be nil) is first told how
// many and may refuse them all. After any other error they may or may not be
// stored, and can safely be sent again.
func (l *Log) Append(ctx context.Context, objects []entry.Object, admit func(fresh int) error) ([]Placement, error) {
	if err := l.Halted(); err != nil {
		return nil, err
	}
	digests := make([]entry.Hash, len(objects))
	for i := range objects {
		digests[i] = objects[i].Leaf.Object
	}
	known, err := l.backend.Find(ctx, digests)
	if err != nil {
		return nil, err
	}
	items := make([]store.Item, 0, len(objects)-len(known))
	for i := range objects {
		if _, ok := known[digests[i]]; !ok {
			item := store.Item{Leaf: &objects[i].Leaf, Object: objects[i].Canonical}
			if l.config.NoArchive {
				item.Object = nil
			}
			items = append(items, item)
		}
	}
	if len(items) > 0 && admit != nil {
		if err := admit(len(items)); err != nil {
			return nil, err
		}
	}
	added, err := l.add(ctx, items)
	if err != nil {
		return nil, err
	}
	placements := make([]Placement, len(objects))
	for i := range placements {
		p := &placements[i]
		if p.Index, p.Duplicate = known[digests[i]]; !p.Duplicate {
			*p, added = added[0], added[1:]
		}
	}
	l.metrics.count(objects, placements)
	return placements, nil
}

func (l *Log) add(ctx context.Context, items []store.Item) ([]Placement, error) {
	if len(items) == 0 {
		return nil, nil
	}
	placements, err := l.backend.Append(ctx, items)
	if err != nil {
		return nil, cmp.Or(l.Halted(), err)
	}
	return placements, nil
}

// Cover waits for a checkpoint over all the placements, and fills in the leaves
// of duplicates. It returns ErrUnpublished if none comes within patience.
func (l *Log) Cover(ctx context.Context, patience time.Duration, placements []Placement) (Published, error) {
	var size uint64
	for _, p := range placements {
		size = max(size, p.Index+1)
	}
	published, err := l.Await(ctx, patience, size)
	for i := 0; i < len(placements) && err == nil; i++ {
		if p := &placements[i]; p.Duplicate {
			p.Leaf, err = l.leaf(ctx, p.Index)
		}
	}
	return published, err
}

// Await returns the latest checkpoint once it covers size entries, or
// ErrUnpublished if patience or ctx ends or the log halts first.
func (l *Log) Await(ctx context.Context, patience time.Duration, size uint64) (Published, error) {
	covered := func(s state) bool { return s.published.Note != nil && s.published.Size >= size }
	s := l.state.Load()
	if !covered(s) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		s, _ = l.state.Await(ctx, func(s state) bool { return covered(s) || s.halted != nil })
	}
	if !covered(s) {
		return Published{}, fmt.Errorf("%w: the latest is of size %d", ErrUnpublished, s.published.Size)
	}
	return s.published, nil
}
