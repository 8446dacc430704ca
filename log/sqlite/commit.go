package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/sqlitedb"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// tailLen is how many of the newest leaves stay in memory: more than the index trails by at full load.
const tailLen = 1 << 14

// The writer is the one connection that changes the log.
type writer struct {
	published    atomic.Pointer[[]byte] // The latest checkpoint, which may not be stored yet.
	writingSince atomic.Pointer[time.Time]

	mu     sync.Mutex
	conn   *sql.Conn
	exec   func(*sql.Stmt, ...any) error
	failed error // Set by a write of unknown outcome; nothing is written afterwards.

	begin, commit, rollback                                    *sql.Stmt
	insertRun, insertTile, insertFingerprints, storeCheckpoint *sql.Stmt

	unfolded int // About how many bytes the write-ahead log holds.
	foldDue  chan struct{}
	// file is only for syncing. To close it drops all this process's locks on the file, so that comes last.
	file *os.File

	edge         *tiles.Edge
	fingerprints []byte   // Of the partial bundle.
	tail         [][]byte // Only ever appended to and cut at the front, so that heads can share it.

	// The commit in progress.
	pending         []entry.Hash
	first           uint64
	leaves, objects []byte
}

func (w *writer) statements() map[**sql.Stmt]string {
	return map[**sql.Stmt]string{
		&w.begin: `BEGIN IMMEDIATE`, &w.commit: `COMMIT`, &w.rollback: `ROLLBACK`,
		&w.insertRun:          `INSERT INTO runs VALUES (?, ?, ?, ?)`,
		&w.insertTile:         `INSERT INTO tiles VALUES (?, ?, ?)`,
		&w.insertFingerprints: `INSERT INTO fingerprints VALUES (?, ?)`,
		&w.storeCheckpoint:    `REPLACE INTO checkpoint VALUES (0, ?)`,
	}
}

func (s *Store) loadWriter(ctx context.Context) (err error) {
	head := s.durable.Load()
	if head.edge.Size() != head.Size || head.edge.Root() != head.Root {
		return fmt.Errorf("%w: its right edge does not hash to the root stored for size %d; run 'anchord fsck' and restore a backup", ErrDamaged, head.Size)
	}
	w := &writer{edge: head.edge.Snapshot(), exec: execute, foldDue: make(chan struct{}, 1)}
	if w.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	// A killed process can leave a commit that was written but never synced.
	// Rewriting it makes it durable before anything is signed for it.
	// secure_delete keeps stray copies of objects out of pages, so that Erase finds them all.
	_, err = w.conn.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE); PRAGMA secure_delete = FAST`)
	if err == nil {
		err = prepareAll(ctx, w.conn, w.statements())
	}
	if err == nil {
		w.file, err = os.OpenFile(s.path, os.O_RDWR, 0)
	}
	if err != nil {
		return errors.Join(err, w.conn.Close())
	}
	// This takes a second for ten million entries, in which the caller can load its index.
	s.writer, s.seenLoaded = w, sync.OnceValue(func() (err error) {
		w.fingerprints, err = s.loadSeen(context.WithoutCancel(ctx))
		return err
	})
	s.workers.Go(func() { _ = s.seenLoaded() })
	return nil
}

// close leaves everything in the main file. SQLite does so only for a connection with no statements left.
func (w *writer) close() (err error) {
	for statement := range w.statements() {
		err = errors.Join(err, (*statement).Close())
	}
	return errors.Join(err, w.conn.Close())
}

func execute(statement *sql.Stmt, args ...any) error {
	_, err := statement.Exec(args...)
	return err
}

// transact runs write in a transaction that is durable on return. Only a busy
// file is safe to try again: after any other failure, memory and disk may disagree.
func (w *writer) transact(write func() error) error {
	if w.failed != nil {
		return w.failed
	}
	w.writingSince.Store(new(time.Now()))
	defer w.writingSince.Store(nil)
	err := w.exec(w.begin)
	if sqlitedb.IsBusy(err) {
		return fmt.Errorf("%w: another program is writing to the log's file", store.ErrUnavailable)
	}
	if err == nil {
		err = write()
	}
	if err == nil {
		err = w.exec(w.commit)
	}
	if w.unfolded += commitOverhead; w.unfolded > foldBytes {
		signal(w.foldDue)
	}
	if err != nil {
		_ = w.exec(w.rollback) // SQLite may have done so already.
		w.failed = fmt.Errorf("a write to the log's file failed: %w", err)
	}
	return w.failed
}

// An arrival is one entry waiting for a commit, which completes its placement.
type arrival struct {
	*store.Placement
	digest *entry.Hash
	object []byte
	hash   tlog.Hash
	// imported keeps it even if it repeats an entry, as the other back end may.
	imported bool
}

func newArrival(item store.Item, placement *store.Placement) arrival {
	return arrival{Placement: placement, digest: &item.Leaf.Object, object: item.Object, hash: tlog.RecordHash(placement.Leaf)}
}

// commit stores, in one transaction, each arrival that the log does not hold yet.
func (s *Store) commit(arrivals []arrival) error {
	if err := s.seenLoaded(); err != nil {
		return err
	}
	w := s.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.transact(func() error {
		w.pending, w.first = w.pending[:0], w.edge.Size()
		for i := range arrivals {
			a := &arrivals[i]
			index, duplicate, err := s.find(context.Background(), *a.digest, w.pending)
			if a.Duplicate = duplicate && !a.imported; a.Duplicate {
				a.Index, a.Leaf = index, nil
			} else if err == nil {
				a.Index, err = s.place(a)
			}
			if err != nil {
				return err
			}
		}
		if len(w.pending) == 0 {
			return nil
		}
		root := w.edge.Root()
		return w.flushRun(root[:])
	})
	if err == nil {
		w.tail = w.tail[max(0, len(w.tail)-tailLen):]
		s.setHead(w.edge, w.tail)
	}
	return err
}

func (s *Store) place(a *arrival) (uint64, error) {
	w := s.writer
	index := w.edge.Size()
	if index == maxEntries {
		return 0, errors.New("the log is full")
	}
	if index%runWidth == 0 && index > w.first {
		if err := w.flushRun(nil); err != nil {
			return 0, err
		}
	}
	w.leaves, w.objects = entry.AppendToBundle(w.leaves, a.Leaf), appendObject(w.objects, a.object)
	w.pending, w.tail = append(w.pending, *a.digest), append(w.tail, a.Leaf)
	w.fingerprints = append(w.fingerprints, a.digest[:fingerprintSize]...)
	s.seen.add(fingerprintOf(*a.digest), index)
	for _, tile := range w.edge.Append(a.hash) {
		id, root, hashes := tileID(tile.Level, tile.Index), tile.Root(), tile.Bytes(tiles.Width)
		s.filled.Add(id, hashes) // Nobody looks for it until it is durable.
		err := w.exec(w.insertTile, id, root[:], hashes)
		if err == nil && tile.Level == 0 {
			err = w.exec(w.insertFingerprints, tile.Index, w.fingerprints)
			w.fingerprints = w.fingerprints[:0]
		}
		if err != nil {
			return 0, err
		}
	}
	return index, nil
}

func (w *writer) flushRun(root []byte) error {
	err := w.exec(w.insertRun, w.first, root, w.leaves, w.objects)
	w.unfolded += len(w.leaves) + len(w.objects)
	w.first, w.leaves, w.objects = w.edge.Size(), w.leaves[:0], w.objects[:0]
	return err
}

func (w *writer) saveCheckpoint(note []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.transact(func() error { return w.exec(w.storeCheckpoint, note) })
}
