package index

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/anchord/anchord/log/entry"
)

// Checked is the outcome of Check on a sound log.
type Checked struct {
	// Status is that of an index built from the whole log.
	Status
	// Saved is how many entries the index file holds: zero if there is none.
	Saved uint64
	// FileProblem, if not nil, is how the file differs from the log. Deleting it is the cure.
	FileProblem error
}

// Check replays a log's first size entries, recomputes every seal among them, and
// compares the index file at path with the result. It writes nothing, and may run
// beside a server. An error is the log's; it may wrap history.ErrFalseSeal or ErrMismatch.
func Check(ctx context.Context, path string, log Log, size uint64) (Checked, error) {
	return check(ctx, path, log, size, defaultLimits)
}

func check(ctx context.Context, path string, log Log, size uint64, limits limits) (c Checked, err error) {
	saved, err := summarizeFile(ctx, path)
	if !errors.Is(err, fs.ErrNotExist) {
		c.FileProblem = err
	}
	limits.keptSeals, limits.maxVersions = 0, math.MaxInt
	x := newIndex(log, nil, limits)
	if err := x.awaitLateSeals(ctx, size); err != nil {
		return c, err
	}
	if c.Saved = saved.size; c.Saved > size {
		c.FileProblem = fmt.Errorf("the index holds %d entries, and the log only %d", c.Saved, size)
	} else if c.Saved > 0 {
		if err := x.follow(ctx, c.Saved); err != nil {
			return c, err
		}
		rebuilt := head{Size: c.Saved, Tally: x.tally}
		rebuilt.Root, _ = x.m.TreeRoot(c.Saved)
		_ = x.links.save(&rebuilt.LinksCRC, 0) // A checksum takes every write.
		for _, row := range x.newSeals {
			rebuilt.SealsCRC.addSeal(row)
		}
		if mapRoot, _ := x.m.RootAt(c.Saved); rebuilt.summary(mapRoot) != saved {
			c.FileProblem = fmt.Errorf("the index differs from one rebuilt from the log's first %d entries", c.Saved)
		}
	}
	if err := x.follow(ctx, size); err != nil {
		return c, err
	}
	if matches, err := x.matchesLog(ctx); err != nil {
		return c, err
	} else if !matches {
		return c, x.mismatch(size)
	}
	c.Status = x.Status()
	return c, nil
}

// A summary is all of an index that the log alone decides.
type summary struct {
	size              uint64
	treeRoot, mapRoot entry.Hash
	tally             tally
	links, seals      checksum
}

func (h *head) summary(mapRoot entry.Hash) summary {
	return summary{h.Size, entry.Hash(h.Root), mapRoot, h.Tally, h.LinksCRC, h.SealsCRC}
}

func summarizeFile(ctx context.Context, path string) (summary, error) {
	db, err := format.OpenReadOnly(path)
	if err != nil {
		return summary{}, err
	}
	defer db.Close()
	f := file{db: db}
	saved, err := f.load(ctx)
	if err != nil || saved.m == nil {
		return summary{}, err
	}
	mapRoot, err := saved.m.RootAt(f.head.Size)
	return f.head.summary(mapRoot), err
}
