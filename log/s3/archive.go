package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/anchord/anchord/log/entry"
)

const (
	// abandonedAge is when a loose pack can no longer belong to a commit in progress, even a frozen front end's.
	abandonedAge = 10 * time.Minute
	tidyInterval = 2 * time.Second
)

// writePack stores a pack, if it holds anything. It is loose until a turn lists
// its objects, and is noted as such first, so that no copy can escape an erasure.
func (s *Store) writePack(ctx context.Context, p pack) (packID, error) {
	if len(p) == 0 {
		return "", nil
	}
	id := newPackID()
	if err := exec(ctx, s.db, `INSERT INTO anchord_loose_packs VALUES (?, UNIX_TIMESTAMP())`, id.column()); err != nil {
		return "", err
	}
	return id, s.archive.put(ctx, id.path(), p.marshal(), privateHeaders)
}

// fasten notes that the listings lead to everything in a pack.
func (t *turn) fasten(ctx context.Context, id packID) error {
	return exec(ctx, t, `DELETE FROM anchord_loose_packs WHERE pack = ?`, id.column())
}

// release notes that a pack has second copies, which may be tidied away at once.
func (t *turn) release(ctx context.Context, id packID) error {
	return exec(ctx, t, `UPDATE anchord_loose_packs SET since = 0 WHERE pack = ?`, id.column())
}

// loosePacks returns those of at least some age, newest first.
func loosePacks(ctx context.Context, db session, age time.Duration) (ids []packID, err error) {
	var id []byte
	err = each(ctx, db, `SELECT pack FROM anchord_loose_packs WHERE GREATEST(CAST(UNIX_TIMESTAMP() AS SIGNED) - since, 0) >= ? ORDER BY since DESC`,
		[]any{age.Seconds()}, []any{&id}, func() { ids = append(ids, packID(id)) })
	return ids, err
}

// readPack returns a pack, or fs.ErrNotExist: a loose one may never have been written.
func (s *Store) readPack(ctx context.Context, id packID) (pack, error) {
	data, err := s.archive.get(ctx, id.path())
	if err != nil {
		return nil, err
	}
	p, err := parsePack(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrDamaged, s.archive.url(id.path()), err)
	}
	return p, nil
}

// searchLoose returns a loose pack for each of the digests that one holds.
func (s *Store) searchLoose(ctx context.Context, db session, digests []entry.Hash) (map[entry.Hash]packID, error) {
	ids, err := loosePacks(ctx, db, 0)
	packs := map[entry.Hash]packID{}
	for i := 0; i < len(ids) && len(packs) < len(digests); i++ {
		p, err := s.readPack(ctx, ids[i])
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, digest := range digests {
			if p[digest] != nil {
				packs[digest] = ids[i]
			}
		}
	}
	return packs, err
}

// packOf returns the pack that holds the object of an entry, if any does.
func (s *Store) packOf(ctx context.Context, rows listings, digest entry.Hash) (packID, error) {
	if row, ok := rows[digest]; ok {
		return row.pack, nil
	}
	// The entry's turn has not ended, or never will. It may end during this search.
	loose, err := s.searchLoose(ctx, s.db, []entry.Hash{digest})
	if err == nil {
		rows, err = lookUp(ctx, s.db, []entry.Hash{digest})
	}
	if row, ok := rows[digest]; ok {
		return row.pack, err
	}
	return loose[digest], err
}

// Objects yields each entry's archived object. MySQL is asked at each call, so that no cache outlives an erasure.
func (s *Store) Objects(ctx context.Context, entries []entry.Logged) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		rows, err := lookUp(ctx, s.db, digestsOf(entries))
		for i := 0; i < len(entries) && err == nil; i++ {
			var object []byte
			if object, err = s.object(ctx, rows, &entries[i]); err == nil && !yield(object, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *Store) object(ctx context.Context, rows listings, logged *entry.Logged) ([]byte, error) {
	if logged.Kind == entry.Seal {
		return nil, nil
	}
	id, err := s.packOf(ctx, rows, logged.Object)
	if err != nil {
		return nil, err
	}
	return s.unpack(ctx, id, logged.Object)
}

func (s *Store) unpack(ctx context.Context, id packID, digest entry.Hash) (_ []byte, err error) {
	p, cached := s.packs.Get(id)
	if !cached && id != "" {
		if p, err = s.readPack(ctx, id); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, s.archive.url(id.path()))
		} else if err != nil {
			return nil, err
		}
		s.packs.Add(id, p)
	}
	return p[digest], nil
}

// Erase removes from the archive the objects of a stream's entries at indices,
// and returns how many it held. It works beside running front ends.
func (s *Store) Erase(ctx context.Context, stream entry.Hash, indices []uint64) (erased int, _ error) {
	doomed := map[entry.Hash]bool{}
	for _, index := range indices {
		entries, err := s.entries(ctx, index, index+1)
		if err != nil {
			return 0, err
		}
		if e := entries[0]; e.Kind == entry.Seal || e.Stream != stream {
			return 0, fmt.Errorf("entry %d is not of the stream %s", index, stream)
		}
		doomed[entries[0].Object] = true
	}
	holders := map[packID][]entry.Hash{}
	err := s.inTurn(ctx, func(t *turn) error {
		loose, err := loosePacks(ctx, t, 0)
		if err != nil {
			return err
		}
		for _, id := range loose {
			holders[id] = nil
		}
		rows, err := lookUp(ctx, t, slices.Collect(maps.Keys(doomed)))
		for digest, row := range rows {
			holders[row.pack] = append(holders[row.pack], digest)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	delete(holders, "")
	for id, listed := range holders {
		// A turn for each pack, since submissions wait meanwhile.
		if err := s.inTurn(ctx, func(t *turn) error { return s.strip(ctx, t, id, doomed, listed) }); err != nil {
			return erased, err
		}
		erased += len(listed)
	}
	return erased, nil
}

// strip takes objects out of a pack, and only then forgets that the listed ones were there.
func (s *Store) strip(ctx context.Context, t *turn, id packID, doomed map[entry.Hash]bool, listed []entry.Hash) error {
	p, err := s.readPack(ctx, id)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before := len(p)
	maps.DeleteFunc(p, func(digest entry.Hash, _ []byte) bool { return doomed[digest] })
	if len(p) < before {
		if err := s.archive.put(ctx, id.path(), p.marshal(), privateHeaders); err != nil {
			return err
		}
	}
	return byDigest(listed, func(where string, args []any) error {
		return exec(ctx, t, `UPDATE anchord_objects SET pack = NULL`+where, args...)
	})
}

// tidy drops from loose packs of some age the objects that were never logged, or are kept in another.
func (s *Store) tidy(ctx context.Context, age time.Duration) error {
	ids, err := loosePacks(ctx, s.db, age)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = s.inTurn(ctx, func(t *turn) error { return s.tidyPack(ctx, t, ids[i]) })
	}
	return err
}

func (s *Store) tidyPack(ctx context.Context, t *turn, id packID) error {
	p, err := s.readPack(ctx, id)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	rows, err := lookUp(ctx, t, slices.Collect(maps.Keys(p)))
	if err != nil {
		return err
	}
	maps.DeleteFunc(p, func(digest entry.Hash, _ []byte) bool { return rows[digest].pack != id })
	if len(p) == 0 {
		err = s.archive.remove(ctx, id.path())
	} else {
		err = s.archive.put(ctx, id.path(), p.marshal(), privateHeaders)
	}
	if err != nil {
		return err
	}
	return t.fasten(ctx, id)
}
