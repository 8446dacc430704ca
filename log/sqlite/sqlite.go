// Package sqlite is the embedded back end: a Tessera storage driver on one
// SQLite file, which also holds the private archive.
//
// Whatever arrived during one commit goes into the next. A checkpoint is signed
// only for a commit that is durable. The caller must hold the data directory's
// lock for as long as it appends.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/sqlitedb"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

var format = sqlitedb.Format{Name: "log", ID: 0x616e636c, Version: 1, Schema: `
	-- Entries that one commit added, never across a multiple of 64. The last run of a commit has the tree's root.
	CREATE TABLE runs (first INTEGER PRIMARY KEY, root BLOB, leaves BLOB NOT NULL, objects BLOB NOT NULL);
	-- Full tiles only; id is level * 2^56 + index.
	CREATE TABLE tiles (id INTEGER PRIMARY KEY, root BLOB NOT NULL, hashes BLOB NOT NULL);
	-- The first 8 bytes of each object digest in a full bundle, for finding duplicates.
	CREATE TABLE fingerprints (bundle INTEGER PRIMARY KEY, prefixes BLOB NOT NULL);
	CREATE TABLE checkpoint (id INTEGER PRIMARY KEY CHECK (id = 0), note BLOB NOT NULL)`,
}

// runWidth bounds a row, all of which is read to get one of its entries.
const runWidth = 64

func tileID(level uint8, index uint64) int64 { return int64(level)<<56 | int64(index) }

// A Store is one log's file. It implements [store.Backend].
type Store struct {
	path    string
	db      *sql.DB
	durable atomic.Pointer[head]
	runs    *lru.Cache[uint64, run]   // The run last read at each of a few places.
	filled  *lru.Cache[int64, []byte] // The tiles last completed, which their entries' proofs are about to need.

	selectRuns, selectTile, selectObjects *sql.Stmt

	snapshot []byte // The checkpoint, in a store that was opened to read.

	seen       *seen // Nil in a store that was opened to read.
	seenLoaded func() error
	writer     *writer // Likewise.
	driver     *driver // Nil until Driver is called.
	workers    sync.WaitGroup
}

// head is the tree as of the last durable commit.
type head struct {
	store.Tree
	edge *tiles.Edge
	// tail is the newest leaves, which the index is about to read.
	tail [][]byte
}

// Create makes an empty log at path, which must not exist.
func Create(path string) error { return format.Create(path) }

// OpenReader opens a log as it now stands, even while a server writes to it.
// Only the methods of [store.Reader] may be used.
func OpenReader(ctx context.Context, path string) (*Store, error) {
	db, err := format.OpenReadOnly(path)
	if err != nil {
		return nil, err
	}
	return load(ctx, db, path, (*Store).loadSnapshot)
}

// Open opens a log to append to it.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	return load(ctx, db, path, (*Store).loadHead, (*Store).loadWriter)
}

func load(ctx context.Context, db *sql.DB, path string, steps ...func(*Store, context.Context) error) (*Store, error) {
	connections := 2 + 2*runtime.GOMAXPROCS(0)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	s := &Store{path: path, db: db}
	s.runs, _ = lru.New[uint64, run](256) // Fails only for a size below 1.
	s.filled, _ = lru.New[int64, []byte](64)
	for _, step := range append([]func(*Store, context.Context) error{(*Store).prepare}, steps...) {
		if err := step(s, ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
		}
	}
	return s, nil
}

const (
	holder        = `(SELECT max(first) FROM runs WHERE first <= ?1)`
	selectObjects = `SELECT first, objects FROM runs WHERE first = ` + holder
)

func (s *Store) prepare(ctx context.Context) error {
	return prepareAll(ctx, s.db, map[**sql.Stmt]string{
		&s.selectRuns:    `SELECT first, leaves FROM runs WHERE first >= ` + holder + ` AND first < ?2 ORDER BY first`,
		&s.selectObjects: selectObjects,
		&s.selectTile:    `SELECT hashes FROM tiles WHERE id = ?`,
	})
}

type preparer interface {
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func prepareAll(ctx context.Context, db preparer, queries map[**sql.Stmt]string) (err error) {
	for statement, query := range queries {
		if *statement, err = db.PrepareContext(ctx, query); err != nil {
			return err
		}
	}
	return nil
}

// loadSnapshot takes the checkpoint before the tree, which a server may be growing.
func (s *Store) loadSnapshot(ctx context.Context) (err error) {
	if s.snapshot, err = s.ReadCheckpoint(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.loadHead(ctx)
}

// loadHead rebuilds the right edge from at most 255 rows a level. It may differ
// from the stored root: a writer refuses that, and a reader can find out why.
func (s *Store) loadHead(ctx context.Context) error {
	var first uint64
	var root, bundle []byte
	err := s.db.QueryRowContext(ctx, `SELECT first, root, leaves FROM runs ORDER BY first DESC LIMIT 1`).Scan(&first, &root, &bundle)
	if errors.Is(err, sql.ErrNoRows) {
		s.setHead(new(tiles.Edge), nil)
		return nil
	} else if err != nil {
		return err
	}
	last, err := parseRun(first, bundle)
	if err != nil {
		return err
	}
	size := last.end()
	leaves, err := s.readLeaves(ctx, size-size%tiles.Width, size)
	if err != nil {
		return err
	}
	partials := make([][]tlog.Hash, 1)
	for _, leaf := range leaves {
		partials[0] = append(partials[0], tlog.RecordHash(leaf))
	}
	for level, full := uint8(0), size/tiles.Width; full > 0; level, full = level+1, full/tiles.Width {
		roots, err := s.tileRoots(ctx, level, full-full%tiles.Width, full)
		if err != nil {
			return err
		}
		partials = append(partials, roots)
	}
	stored := &head{Tree: store.Tree{Size: size}, edge: tiles.RestoreEdge(partials)}
	copy(stored.Root[:], root)
	s.durable.Store(stored)
	return nil
}

// ErrDamaged marks a file that contradicts itself.
var ErrDamaged = errors.New("the stored tree is damaged")

func (s *Store) tileRoots(ctx context.Context, level uint8, from, to uint64) (roots []tlog.Hash, err error) {
	rows, err := s.db.QueryContext(ctx, `SELECT root FROM tiles WHERE id >= ? AND id < ? AND length(root) = 32 ORDER BY id`,
		tileID(level, from), tileID(level, to))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var root sql.RawBytes
		if err := rows.Scan(&root); err != nil {
			return nil, err
		}
		roots = append(roots, tlog.Hash(root))
	}
	return roots, rows.Err()
}

func (s *Store) setHead(edge *tiles.Edge, tail [][]byte) {
	s.durable.Store(&head{store.Tree{Size: edge.Size(), Root: edge.Root()}, edge.Snapshot(), tail})
}

// Close waits for the commit in progress, and closes the file.
func (s *Store) Close() error {
	s.workers.Wait()
	if s.writer == nil {
		return s.db.Close()
	}
	return errors.Join(s.writer.close(), s.db.Close(), s.writer.file.Close())
}
