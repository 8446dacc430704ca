// Package index follows a log and answers lookups under its seals.
//
// It works from memory: the stream map, and for each entry a link to the one before
// it in each of its lists. Its SQLite file only shortens a restart. That is written
// in sequence and in large batches, and is rebuilt from the log if it is missing,
// damaged or another log's. Entries and proofs are always read from the log.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// A Log is the part of [store.Reader] that an index needs.
type Log interface {
	Tree(ctx context.Context) (store.Tree, error)
	Leaves(ctx context.Context, from, to uint64) ([][]byte, error)
	Hashes(ctx context.Context, level uint8, index uint64, width int) ([]byte, error)
}

// limits trade memory and writing against how far back an index can answer and how long it restarts.
type limits struct {
	window      uint64 // How far another front end's seal may trail the entries that follow it.
	saveEvery   uint64 // The most entries to replay after a crash.
	keptSeals   int
	maxVersions int // Beyond this many, older seals are let go early.
}

var defaultLimits = limits{window: 1 << 17, saveEvery: 400_000, keptSeals: 256, maxVersions: 1 << 20}

// ErrMismatch means that the leaves that the index read do not hash to the log's tree.
var ErrMismatch = errors.New("the log's entries do not hash to its tree")

// An Index is safe for concurrent use.
type Index struct {
	log    Log
	prover *tiles.Prover
	logger *slog.Logger
	limits limits

	// advancing is held for a whole change. Its holder may read what mu guards.
	advancing sync.Mutex
	file      *file // Nil during Check.
	nextSave  uint64
	broken    error
	parsed    [tiles.Width]entry.Leaf
	awaited   map[uint64]uint64 // From a kept size to the index of a seal that is still to be read.

	mu       sync.RWMutex
	m        *history.Map
	links    links
	tally    tally
	latest   *Seal
	newSeals []sealRow // Not yet in the file.
}

// tally is what an index knows besides its map and links.
type tally struct {
	Counts      [entry.Seal + 1]uint64
	EvidenceEnd uint64
	Covered     uint64 // The largest size that any seal covers.
}

func newIndex(log Log, logger *slog.Logger, limits limits) *Index {
	return &Index{
		log: log, prover: tiles.NewProver(log.Hashes), logger: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		limits: limits, awaited: map[uint64]uint64{}, m: history.NewMap(limits.window),
	}
}

// Status describes an index at one moment.
type Status struct {
	Size uint64 // Entries read.
	Keys int
	// Counts has the number of entries of each entry.Kind.
	Counts [entry.Seal + 1]uint64
	// EvidenceEnd is beyond every entry read that is not a seal.
	EvidenceEnd uint64
	// Seal is the one that lookups are answered under: of those read, the one that covers most. It may be nil.
	Seal *Seal
}

// Unsealed reports whether the index has read evidence that its latest seal does not cover.
func (s Status) Unsealed() bool {
	return s.EvidenceEnd > 0 && (s.Seal == nil || s.Seal.Checkpoint.Size < s.EvidenceEnd)
}

// Status costs nothing that grows with the log.
func (x *Index) Status() Status {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return Status{x.m.Size(), x.m.Keys(), x.tally.Counts, x.tally.EvidenceEnd, x.latest}
}

// Advance reads the log up to size. That must be the size of a published checkpoint,
// because the seals among those entries are served from then on. It may be called
// again after any error. One that wraps history.ErrFalseSeal is given once: the
// index has then advanced, and never answers under that seal.
func (x *Index) Advance(ctx context.Context, size uint64) error {
	x.advancing.Lock()
	defer x.advancing.Unlock()
	return x.advance(ctx, size)
}

// MapRoot advances to a published checkpoint and returns the map root for its seal.
// The index can answer under that seal however late it is read, even after a restart.
func (x *Index) MapRoot(ctx context.Context, published checkpoint.Checkpoint) (entry.Hash, error) {
	x.advancing.Lock()
	defer x.advancing.Unlock()
	x.mu.Lock()
	x.m.Keep(published.Size)
	x.releaseOldSeals()
	x.mu.Unlock()
	if err := x.advance(ctx, published.Size); err != nil {
		return entry.Hash{}, err
	}
	if root, err := x.m.TreeRoot(published.Size); err != nil {
		return entry.Hash{}, err
	} else if root != published.Root {
		return entry.Hash{}, x.mismatch(published.Size)
	}
	view, err := x.m.View(published.Size)
	if err != nil {
		return entry.Hash{}, err
	}
	return view.Root(), nil
}

// mismatch stops the index until a restart, which goes back to the last state that matched.
func (x *Index) mismatch(size uint64) error {
	x.broken = fmt.Errorf("%w at size %d; run anchord fsck", ErrMismatch, size)
	return x.broken
}

func (x *Index) advance(ctx context.Context, size uint64) error {
	if x.broken != nil {
		return x.broken
	}
	if err := x.awaitLateSeals(ctx, size); err != nil {
		return err
	}
	return x.follow(ctx, size)
}

func (x *Index) follow(ctx context.Context, size uint64) error {
	var falseSeal error
	err := x.read(ctx, x.m.Size(), size, func(first uint64, data [][]byte) (err error) {
		leaves := x.parsed[:len(data)]
		for i := range data {
			if leaves[i], err = entry.Parse(data[i]); err != nil {
				return fmt.Errorf("entry %d: %w", first+uint64(i), err)
			}
		}
		for len(data) > 0 {
			n := x.add(data, leaves)
			if leaves[n-1].Kind == entry.Seal {
				falseSeal = cmp.Or(falseSeal, x.noticeSeal(x.m.Size()-1, data[n-1]))
			}
			data, leaves = data[n:], leaves[n:]
		}
		return x.saveIfDue(ctx)
	})
	return errors.Join(falseSeal, err)
}

// read hands over the leaves from index from up to to, a bundle at a time.
func (x *Index) read(ctx context.Context, from, to uint64, take func(first uint64, leaves [][]byte) error) error {
	for from < to {
		end := min(to, from-from%tiles.Width+tiles.Width)
		leaves, err := x.leaves(ctx, from, end)
		if err == nil {
			err = take(from, leaves)
		}
		if err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (x *Index) leaves(ctx context.Context, from, to uint64) ([][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	leaves, err := x.log.Leaves(ctx, from, to)
	if err == nil && uint64(len(leaves)) != to-from {
		err = fmt.Errorf("got %d", len(leaves))
	}
	if err != nil {
		return nil, fmt.Errorf("reading entries %d to %d: %w", from, to-1, err)
	}
	return leaves, nil
}

// add takes leaves up to and including the first seal, and counts them.
func (x *Index) add(data [][]byte, leaves []entry.Leaf) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i := range leaves {
		if i%history.PrefetchLen == 0 {
			x.m.Prefetch(leaves[i:min(i+history.PrefetchLen, len(leaves))])
		}
		x.links.push(x.m.Add(data[i], &leaves[i]))
		if x.tally.Counts[leaves[i].Kind]++; leaves[i].Kind == entry.Seal {
			return i + 1
		}
		x.tally.EvidenceEnd = x.m.Size()
	}
	return len(leaves)
}
