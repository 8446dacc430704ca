package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// The write-ahead log is folded into the file once it has about foldBytes, and at most
	// once in foldPace. Commits wait for a fold's syncs: small folds keep that short, and
	// the pace keeps it rare.
	foldBytes = 3 << 20
	foldPace  = 150 * time.Millisecond
	// grownBytes is more than one client can write between two folds.
	grownBytes = 8 << 20
	// commitOverhead is about what a commit writes beside its entries: two pages.
	commitOverhead = 32 << 10
)

// growAhead pads the write-ahead log with zeros, which SQLite takes for its end. A
// commit that lengthens the file must also wait for the file system's journal, and
// a quiet log would take hours to get past those.
func (s *Store) growAhead(ctx context.Context) error {
	// Nobody else lengthens or cuts the file meanwhile.
	lock, err := s.writer.conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // Nothing was written through it.
	file, err := os.OpenFile(s.path+"-wal", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if _, err = file.Write(make([]byte, max(0, grownBytes-info.Size()))); err != nil {
		err = errors.Join(err, file.Truncate(info.Size())) // The last room on a disk has better uses.
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// runFolds does what SQLite calls a checkpoint. Left to itself, SQLite would do
// that inside a commit, and every request would wait for it.
func (d *driver) runFolds(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.writer.foldDue:
		}
		// Commits go on during the first pass. The log starts over only if it is
		// folded in whole, so they wait for a second, which has little left to do.
		err := fold(d.db)
		if err == nil {
			err = d.writer.file.Sync() // SQLite would leave this to the second.
		}
		d.writer.mu.Lock()
		if err == nil && d.writer.failed == nil {
			err = fold(d.db)
		}
		if d.writer.unfolded = 0; err != nil && d.writer.failed == nil {
			d.writer.failed = d.report(fmt.Errorf("a write to the log's file failed: %w", err))
		}
		select {
		case <-d.writer.foldDue:
		default:
		}
		d.writer.mu.Unlock()
		pause(ctx, nil, foldPace)
	}
}

// fold passes over what a reader still needs, and never waits.
func fold(db *sql.DB) error {
	_, err := db.Exec(`PRAGMA wal_checkpoint(PASSIVE)`)
	return err
}
