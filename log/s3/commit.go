package s3

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/transparency-dev/tessera"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
)

const (
	// A commit takes requests until it has this many entries or bytes of objects.
	commitEntries, commitBytes = 4096, 4 << 20
	// commitInterval spaces the commits that are not full. Each costs a write to
	// S3, and no proof comes sooner than the next second's checkpoint anyway.
	commitInterval = 50 * time.Millisecond
	commitTimeout  = 3 * patience
)

// A request is one call of Append.
type request struct {
	items  []store.Item
	placed []store.Placement
	done   chan error
}

// Append returns once the items are numbered in MySQL, with their objects in the archive.
func (s *Store) Append(ctx context.Context, items []store.Item) ([]store.Placement, error) {
	r := &request{items, make([]store.Placement, len(items)), make(chan error, 1)}
	for queue := s.driver.requests; ; {
		if err := s.troubled(); err != nil {
			return nil, err
		}
		select {
		case queue <- r:
			queue = nil
		case <-time.After(time.Second): // A commit is slower to give up on a silent store than the watcher.
		case err := <-r.done:
			if err != nil {
				return nil, err
			}
			return r.placed, nil
		case <-s.driver.stopped:
			return nil, unavailable("the log", errors.New("it is shutting down"))
		case <-ctx.Done():
			return nil, unavailable("waiting for a commit", ctx.Err())
		}
	}
}

func (d *driver) runCommits(ctx context.Context) {
	defer close(d.stopped)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case first := <-d.requests:
			began := time.Now()
			group, full := d.gather(first)
			err := d.troubled()
			if err == nil {
				err = d.report(d.commit(group))
			}
			for _, r := range group {
				r.done <- err
			}
			if !full {
				sleep(ctx, commitInterval-time.Since(began))
			}
		}
	}
}

func (d *driver) gather(r *request) (group []*request, full bool) {
	for entries, bytes := 0, 0; ; {
		group, entries = append(group, r), entries+len(r.items)
		for _, item := range r.items {
			bytes += len(item.Object)
		}
		if entries >= commitEntries || bytes >= commitBytes {
			return group, true
		}
		select {
		case r = <-d.requests:
		default:
			return group, false
		}
	}
}

// commit outlives its requests' contexts and the log's, so that it ends its turn if it can.
func (d *driver) commit(group []*request) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	for p := d.furthest(); p.next-p.tree.Size > maxBacklog; p = d.furthest() {
		if !sleep(ctx, pollInterval) {
			return unavailable("Tessera", errors.New("too many entries are waiting for the tree"))
		}
	}
	objects, digests := pack{}, []entry.Hash{}
	for _, r := range group {
		for _, item := range r.items {
			if item.Leaf.Kind != entry.Seal {
				digests = append(digests, item.Leaf.Object)
			}
			if _, again := objects[item.Leaf.Object]; !again && item.Object != nil {
				objects[item.Leaf.Object] = item.Object
			}
		}
	}
	id, err := d.writePack(ctx, objects)
	if err != nil {
		return err
	}
	return d.inTurn(ctx, func(t *turn) error {
		known, err := lookUp(ctx, t, digests)
		if err != nil {
			return err
		}
		added, err := d.sequence(ctx, t, group, known)
		if err != nil {
			return err
		}
		err = t.list(ctx, added, func(digest entry.Hash) packID {
			if objects[digest] == nil {
				return ""
			}
			return id
		})
		switch {
		case err != nil || id == "":
			return err
		case len(known) > 0:
			return t.release(ctx, id)
		default:
			return t.fasten(ctx, id)
		}
	})
}

// sequence has Tessera number each item that is not known, and sets the requests' placements.
func (d *driver) sequence(ctx context.Context, t *turn, group []*request, known listings) ([]entry.Logged, error) {
	var fresh []*tessera.Entry
	var added []entry.Logged
	// Both give places in fresh.
	places, waiting := map[entry.Hash]int{}, map[*store.Placement]int{}
	now := d.hooks.Clock(t.loggedAt)
	for _, r := range group {
		for i, item := range r.items {
			placed, leaf := &r.placed[i], item.Leaf
			row, isKnown := known[leaf.Object]
			place, again := places[leaf.Object]
			switch isSeal := leaf.Kind == entry.Seal; {
			case isSeal && t.sealed > 0 && sealedSize(leaf) <= t.sealed:
				*placed = store.Placement{Index: t.seal, Duplicate: true}
			case !isSeal && isKnown:
				*placed = store.Placement{Index: row.index, Duplicate: true}
			case !isSeal && again:
				*placed, waiting[placed] = store.Placement{Duplicate: true}, place
			default:
				leaf.LoggedAt = now
				*placed = store.Placement{Leaf: leaf.Marshal()}
				places[leaf.Object], waiting[placed] = len(fresh), len(fresh)
				fresh, added = append(fresh, tessera.NewEntry(placed.Leaf)), append(added, entry.Logged{Leaf: *leaf})
			}
		}
	}
	indices, err := d.number(ctx, fresh)
	if err != nil {
		return nil, err
	}
	for placed, place := range waiting {
		placed.Index, added[place].Index = indices[place].Index, indices[place].Index
	}
	slices.SortFunc(added, func(a, b entry.Logged) int { return cmp.Compare(a.Index, b.Index) })
	return added, nil
}

// number passes entries to Tessera, whose queue heeds no context.
func (d *driver) number(ctx context.Context, entries []*tessera.Entry) ([]tessera.Index, error) {
	var indices []tessera.Index
	done := make(chan error, 1)
	go func() {
		futures := make([]tessera.IndexFuture, len(entries))
		for i, e := range entries {
			futures[i] = d.inner.Add(ctx, e)
		}
		// Every future is awaited, so that the turn does not end while Tessera still works on it.
		var failed error
		for _, future := range futures {
			index, err := future()
			indices, failed = append(indices, index), cmp.Or(failed, err)
		}
		done <- failed
	}()
	select {
	case err := <-done:
		return indices, unavailable("Tessera", err)
	case <-ctx.Done():
		return nil, unavailable("Tessera", ctx.Err())
	}
}
