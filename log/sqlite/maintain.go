package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// OpenArchive is OpenReader for a caller that also needs Erase.
func OpenArchive(ctx context.Context, path string) (*Store, error) {
	db, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	return load(ctx, db, path, (*Store).loadSnapshot)
}

// Erase removes the objects of the entries at the given rising indices, from the
// file's free space and its write-ahead log too, and counts those that were there.
// It works beside a running server.
func (s *Store) Erase(ctx context.Context, _ entry.Hash, indices []uint64) (erased int, err error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, `PRAGMA secure_delete = ON; PRAGMA busy_timeout = 30000`); err != nil {
		return 0, err
	}
	for len(indices) > 0 {
		// Only this rewrites a row, and the swap fails if another eraser got there first.
		var first uint64
		var packed, kept blob
		if err := conn.QueryRowContext(ctx, selectObjects, indices[0]).Scan(&first, &packed); err != nil {
			return erased, err
		}
		rest, removed := indices, 0
		for i, object := range splitObjects(packed) {
			if len(rest) > 0 && rest[0] == first+uint64(i) {
				removed += min(1, len(object))
				object, rest = nil, rest[1:]
			}
			kept = appendObject(kept, object)
		}
		if len(rest) == len(indices) {
			return erased, fmt.Errorf("%w: the archive is cut short at entry %d", ErrDamaged, indices[0])
		}
		result, err := conn.ExecContext(ctx, `UPDATE runs SET objects = ? WHERE first = ? AND objects = ?`, []byte(kept), first, []byte(packed))
		if err != nil {
			return erased, err
		}
		if swapped, _ := result.RowsAffected(); swapped == 1 {
			indices, erased = rest, erased+removed
		}
	}
	// This holds up the server's commits, so it does not wait long for readers.
	var busy bool
	if _, err = conn.ExecContext(ctx, `PRAGMA busy_timeout = 1000`); err == nil {
		err = conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, new(int), new(int))
	}
	if err == nil && busy {
		err = errors.New("the objects are no longer served, but a long read keeps their old pages on disk; erase again when it has ended")
	}
	return erased, err
}

// CopyTo writes a consistent, compact copy of the log to a new, private file.
func (s *Store) CopyTo(ctx context.Context, path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	if _, err := s.db.ExecContext(ctx, `VACUUM INTO ?`, path); err != nil {
		return err
	}
	db, err := format.Open(path)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `PRAGMA journal_mode = WAL`) // This also syncs the file.
	return errors.Join(err, db.Close())
}

// CheckBundle holds what only this back end stores of a full bundle against its leaves.
func (s *Store) CheckBundle(ctx context.Context, leaves []entry.Logged) error {
	if len(leaves) < tiles.Width {
		return nil
	}
	var prefixes blob
	err := s.db.QueryRowContext(ctx, `SELECT prefixes FROM fingerprints WHERE bundle = ?`, leaves[0].Index/tiles.Width).Scan(&prefixes)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	for i := range leaves {
		if len(prefixes) != tiles.Width*fingerprintSize || string(prefixes[i*fingerprintSize:][:fingerprintSize]) != string(leaves[i].Object[:fingerprintSize]) {
			return fmt.Errorf("entry %d: its fingerprint is wrong, so it could be logged twice", leaves[i].Index)
		}
	}
	return nil
}

// CheckFile has SQLite check its own structures.
func (s *Store) CheckFile(ctx context.Context) error {
	var result string
	if err := s.db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&result); err != nil || result == "ok" {
		return err
	}
	return fmt.Errorf("%w: %s", ErrDamaged, result)
}

// Import appends leaves exactly as another copy of this log holds them, with no
// objects. It is for a store that has no appender.
func (s *Store) Import(leaves [][]byte) error {
	arrivals := make([]arrival, len(leaves))
	for i, data := range leaves {
		leaf, err := entry.Parse(data)
		if err != nil {
			return err
		}
		arrivals[i] = newArrival(store.Item{Leaf: &leaf}, &store.Placement{Leaf: data})
		arrivals[i].imported = true
	}
	return s.commit(arrivals)
}

// SaveCheckpoint stores a checkpoint that the log signed before, in a store that has no appender.
func (s *Store) SaveCheckpoint(note []byte) error { return s.writer.saveCheckpoint(note) }
