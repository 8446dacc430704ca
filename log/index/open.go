package index

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/anchord/anchord/internal/sqlitedb"
	"github.com/anchord/anchord/log/history"
)

// Open loads the index at path, or starts an empty one in its place if the file is
// missing, damaged, or not of this log. It reads no further; call Advance. Only one
// process may open a path. The logger may be nil.
func Open(ctx context.Context, path string, log Log, logger *slog.Logger) (*Index, error) {
	return open(ctx, path, log, logger, defaultLimits)
}

func open(ctx context.Context, path string, log Log, logger *slog.Logger, limits limits) (*Index, error) {
	x := newIndex(log, logger, limits)
	db, err := format.Open(path)
	if err == nil {
		x.file = &file{db: db}
		if err = x.restore(ctx); err == nil {
			return x, nil
		}
		err = errors.Join(err, db.Close())
	}
	if errors.Is(err, errLog) || errors.Is(err, sqlitedb.ErrNewerFormat) || errors.Is(err, history.ErrNewerFormat) || ctx.Err() != nil {
		return nil, err
	}
	if x = newIndex(log, logger, limits); !errors.Is(err, fs.ErrNotExist) {
		x.logger.Warn("the index is rebuilt from the log", "path", path, "cause", err)
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := format.Create(path); err != nil {
		return nil, fmt.Errorf("creating the index: %w", err)
	}
	if db, err = format.Open(path); err != nil {
		return nil, err
	}
	x.file, x.nextSave = &file{db: db}, limits.saveEvery
	return x, nil
}

// errLog marks a failure that says nothing against the file.
var errLog = errors.New("holding the index against the log")

func (x *Index) restore(ctx context.Context) error {
	saved, err := x.file.load(ctx)
	head := x.file.head
	if x.nextSave = head.Size + x.limits.saveEvery; err != nil || saved.m == nil {
		return err
	}
	x.m, x.links, x.tally = saved.m, *saved.links, head.Tally
	if matches, err := x.matchesLog(ctx); err != nil {
		return fmt.Errorf("%w: %w", errLog, err)
	} else if !matches {
		return fmt.Errorf("the index's %d entries are not the log's", head.Size)
	}
	if head.Latest == nil {
		return nil
	}
	if x.latest, err = x.readSeal(ctx, *head.Latest); err != nil {
		return fmt.Errorf("%w: %w", errLog, err)
	}
	// The first lookup would hash the whole map anyway, and a seal vouches for more than a checksum.
	if _, err := x.m.View(x.latest.Checkpoint.Size); err != nil {
		return err
	}
	return x.m.CheckSeal(x.latest.Index, &x.latest.Leaf)
}

func (x *Index) matchesLog(ctx context.Context) (bool, error) {
	size := x.m.Size()
	if tree, err := x.log.Tree(ctx); err != nil || tree.Size < size {
		return false, err
	}
	want, err := x.prover.At(ctx, size).Root()
	got, _ := x.m.TreeRoot(size) // A map holds its own size.
	return got == want, err
}

// saveIfDue does not fail for want of a disk, since the index works from memory.
func (x *Index) saveIfDue(ctx context.Context) error {
	if x.file == nil || x.m.Size() < x.nextSave {
		return nil
	}
	x.nextSave = x.m.Size() + x.limits.saveEvery
	if err := x.save(ctx); err != nil && x.broken == nil && ctx.Err() == nil {
		x.logger.Warn("the index was not saved, so the next start will take longer", "error", err)
	}
	return x.broken
}

func (x *Index) save(ctx context.Context) error {
	if matches, err := x.matchesLog(ctx); err != nil {
		return err
	} else if !matches {
		return x.mismatch(x.m.Size())
	}
	next := head{Size: x.m.Size(), Tally: x.tally}
	next.Root, _ = x.m.TreeRoot(next.Size)
	if x.latest != nil {
		next.Latest = &x.latest.Index
	}
	if err := x.file.save(ctx, next, contents{x.m, &x.links, x.newSeals}); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.newSeals = nil
	return nil
}

// Close saves the index. The log must still be readable.
func (x *Index) Close() (err error) {
	x.advancing.Lock()
	defer x.advancing.Unlock()
	if x.broken == nil && x.m.Size() > x.file.head.Size {
		err = x.save(context.Background())
	}
	x.broken = errors.New("the index is closed")
	return errors.Join(err, x.file.db.Close())
}
