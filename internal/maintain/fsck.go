// Package maintain is what an operator does to a log's storage: check it, copy
// it, bring a copy back into service, and erase from its archive.
package maintain

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// Progress is told, once the total is known, of each step towards it.
type Progress func(total uint64) (advance func(steps int))

// Soundness is what Fsck found in a log with no fault.
type Soundness struct {
	store.Tree
	Seals, Archived, Unarchived, Indexed uint64
}

// A selfChecker is a back end that stores more than the tree and the archive.
type selfChecker interface {
	CheckBundle(context.Context, []entry.Logged) error
	CheckFile(context.Context) error
}

// Fsck checks every leaf, hash, archived object and seal of a log, which may be
// running, and holds the index, the mark and the last checkpoint against them. It
// writes nothing. An error names the first bad entry, if one is at fault.
func Fsck(ctx context.Context, config *server.Config, progress Progress) (sound Soundness, err error) {
	dir := server.Directory(config.Data)
	policy, err := dir.Policy(server.NoWitnesses, "")
	if err != nil {
		return sound, err
	}
	// These are read before the tree, which may be growing.
	past, err := log.RememberedPast(dir.Path(server.MarkFile), dir.Path(server.IndexFile))
	if err != nil {
		return sound, err
	}
	reader, err := config.OpenReader(ctx)
	if err != nil {
		return sound, err
	}
	defer reader.Close()
	if _, err := past.AddStored(ctx, reader, policy); err != nil {
		return sound, err
	}
	c := &checker{reader: reader, policy: policy}
	if c.Tree, err = reader.Tree(ctx); err != nil {
		return sound, err
	}
	var replayed index.Checked
	var replay errgroup.Group
	replaying, stop := context.WithCancel(ctx)
	defer stop()
	replay.Go(func() (err error) {
		replayed, err = index.Check(replaying, dir.Path(server.IndexFile), reader, c.Size)
		return err
	})
	if err = c.checkEntries(ctx, progress(c.Size)); err != nil {
		stop()
	}
	if err := cmp.Or(err, replay.Wait()); err != nil {
		return sound, err
	}
	if err := past.HeldBy(ctx, reader); err != nil {
		return sound, err
	}
	if replayed.FileProblem != nil {
		return sound, fmt.Errorf("%w; the log is sound, so stop it and delete %s", replayed.FileProblem, dir.Path(server.IndexFile))
	}
	if backend, ok := reader.(selfChecker); ok {
		err = backend.CheckFile(ctx)
	}
	c.Indexed = replayed.Saved
	return c.Soundness, err
}

type checker struct {
	Soundness
	reader store.Reader
	policy *checkpoint.Policy
	edge   tiles.Edge
}

// A bundle is read in order, checked on any core, and reported in order.
type bundle struct {
	first         uint64
	data, objects [][]byte
	leaves        []entry.Logged
	hashes        []tlog.Hash
	stored        []byte
	fault         error
	checked       chan struct{}
}

