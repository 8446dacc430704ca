package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"net/http"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// The shape of a c2sp.org/tlog-tiles tile.
const (
	TileHeight = 8
	TileWidth  = 1 << TileHeight
)

const bundlesAhead = 8

// TilePath is where c2sp.org/tlog-tiles keeps a tile. Level -1 is the entry bundles.
func TilePath(tile tlog.Tile) string {
	return strings.NewReplacer("tile/8/data/", "tile/entries/", "tile/8/", "tile/").Replace(tile.Path())
}

// A Tree reads the tiles under one checkpoint, and hands out only what that
// checkpoint's root authenticates. It works with any c2sp.org/tlog-tiles server.
type Tree struct {
	checkpoint.Checkpoint
	tiles *tileReader
}

// Tree returns a reader of the tree of a checkpoint that the caller has verified.
// It reads until ctx ends.
func (c *Client) Tree(ctx context.Context, tree checkpoint.Checkpoint) *Tree {
	cache, _ := lru.New[tlog.Tile, []byte](64) // It fails only on a size below 1.
	return &Tree{tree, &tileReader{ctx, c, cache}}
}

// ReadHashes makes a Tree a [tlog.HashReader], from which tlog computes earlier
// roots, proofs and tiles.
func (t *Tree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes, err := tlog.TileHashReader(tlog.Tree{N: int64(t.Size), Hash: t.Root}, t.tiles).ReadHashes(indexes)
	if _, lacking := errors.AsType[fetchError](err); err != nil && !lacking {
		return nil, falseAnswer("its tiles do not match its checkpoint of size %d: %w", t.Size, err)
	}
	return hashes, err
}

// A Bundle is up to 256 consecutive leaves.
type Bundle struct {
	Start  uint64 // The index of the first.
	Leaves [][]byte
	Hashes []tlog.Hash // The tlog.RecordHash of each.
}

// Bundles yields, in order, every bundle from the one that holds the entry at
// from. It fetches and hashes ahead on other goroutines, and ends after an error.
func (t *Tree) Bundles(from uint64) iter.Seq2[*Bundle, error] {
	type result struct {
		bundle *Bundle
		root   tlog.Hash
		err    error
	}
	return func(yield func(*Bundle, error) bool) {
		if from >= t.Size {
			return
		}
		ctx, cancel := context.WithCancel(t.tiles.ctx)
		var fetching sync.WaitGroup
		defer func() { cancel(); fetching.Wait() }()
		var ahead []chan result
		var roots []byte // The level-1 tile above the current bundle.
		count := int64((t.Size + TileWidth - 1) / TileWidth)
		for n := int64(from / TileWidth); n < count; n++ {
			for next := n + int64(len(ahead)); next < count && len(ahead) < bundlesAhead; next++ {
				done := make(chan result, 1)
				ahead = append(ahead, done)
				fetching.Go(func() {
					bundle, err := t.fetchBundle(ctx, next)
					if err != nil {
						done <- result{err: err}
						return
					}
					done <- result{bundle, subtreeRoot(bundle.Hashes), nil}
				})
			}
			got := <-ahead[0]
			if ahead = ahead[1:]; got.err == nil {
				got.err = t.authenticate(n, got.root, &roots)
			}
			if got.err != nil {
				yield(nil, got.err)
				return
			}
			if !yield(got.bundle, nil) {
				return
			}
		}
	}
}

// Tile returns tile n of a level, as wide as this tree makes it.
func (t *Tree) Tile(level int, n int64) tlog.Tile {
	hashes := int64(t.Size >> (TileHeight * max(level, 0)))
	return tlog.Tile{H: TileHeight, L: level, N: n, W: int(min(TileWidth, hashes-n*TileWidth))}
}

// authenticate holds bundle n's root against the level above it, which spares
// fetching level 0 for all but the last.
func (t *Tree) authenticate(n int64, root tlog.Hash, roots *[]byte) (err error) {
	var want tlog.Hash
	if tile := t.Tile(0, n); tile.W < TileWidth {
		data, err := tlog.ReadTileData(tile, t)
		if err != nil {
			return err
		}
		hashes := make([]tlog.Hash, tile.W)
		for i := range hashes {
			hashes[i] = tlog.Hash(data[i*tlog.HashSize:])
		}
		want = subtreeRoot(hashes)
	} else {
		if *roots == nil || n%TileWidth == 0 {
			if *roots, err = tlog.ReadTileData(t.Tile(1, n/TileWidth), t); err != nil {
				return err
			}
		}
		want = tlog.Hash((*roots)[n%TileWidth*tlog.HashSize:])
	}
	if root != want {
		return falseAnswer("%s does not hold the entries under its checkpoint of size %d", TilePath(t.Tile(-1, n)), t.Size)
	}
	return nil
}

func subtreeRoot(hashes []tlog.Hash) tlog.Hash {
	if len(hashes) == 1 {
		return hashes[0]
	}
	half := 1 << (bits.Len(uint(len(hashes)-1)) - 1)
	return tlog.NodeHash(subtreeRoot(hashes[:half]), subtreeRoot(hashes[half:]))
}

func (t *Tree) fetchBundle(ctx context.Context, n int64) (*Bundle, error) {
	tile := t.Tile(-1, n)
	data, err := t.tiles.client.tile(ctx, tile, TileWidth*(entry.MaxSize+2))
	if err != nil {
		return nil, err
	}
	leaves, err := entry.SplitBundle(data)
	if err != nil || len(leaves) < tile.W {
		return nil, falseAnswer("%s is not a bundle of %d entries", TilePath(tile), tile.W)
	}
	bundle := &Bundle{uint64(n) * TileWidth, leaves[:tile.W], make([]tlog.Hash, tile.W)}
	for i, leaf := range bundle.Leaves {
		bundle.Hashes[i] = tlog.RecordHash(leaf)
	}
	return bundle, nil
}

// tile fetches a tile, or the full one that has replaced it.
func (c *Client) tile(ctx context.Context, tile tlog.Tile, limit int64) ([]byte, error) {
	data, err := c.do(ctx, request{path: "/" + TilePath(tile), limit: limit})
	if tile.W < TileWidth && HasStatus(err, http.StatusNotFound) {
		tile.W = TileWidth
		return c.tile(ctx, tile, limit)
	}
	if err != nil {
		return nil, fetchError{fmt.Errorf("%s: %w", TilePath(tile), err)}
	}
	return data, nil
}

// fetchError tells a tile that could not be had from one that is wrong.
type fetchError struct{ error }

func (e fetchError) Unwrap() error { return e.error }

// tileReader is a [tlog.TileReader]. It caches only what tlog has authenticated.
type tileReader struct {
	ctx    context.Context
	client *Client
	cache  *lru.Cache[tlog.Tile, []byte]
}

func (r *tileReader) Height() int { return TileHeight }

func (r *tileReader) ReadTiles(tiles []tlog.Tile) (all [][]byte, err error) {
	for _, tile := range tiles {
		data, ok := r.cache.Get(tile)
		if !ok {
			if data, err = r.client.tile(r.ctx, tile, TileWidth*tlog.HashSize); err != nil {
				return nil, err
			}
		}
		all = append(all, data[:min(len(data), tile.W*tlog.HashSize)])
	}
	return all, nil
}

func (r *tileReader) SaveTiles(tiles []tlog.Tile, data [][]byte) {
	for i, tile := range tiles {
		r.cache.Add(tile, data[i])
	}
}
