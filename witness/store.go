package witness

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anchord/anchord/internal/sqlitedb"
	"github.com/anchord/anchord/log/checkpoint"
)

var format = sqlitedb.Format{Name: "witness state", ID: 0x616e6377, Version: 1, Schema: `
	CREATE TABLE keys (vkey TEXT PRIMARY KEY) STRICT;
	CREATE TABLE logs (origin TEXT NOT NULL UNIQUE, size INTEGER NOT NULL, note BLOB NOT NULL) STRICT;
	CREATE TABLE forks (
		id INTEGER PRIMARY KEY AUTOINCREMENT, origin TEXT NOT NULL, proved INTEGER NOT NULL,
		size INTEGER NOT NULL, root BLOB NOT NULL, seen INTEGER NOT NULL, evidence BLOB NOT NULL,
		UNIQUE (origin, proved, size, root)) STRICT`,
}

var errStopped = errors.New("the witness has stopped cosigning: it is shutting down, or could not write its state")

// A store writes for all logs. Whatever arrives during one commit shares the next.
type store struct {
	db      *sql.DB // One connection.
	upsert  *sql.Stmt
	logger  *slog.Logger
	commits atomic.Uint64
	stopped atomic.Bool // After a failed write, nobody knows what the disk holds.

	writing sync.Mutex
	mu      sync.Mutex
	next    *batch // Still open to more changes.
}

type batch struct {
	changes []change
	done    chan struct{}
	err     error
}

type change struct {
	oldSize uint64
	*cosigned
}

func createStore(path string, keys []checkpoint.Key) error {
	if err := format.Create(path); err != nil {
		return err
	}
	db, err := format.Open(path)
	if err != nil {
		return err
	}
	for _, key := range keys {
		_, failed := db.Exec(`INSERT INTO keys VALUES (?)`, key.String())
		err = errors.Join(err, failed)
	}
	return errors.Join(err, db.Close())
}

func openStore(path string, keys []checkpoint.Key, logger *slog.Logger) (s *store, held []cosigned, err error) {
	s = &store{logger: logger}
	if s.db, err = format.Open(path); err != nil {
		return nil, nil, err
	}
	s.db.SetMaxOpenConns(1)
	if held, err = s.load(keys); err == nil {
		// The process lock should make the comparison idle. It holds even where locks do not.
		s.upsert, err = s.db.Prepare(`INSERT INTO logs VALUES (?1, ?2, ?3)
			ON CONFLICT (origin) DO UPDATE SET size = ?2, note = ?3 WHERE size = ?4`)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", path, err), s.db.Close())
	}
	return s, held, nil
}

// load reads every log's state, and checks it by our own cosignature.
func (s *store) load(keys []checkpoint.Key) (held []cosigned, err error) {
	for _, key := range keys {
		var known bool
		if err := s.db.QueryRow(`SELECT count(*) FROM keys WHERE vkey = ?`, key.String()).Scan(&known); err != nil {
			return nil, err
		} else if !known {
			return nil, fmt.Errorf("it is the state of another key than %s holds", keyFile)
		}
	}
	// A killed process may have left its last commit unsynced, and we are about to rely on it.
	if _, err := s.db.Exec(`PRAGMA wal_checkpoint(FULL)`); err != nil {
		return nil, err
	}
	rows, err := s.db.Query(`SELECT origin, size, note FROM logs`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var c cosigned
		if err := rows.Scan(&c.Origin, &c.Size, &c.note); err != nil {
			return nil, err
		}
		n, _ := checkpoint.ParseUnverified(c.note)
		ours := func(s checkpoint.Signature) bool { _, ok := keys[0].Verify(n, s); return ok }
		if n.Origin != c.Origin || n.Size != c.Size || !slices.ContainsFunc(n.Signatures, ours) {
			return nil, fmt.Errorf("the state of log %.100q is damaged", c.Origin)
		}
		c.Root = n.Root
		held = append(held, c)
	}
	return held, rows.Err()
}

func (s *store) health() error {
	if s.stopped.Load() {
		return errStopped
	}
	return nil
}

// advance replaces a log's checkpoint, which is durable if it returns nil. The
// first caller to join a batch commits it, so a lone log pays for no hand-over.
func (s *store) advance(oldSize uint64, next *cosigned) error {
	s.mu.Lock()
	first := s.next == nil
	if first {
		s.next = &batch{done: make(chan struct{})}
	}
	b := s.next
	b.changes = append(b.changes, change{oldSize, next})
	s.mu.Unlock()
	if first {
		b.err = s.write(func() error {
			runtime.Gosched() // Requests that are ready to run can still join.
			s.mu.Lock()
			s.next = nil
			s.mu.Unlock()
			return s.commit(b.changes)
		})
		close(b.done)
	}
	<-b.done
	return b.err
}

// write runs one transaction at a time, and stops the witness if it fails.
func (s *store) write(transact func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.stopped.Load() {
		if err := transact(); err != nil {
			s.stopped.Store(true)
			s.logger.Error("cannot write the state; nothing is cosigned until a restart", "error", err)
		}
	}
	return s.health()
}

func (s *store) commit(changes []change) error {
	tx, err := s.db.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after Commit.
	upsert := tx.Stmt(s.upsert)
	for _, c := range changes {
		if changed, err := changedRows(upsert.Exec(c.Origin, c.Size, c.note, c.oldSize)); err != nil {
			return err
		} else if !changed {
			return fmt.Errorf("another process has changed the state of log %q", c.Origin)
		}
	}
	s.commits.Add(1)
	return tx.Commit()
}

func changedRows(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (s *store) close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.stopped.Store(true)
	return s.db.Close()
}