func (c *checker) checkEntries(ctx context.Context, advance func(int)) error {
	ctx, stop := context.WithCancel(ctx)
	bundles := make(chan *bundle, 2*runtime.GOMAXPROCS(0))
	defer func() {
		stop()
		for b := range bundles {
			<-b.checked
		}
	}()
	go func() {
		defer close(bundles)
		for first := uint64(0); first < c.Size && ctx.Err() == nil; first += tiles.Width {
			b := &bundle{first: first, checked: make(chan struct{})}
			unread := c.read(ctx, b)
			bundles <- b
			go func() {
				defer close(b.checked)
				b.fault = cmp.Or(c.check(b), unread)
			}()
		}
	}()
	for b := range bundles {
		if <-b.checked; b.fault != nil {
			return b.fault
		}
		if err := c.absorb(ctx, b); err != nil {
			return err
		}
		advance(len(b.leaves))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.checkEdge(ctx)
}

// read fills in a bundle up to the first entry that cannot be read.
func (c *checker) read(ctx context.Context, b *bundle) (err error) {
	end := min(c.Size, b.first+tiles.Width)
	if b.data, err = c.reader.Leaves(ctx, b.first, end); err == nil {
		b.stored, err = c.reader.Hashes(ctx, 0, b.first/tiles.Width, len(b.data))
	}
	if err != nil {
		return fmt.Errorf("entries %d to %d: %w", b.first, end-1, err)
	}
	b.leaves, err = entry.ParseRun(b.first, b.data)
	b.objects = make([][]byte, 0, len(b.leaves))
	for object, unread := range c.reader.Objects(ctx, b.leaves) {
		if unread != nil {
			b.leaves, err = b.leaves[:len(b.objects)], unread
			break
		}
		b.objects = append(b.objects, object)
	}
	if err != nil {
		return fmt.Errorf("entry %d: %w", b.first+uint64(len(b.leaves)), err)
	}
	return nil
}

// check needs no signature check for an object: its digest, in the leaf, covers the signature that was admitted.
func (c *checker) check(b *bundle) error {
	for i := range b.leaves {
		leaf, hash := &b.leaves[i], tlog.RecordHash(b.data[i])
		b.hashes = append(b.hashes, hash)
		if hash != tlog.Hash(b.stored[i*tlog.HashSize:]) {
			return fmt.Errorf("entry %d: its leaf and its stored hash disagree", leaf.Index)
		}
		if leaf.Kind == entry.Seal {
			if _, err := c.policy.VerifyLog(leaf.Checkpoint); err != nil {
				return fmt.Errorf("entry %d: the seal's checkpoint: %w", leaf.Index, err)
			}
		} else if b.objects[i] != nil {
			if object, err := entry.ParseObject(b.objects[i]); err != nil || !object.Matches(&leaf.Leaf) || string(object.Canonical) != string(b.objects[i]) {
				return fmt.Errorf("entry %d: its leaf and its archived object disagree", leaf.Index)
			}
		}
	}
	return nil
}

func (c *checker) absorb(ctx context.Context, b *bundle) error {
	for i, hash := range b.hashes {
		switch {
		case b.leaves[i].Kind == entry.Seal:
			c.Seals++
		case b.objects[i] == nil:
			c.Unarchived++
		default:
			c.Archived++
		}
		for _, full := range c.edge.Append(hash) {
			if err := c.checkTile(ctx, full.Level, full.Index, full.Tile); err != nil {
				return err
			}
		}
	}
	if backend, ok := c.reader.(selfChecker); ok {
		return backend.CheckBundle(ctx, b.leaves)
	}
	return nil
}

func (c *checker) checkTile(ctx context.Context, level uint8, index uint64, computed *tiles.Tile) error {
	width := tiles.WidthAt(level, index, c.Size)
	if level == 0 || width == 0 {
		return nil // Leaves' hashes are checked one by one.
	}
	stored, err := c.reader.Hashes(ctx, level, index, width)
	if err != nil {
		return err
	}
	for i, b := range computed.Bytes(width) {
		if b != stored[i] {
			span := uint64(1) << (tiles.Height * level)
			first := (index*tiles.Width + uint64(i/tlog.HashSize)) * span
			return fmt.Errorf("entries %d to %d: the hash stored above them is wrong", first, first+span-1)
		}
	}
	return nil
}

func (c *checker) checkEdge(ctx context.Context) error {
	for level := uint8(0); c.Size>>(tiles.Height*level) > 0; level++ {
		if err := c.checkTile(ctx, level, c.Size>>(tiles.Height*(level+1)), c.edge.Partial(level)); err != nil {
			return err
		}
	}
	if c.edge.Root() != c.Root {
		return fmt.Errorf("entries %d to %d: one of them, or the stored root, is damaged", (c.Size-1)/tiles.Width*tiles.Width, c.Size-1)
	}
	return nil
}
