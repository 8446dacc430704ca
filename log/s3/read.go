package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// parallelism is how many requests to S3 one call may have in flight.
const parallelism = 8

// progress is how far Tessera has numbered, integrated and published entries.
type progress struct {
	next      uint64
	tree      store.Tree
	published publication
}

// A publication tells one stored checkpoint from the next. It is zero before the first.
type publication struct{ second, size int64 }

var errWentBack = errors.New("MySQL has gone back in time, as after a restore or a failover to a replica that lagged")

// progress asks MySQL, and holds the answer against those before.
func (s *Store) progress(ctx context.Context, db session) (p progress, err error) {
	before := s.furthest()
	var root []byte
	err = scan(ctx, db, `SELECT s.next, i.seq, i.rootHash, p.publishedAt, COALESCE(p.size, -1) FROM SeqCoord s, IntCoord i, PubCoord p`, nil,
		&p.next, &p.tree.Size, &root, &p.published.second, &p.published.size)
	copy(p.tree.Root[:], root)
	switch {
	case err != nil:
		return p, err
	case p.next < p.tree.Size:
		return p, fmt.Errorf("%w: MySQL has numbered %d entries, but its tree has %d", ErrDamaged, p.next, p.tree.Size)
	case p.next < before.next:
		return p, fmt.Errorf("%w: it has %d entries, and had %d", errWentBack, p.next, before.next)
	}
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	if p.next >= s.seen.next && p.tree.Size >= s.seen.tree.Size {
		s.seen = p
	}
	return p, nil
}

func (s *Store) furthest() progress {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	return s.seen
}

// Tree returns the tree that the bucket's tiles now reach.
func (s *Store) Tree(ctx context.Context) (store.Tree, error) {
	p, err := s.progress(ctx, s.db)
	return p.tree, err
}

// NextIndex is beyond every entry that any front end has acknowledged.
func (s *Store) NextIndex(ctx context.Context) (uint64, error) {
	if err := s.troubled(); err != nil {
		return 0, err
	}
	p, err := s.progress(ctx, s.db)
	return p.next, err
}

// storedWidth returns a width, no less than the one wanted, at which Tessera has written a tile.
func (s *Store) storedWidth(ctx context.Context, id tileID, wanted int) (int, error) {
	width := tiles.WidthAt(id.level, id.index, s.furthest().tree.Size)
	if width < wanted {
		tree, err := s.Tree(ctx)
		if err != nil {
			return 0, err
		}
		width = tiles.WidthAt(id.level, id.index, tree.Size)
	}
	if wanted < 1 || width < wanted {
		return 0, store.ErrNotFound
	}
	return width, nil
}

type tileID struct {
	level uint8
	index uint64
}

func (id tileID) hashesPath(width int) string {
	return layout.TilePath(uint64(id.level), id.index, uint8(width))
}

func (id tileID) bundlePath(width int) string { return layout.EntriesPath(id.index, uint8(width)) }

// fetch returns a tile or bundle of at least the wanted width, and the width that it should have.
func (s *Store) fetch(ctx context.Context, id tileID, wanted int, path func(width int) string) ([]byte, int, error) {
	width, err := s.storedWidth(ctx, id, wanted)
	if err != nil {
		return nil, 0, err
	}
	data, err := s.public.get(ctx, path(width))
	if errors.Is(err, fs.ErrNotExist) && width < tiles.Width {
		width = tiles.Width // Partial tiles are deleted once the full one is published.
		data, err = s.public.get(ctx, path(width))
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %s is missing", ErrDamaged, s.public.url(path(wanted)))
	}
	return data, width, err
}

// Hashes returns the first width hashes of a tile.
func (s *Store) Hashes(ctx context.Context, level uint8, index uint64, width int) ([]byte, error) {
	id, length := tileID{level, index}, width*tlog.HashSize
	if hashes, _ := s.tiles.Get(id); width > 0 && len(hashes) >= length {
		return hashes[:length:length], nil
	}
	hashes, stored, err := s.fetch(ctx, id, width, id.hashesPath)
	if err != nil {
		return nil, err
	}
	if len(hashes) != stored*tlog.HashSize {
		return nil, fmt.Errorf("%w: %s has %d bytes", ErrDamaged, s.public.url(id.hashesPath(stored)), len(hashes))
	}
	s.tiles.Add(id, hashes)
	return hashes[:length:length], nil
}

// bundle returns the first width leaves of a bundle.
func (s *Store) bundle(ctx context.Context, index uint64, width int) ([][]byte, error) {
	if leaves, _ := s.bundles.Get(index); len(leaves) >= width {
		return leaves[:width], nil
	}
	id := tileID{0, index}
	data, stored, err := s.fetch(ctx, id, width, id.bundlePath)
	if err != nil {
		return nil, err
	}
	leaves, err := entry.SplitBundle(data)
	if err != nil || len(leaves) != stored {
		return nil, fmt.Errorf("%w: %s does not hold %d whole entries", ErrDamaged, s.public.url(id.bundlePath(stored)), stored)
	}
	s.bundles.Add(index, leaves)
	return leaves[:width], nil
}

// Leaves returns the leaves from index from up to but not including to.
func (s *Store) Leaves(ctx context.Context, from, to uint64) ([][]byte, error) {
	if from > to {
		return nil, store.ErrNotFound
	} else if to == 0 {
		return nil, nil
	}
	first, last := from/tiles.Width, (to-1)/tiles.Width
	if _, err := s.storedWidth(ctx, tileID{0, last}, tiles.WidthAt(0, last, to)); err != nil || from == to {
		return nil, err
	}
	bundles := make([][][]byte, last-first+1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i := range bundles {
		group.Go(func() (err error) {
			index := first + uint64(i)
			bundles[i], err = s.bundle(ctx, index, tiles.WidthAt(0, index, to))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	bundles[0] = bundles[0][from%tiles.Width:]
	return slices.Concat(bundles...), nil
}

// ReadCheckpoint returns the bucket's checkpoint, or fs.ErrNotExist.
func (s *Store) ReadCheckpoint(ctx context.Context) ([]byte, error) {
	return s.public.get(ctx, layout.CheckpointPath)
}

// checkpointAt returns the bucket's checkpoint, or nil if as of p there rightly is none.
func (s *Store) checkpointAt(ctx context.Context, p progress) ([]byte, error) {
	note, err := s.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) && p.published.second == 0 {
		return nil, nil
	}
	return note, err
}
