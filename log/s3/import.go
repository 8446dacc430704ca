package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// An importer copies one log, hashing every leaf again on the way.
type importer struct {
	*Store
	source store.Reader
	edge   tiles.Edge
	bundle []byte
	// Readers of the bucket need partial tiles at the sizes of these two trees.
	tree, signed store.Tree
}

// Import copies a stopped log, with its archive, into claimed storage. Called
// again after an interruption, it sends only what is missing. It tells advanced
// how many entries are done.
func (s *Store) Import(ctx context.Context, source store.Reader, advanced func(done, total uint64)) (err error) {
	im := &importer{Store: s, source: source}
	if im.tree, err = source.Tree(ctx); err != nil {
		return err
	}
	note, err := source.ReadCheckpoint(ctx)
	if n, malformed := checkpoint.ParseUnverified(note); err == nil {
		im.signed, err = store.Tree{Size: n.Size, Root: n.Root}, malformed
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	copied, err := im.begin(ctx)
	for err == nil && im.edge.Size() < im.tree.Size {
		to := min(im.edge.Size()+commitEntries, im.tree.Size)
		if err = im.copy(ctx, to, to > copied); err == nil {
			advanced(to, im.tree.Size)
		}
	}
	if err != nil {
		return err
	}
	if im.edge.Root() != im.tree.Root {
		return errors.New("the old log's entries do not hash to its root: run 'anchord fsck' on it")
	}
	if note != nil {
		if err := s.public.putOnce(ctx, layout.CheckpointPath, note, textHeaders); err != nil {
			return err
		}
	}
	return s.tidy(ctx, 0)
}

// begin gives Tessera the whole tree, and returns how many of its entries an earlier run has copied.
func (im *importer) begin(ctx context.Context) (copied uint64, _ error) {
	err := im.db.takeTurn(ctx, func(t *turn) error {
		p, err := im.progress(ctx, t)
		if err != nil {
			return err
		}
		if p.next > 0 && p.tree != im.tree {
			return fmt.Errorf("the old log has changed since its copy of %d entries was begun: move it to empty storage", p.next)
		}
		copied = t.listed
		return exec(ctx, t, `UPDATE SeqCoord s, IntCoord i, GCCoord g SET s.next = ?, i.seq = ?, i.rootHash = ?, g.fromSize = ?`,
			im.tree.Size, im.tree.Size, im.tree.Root[:], im.signed.Size-im.signed.Size%tiles.Width)
	})
	return copied, err
}

// copy takes the leaves up to index to into the edge, and unless an earlier run did, sends them.
func (im *importer) copy(ctx context.Context, to uint64, send bool) error {
	from := im.edge.Size()
	leaves, err := im.source.Leaves(ctx, from, to)
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	for _, leaf := range leaves {
		im.append(leaf, files)
		if im.edge.Size() == im.signed.Size && im.edge.Root() != im.signed.Root {
			return errors.New("the old log's entries do not hash to its checkpoint: run 'anchord fsck' on it")
		}
	}
	if !send {
		return nil
	}
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(parallelism)
	for path, data := range files {
		uploads.Go(func() error { return im.public.putOnce(uploading, path, data, tileHeaders) })
	}
	entries, packs, err := im.copyObjects(ctx, from, leaves)
	if err := errors.Join(uploads.Wait(), err); err != nil {
		return err
	}
	return im.db.takeTurn(ctx, func(t *turn) error {
		err := t.list(ctx, entries, func(digest entry.Hash) packID { return packs[digest] })
		for _, id := range slices.Compact(slices.Sorted(maps.Values(packs))) {
			err = errors.Join(err, t.fasten(ctx, id))
		}
		return err
	})
}

// append adds a leaf to the edge, and to files the tiles and bundles that it ends.
func (im *importer) append(leaf []byte, files map[string][]byte) {
	im.bundle = entry.AppendToBundle(im.bundle, leaf)
	for _, full := range im.edge.Append(tlog.RecordHash(leaf)) {
		id := tileID{full.Level, full.Index}
		files[id.hashesPath(tiles.Width)] = full.Bytes(tiles.Width)
		if id.level == 0 {
			files[id.bundlePath(tiles.Width)], im.bundle = im.bundle, nil
		}
	}
	size := im.edge.Size()
	if size != im.tree.Size && size != im.signed.Size {
		return
	}
	for level := uint8(0); size > 0; level, size = level+1, size/tiles.Width {
		if id, width := (tileID{level, size / tiles.Width}), int(size%tiles.Width); width > 0 {
			files[id.hashesPath(width)] = im.edge.Partial(level).Bytes(width)
			if level == 0 {
				files[id.bundlePath(width)] = im.bundle
			}
		}
	}
}

// copyObjects archives what the old archive holds for leaves, and returns the pack of each object.
func (im *importer) copyObjects(ctx context.Context, from uint64, leaves [][]byte) ([]entry.Logged, map[entry.Hash]packID, error) {
	entries, err := entry.ParseRun(from, leaves)
	if err != nil {
		return nil, nil, err
	}
	packs := map[entry.Hash]packID{}
	objects, bytes, read := pack{}, 0, 0
	for object, err := range im.source.Objects(ctx, entries) {
		if err != nil {
			return nil, nil, err
		}
		if object != nil {
			objects[entries[read].Object], bytes = slices.Clone(object), bytes+len(object)
		}
		if read++; bytes < commitBytes && read < len(entries) {
			continue
		}
		id, err := im.writePack(ctx, objects)
		if err != nil {
			return nil, nil, err
		}
		for digest := range objects {
			packs[digest] = id
		}
		objects, bytes = pack{}, 0
	}
	return entries, packs, nil
}
