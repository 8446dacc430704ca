package s3

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
)

// A turn is a transaction that holds the lock on anchord_turn. Front ends append
// and change packs only in their turn, so that between them an object gets one
// entry, a tree gets one seal, and the log's time never goes back.
type turn struct {
	*sql.Tx
	// listed is how many entries anchord_objects covers, and loggedAt the time of the last.
	listed   uint64
	loggedAt time.Time
	// sealed is the size of the largest tree that has a seal, and seal that entry's index.
	sealed, seal uint64
}

// inTurn runs work in a turn in which every entry is listed.
func (s *Store) inTurn(ctx context.Context, work func(*turn) error) error {
	return s.db.takeTurn(ctx, func(t *turn) error {
		if err := s.catchUp(ctx, t); err != nil {
			return err
		}
		return work(t)
	})
}

func (db *database) takeTurn(ctx context.Context, work func(*turn) error) error {
	return db.transact(ctx, func(tx *sql.Tx) error {
		t := &turn{Tx: tx}
		var micros int64
		err := scan(ctx, t, `SELECT listed, logged_at, sealed, seal FROM anchord_turn FOR UPDATE`, nil, &t.listed, &micros, &t.sealed, &t.seal)
		if err != nil {
			return err
		}
		t.loggedAt = time.UnixMicro(micros).UTC()
		if err := work(t); err != nil {
			return err
		}
		return exec(ctx, t, `UPDATE anchord_turn SET listed = ?, logged_at = ?, sealed = ?, seal = ?`, t.listed, t.loggedAt.UnixMicro(), t.sealed, t.seal)
	})
}

// catchUp lists the entries that Tessera numbered, in a transaction of its own,
// for a front end that then failed to finish its turn.
func (s *Store) catchUp(ctx context.Context, t *turn) error {
	// This is the turn's first plain read, so it sees all that came before the lock.
	p, err := s.progress(ctx, t)
	if err != nil || p.next <= t.listed {
		return err
	}
	entries, err := s.entries(ctx, t.listed, p.next)
	for deadline := time.Now().Add(patience); errors.Is(err, store.ErrNotFound); {
		if !sleep(ctx, pollInterval) || time.Now().After(deadline) {
			return unavailable("Tessera", errors.New("the last entries are not in the tree yet, which takes a running front end"))
		}
		entries, err = s.entries(ctx, t.listed, p.next)
	}
	if err != nil {
		return err
	}
	packs, err := s.searchLoose(ctx, t, digestsOf(entries))
	if err != nil {
		return err
	}
	return t.list(ctx, entries, func(digest entry.Hash) packID { return packs[digest] })
}

// list records entries, which follow those already listed.
func (t *turn) list(ctx context.Context, entries []entry.Logged, packOf func(entry.Hash) packID) error {
	rows := make(listings, len(entries))
	for _, e := range entries {
		if e.Kind == entry.Seal {
			if size := sealedSize(&e.Leaf); size > t.sealed {
				t.sealed, t.seal = size, e.Index
			}
		} else if _, again := rows[e.Object]; !again {
			rows[e.Object] = listing{e.Index, packOf(e.Object)}
		}
		if e.Index == t.listed { // Past a gap, the next turn catches up.
			t.listed++
		}
		if e.LoggedAt.After(t.loggedAt) {
			t.loggedAt = e.LoggedAt
		}
	}
	return rows.insert(ctx, t)
}

// sealedSize is the size of a seal's tree. The index is what refuses a malformed seal.
func sealedSize(seal *entry.Leaf) uint64 {
	n, _ := checkpoint.ParseUnverified(seal.Checkpoint)
	return n.Size
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
