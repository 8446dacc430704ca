package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// Files written side by side share the file system's flushes.
const mirrorWriters = 32

// copyLog extends a static copy that holds the log's first from entries. The
// checkpoint goes last, so the copy is whole at every moment.
func (a *Auditor) copyLog(ctx context.Context, dir string, from uint64, current checkpoint.Verified) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(mirrorWriters)
	err := a.readTiles(a.Client.Tree(ctx, current.Checkpoint), from, func(tile tlog.Tile, data []byte) {
		writers.Go(func() error { return writeTile(dir, tile, data) })
	})
	if failure := writers.Wait(); failure != nil {
		return failure
	} else if err != nil {
		return setback{CheckEntries, err}
	}
	if err := durable.WriteFile(filepath.Join(dir, "checkpoint"), current.Note, 0o644); err != nil {
		return err
	}
	// Partial tiles go once the full one is there. Readers then take that.
	for _, tile := range tlog.NewTiles(client.TileHeight, int64(from), int64(current.Size)) {
		if tile.W == client.TileWidth && uint64(tile.N)<<(client.TileHeight*(tile.L+1)) < from {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, client.TilePath(tile)+".p")))
			if tile.L--; tile.L == -1 {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dir, client.TilePath(tile)+".p")))
			}
		}
	}
	return err
}

// readTiles hands over each tile and bundle that has changed since a size.
func (a *Auditor) readTiles(tree *client.Tree, from uint64, use func(tlog.Tile, []byte)) error {
	for bundle, err := range tree.Bundles(from) {
		if err != nil {
			return err
		}
		entries, hashes := make([]byte, 0, 64<<10), make([]byte, 0, len(bundle.Hashes)*tlog.HashSize)
		for i, leaf := range bundle.Leaves {
			entries, hashes = entry.AppendToBundle(entries, leaf), append(hashes, bundle.Hashes[i][:]...)
		}
		n := int64(bundle.Start / client.TileWidth)
		use(tree.Tile(-1, n), entries)
		use(tree.Tile(0, n), hashes)
		a.Progress("copying", bundle.Start+uint64(len(bundle.Leaves)), tree.Size)
	}
	for _, tile := range tlog.NewTiles(client.TileHeight, int64(from), int64(tree.Size)) {
		if tile.L > 0 {
			data, err := tlog.ReadTileData(tile, tree)
			if err != nil {
				return err
			}
			use(tile, data)
		}
	}
	return nil
}

func writeTile(dir string, tile tlog.Tile, data []byte) error {
	path := filepath.Join(dir, client.TilePath(tile))
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o644)
}

// makeDir is os.MkdirAll, durably.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(path, 0o755), durable.SyncDir(filepath.Dir(path)))
}
