package sqlite

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/transparency-dev/tessera"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// maxWaitingBytes bounds memory while the disk stalls and clients give up and try again.
const maxWaitingBytes = 32 << 20

// crowdedPace bounds the wait for company, counted from the start of the commit before.
const crowdedPace = time.Millisecond

// The driver is the store as Tessera sees it.
type driver struct {
	*Store
	hooks store.Hooks
	// arrived wakes the commit loop, and grew the publisher.
	arrived, grew chan struct{}

	mu     sync.Mutex // Held across a request's items, so that indices follow the log's time.
	next   *group
	closed bool
}

// A group is the entries that share one commit.
type group struct {
	arrivals        []arrival
	requests, bytes int
	// gathered is closed when requests reaches expected.
	expected       int
	gathered, done chan struct{}
	err            error
}

func newGroup(room []arrival) *group {
	return &group{arrivals: room, gathered: make(chan struct{}), done: make(chan struct{})}
}

// Tessera looks for this method only at run time.
var _ interface {
	Appender(context.Context, *tessera.AppendOptions) (*tessera.Appender, tessera.LogReader, error)
} = (*driver)(nil)

var _ store.Backend = (*Store)(nil)

// Driver returns the store's Tessera driver.
func (s *Store) Driver(_ context.Context, hooks store.Hooks) (tessera.Driver, error) {
	s.driver = &driver{Store: s, hooks: hooks, next: newGroup(nil), arrived: make(chan struct{}, 1), grew: make(chan struct{}, 1)}
	return s.driver, s.seenLoaded()
}

// Appender starts committing and publishing, until ctx ends.
func (d *driver) Appender(ctx context.Context, options *tessera.AppendOptions) (*tessera.Appender, tessera.LogReader, error) {
	if _, err := d.writer.conn.ExecContext(ctx, `PRAGMA wal_autocheckpoint = 0`); err != nil {
		return nil, nil, err
	}
	_ = d.growAhead(ctx) // On a disk with no room for that, the log still serves what it has.
	d.workers.Go(func() { d.runFolds(ctx) })
	p := &publisher{driver: d, sign: options.CheckpointPublisher(d, d.hooks.Witnesses)}
	committed := func() { signal(d.grew) }
	if d.hooks.Witnesses == nil {
		// With nobody to wait for, signing is quicker than waking another goroutine.
		committed = func() { _ = p.publish(ctx); signal(d.grew) } // The signer reports its own refusal.
		if err := p.publish(ctx); err != nil {
			return nil, nil, err
		}
		d.workers.Go(func() { p.saveLazily(ctx) })
	} else {
		d.workers.Go(func() { p.runRounds(ctx, options.CheckpointInterval(), options.CheckpointRepublishInterval()) })
	}
	d.workers.Go(func() { d.runCommits(ctx, committed) })
	return &tessera.Appender{Add: refuseBareEntry}, d, nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// refuseBareEntry stands for Tessera's way in, which has no room for an entry's object.
func refuseBareEntry(context.Context, *tessera.Entry) tessera.IndexFuture {
	return func() (tessera.Index, error) { return tessera.Index{}, errors.ErrUnsupported }
}

// Append returns once the items are durable. The transaction decides which are duplicates.
func (s *Store) Append(ctx context.Context, items []store.Item) ([]store.Placement, error) {
	placements := make([]store.Placement, len(items))
	g, err := s.driver.join(items, placements)
	if err != nil {
		return nil, err
	}
	signal(s.driver.arrived)
	select {
	case <-g.done:
		return placements, g.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: the disk did not answer in time", store.ErrUnavailable)
	}
}

// join stamps items and adds them to the next commit, which completes their placements.
func (d *driver) join(items []store.Item, placements []store.Placement) (*group, error) {
	leaves := make([]byte, 0, len(items)*entry.MaxEvidenceSize)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.refusal(); err != nil {
		return nil, err
	}
	g, now := d.next, d.hooks.Clock(time.Time{})
	for i, item := range items {
		start := len(leaves)
		item.Leaf.LoggedAt = now
		leaves = item.Leaf.Append(leaves)
		placements[i].Leaf = slices.Clip(leaves[start:])
		g.arrivals = append(g.arrivals, newArrival(item, &placements[i]))
		g.bytes += len(leaves) - start + len(item.Object)
	}
	if g.requests++; g.requests == g.expected {
		close(g.gathered)
	}
	return g, nil
}

func (d *driver) refusal() error {
	if d.closed {
		return fmt.Errorf("%w: the log is shutting down", store.ErrUnavailable)
	}
	if d.next.bytes > maxWaitingBytes {
		return fmt.Errorf("%w: too much is waiting for the disk", store.ErrUnavailable)
	}
	return nil
}

// runCommits commits at once a request that finds the log idle. While requests
// overlap, it waits for as many more as it has just answered: back to back, commits
// of two or three entries would take a core for their syncs. A few clients that
// send in a loop are all back well before crowdedPace, and share every commit.
func (d *driver) runCommits(ctx context.Context, committed func()) {
	var spare []arrival
	for closed, crowded := false, false; !closed; {
		select {
		case <-d.arrived:
		case <-ctx.Done():
			closed = true
		}
		if crowded {
			runtime.Gosched() // Requests that are ready to run get to share this commit.
		}
		began, next := time.Now(), newGroup(spare)
		d.mu.Lock()
		g := d.next
		d.next, d.closed = next, closed
		d.mu.Unlock()
		if len(g.arrivals) > 0 {
			if g.err = d.report(d.commit(g.arrivals)); g.err == nil {
				committed()
			}
		}
		d.mu.Lock()
		next.expected = next.requests + g.requests
		crowded = g.requests > 0 && next.expected > 1
		d.mu.Unlock()
		close(g.done)
		clear(g.arrivals)
		spare = g.arrivals[:0]
		if crowded {
			pause(ctx, next.gathered, crowdedPace-time.Since(began))
		}
	}
}

// report passes on to the log a failure that cannot be tried again.
func (d *driver) report(err error) error {
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		d.hooks.Failed(err)
	}
	return err
}

// IntegratedSize implements tessera.LogReader.
func (d *driver) IntegratedSize(context.Context) (uint64, error) { return d.durable.Load().Size, nil }

// ReadTile implements tessera.LogReader.
func (d *driver) ReadTile(ctx context.Context, level, index uint64, partial uint8) ([]byte, error) {
	return d.Hashes(ctx, uint8(level), index, tiles.WidthOf(partial))
}

// ReadEntryBundle implements tessera.LogReader.
func (d *driver) ReadEntryBundle(ctx context.Context, index uint64, partial uint8) ([]byte, error) {
	return store.Bundle(ctx, d, index, tiles.WidthOf(partial))
}
