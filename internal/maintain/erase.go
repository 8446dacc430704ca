package maintain

import (
	"context"
	"fmt"

	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/tiles"
)

// Erase removes a stream's objects from the archive of a log, which may be
// running. The tree does not change. It returns how many entries the stream has,
// and how many of their objects were still there.
func Erase(ctx context.Context, config *server.Config, stream entry.Hash, progress Progress) (entries, erased int, err error) {
	archive, err := config.OpenArchive(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer archive.Close()
	tree, err := archive.Tree(ctx)
	if err != nil {
		return 0, 0, err
	}
	var indices []uint64
	for first, advance := uint64(0), progress(tree.Size); first < tree.Size && ctx.Err() == nil; first += tiles.Width {
		leaves, err := archive.Leaves(ctx, first, min(tree.Size, first+tiles.Width))
		if err != nil {
			return 0, 0, err
		}
		for i, data := range leaves {
			if leaf, err := entry.Parse(data); err != nil {
				return 0, 0, fmt.Errorf("entry %d: %w", first+uint64(i), err)
			} else if leaf.Kind != entry.Seal && leaf.Stream == stream {
				indices = append(indices, first+uint64(i))
			}
		}
		advance(len(leaves))
	}
	if err := ctx.Err(); err != nil {
		return 0, 0, err
	}
	if len(indices) == 0 {
		return 0, 0, fmt.Errorf("the log holds no stream %s", stream)
	}
	erased, err = archive.Erase(ctx, stream, indices)
	return len(indices), erased, err
}
