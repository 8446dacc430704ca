// Package tiles does the Merkle arithmetic of c2sp.org/tlog-tiles for the log's
// own side: growing the tree's right edge, and proving from stored tiles.
package tiles

import (
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	// Height is the number of tree levels that a tile spans.
	Height = 8
	// Width is the number of hashes in a full tile, and of leaves in a full bundle.
	Width = 1 << Height
)

// WidthAt is how many hashes a tile has in a tree of the given size.
func WidthAt(level uint8, index, size uint64) int {
	hashes := size >> (Height * uint(level))
	if index > hashes/Width {
		return 0
	}
	return int(min(Width, hashes-index*Width))
}

// WidthOf turns Tessera's partial size, where zero means full, into a width.
func WidthOf(partial uint8) int { return int(partial-1) + 1 }

// A Tile is up to 256 hashes with every complete subtree above them. A node
// never changes once set, so readers may use a tile while its owner extends it.
type Tile struct {
	width int
	nodes [2 * Width]tlog.Hash // As a binary heap: the root is node 1.
}

func (t *Tile) push(hash tlog.Hash) {
	at := Width + t.width
	t.width++
	for t.nodes[at] = hash; at > 1 && at%2 == 1; at /= 2 {
		t.nodes[at/2] = tlog.NodeHash(t.nodes[at-1], t.nodes[at])
	}
}

// Root is the hash above a full tile.
func (t *Tile) Root() tlog.Hash { return t.nodes[1] }

// node is the hash at a level and position of the whole tree, which must lie in this tile.
func (t *Tile) node(level uint, position uint64) tlog.Hash {
	row := uint64(Width >> (level % Height))
	return t.nodes[row+position%row]
}

// Bytes returns the first width hashes as a tile is served.
func (t *Tile) Bytes(width int) []byte {
	data := make([]byte, 0, width*tlog.HashSize)
	for i := range width {
		data = append(data, t.nodes[Width+i][:]...)
	}
	return data
}

// An Edge is the partial tile of each level: all it takes to extend a tree.
type Edge struct {
	size  uint64
	tiles []*Tile
}

// RestoreEdge rebuilds an edge from the hashes of each level's partial tile, lowest first.
func RestoreEdge(partials [][]tlog.Hash) *Edge {
	e := new(Edge)
	for level, hashes := range partials {
		tile := new(Tile)
		for _, hash := range hashes {
			tile.push(hash)
		}
		e.tiles = append(e.tiles, tile)
		e.size += uint64(len(hashes)) << (Height * level)
	}
	return e
}

// A Full tile is one that an append completed.
type Full struct {
	Level uint8
	Index uint64
	*Tile
}

// Append adds a leaf's hash, and returns the tiles that this completes.
func (e *Edge) Append(hash tlog.Hash) (completed []Full) {
	index := e.size
	e.size++
	for level := 0; ; level++ {
		if level == len(e.tiles) {
			e.tiles = append(e.tiles, new(Tile))
		}
		tile := e.tiles[level]
		if tile.push(hash); tile.width < Width {
			return completed
		}
		index /= Width
		completed = append(completed, Full{uint8(level), index, tile})
		e.tiles[level], hash = new(Tile), tile.Root()
	}
}

// Size is the number of leaves.
func (e *Edge) Size() uint64 { return e.size }

// Snapshot returns a view for readers that later appends do not disturb.
func (e *Edge) Snapshot() *Edge { return &Edge{e.size, slices.Clone(e.tiles)} }

// Partial returns the rightmost tile of a level that the tree reaches.
func (e *Edge) Partial(level uint8) *Tile { return e.tiles[level] }

// Root is the tree's root hash.
func (e *Edge) Root() tlog.Hash {
	ragged := raggedHashes(e.size, func(level uint, position uint64) tlog.Hash {
		return e.tiles[level/Height].node(level, position)
	})
	return ragged[len(ragged)-1]
}

// raggedHashes returns, for each level l, the hash over the last size mod 2^l
// leaves. The last is the root.
func raggedHashes(size uint64, node func(level uint, position uint64) tlog.Hash) []tlog.Hash {
	hash, _ := tlog.TreeHash(0, nil) // The empty tree's; it reads nothing.
	ragged := append(make([]tlog.Hash, 0, 32), hash)
	for level := uint(0); size>>level > 0; level++ {
		if size>>level&1 == 1 {
			left := node(level, size>>level-1)
			if size%(1<<level) == 0 {
				hash = left
			} else {
				hash = tlog.NodeHash(left, hash)
			}
		}
		ragged = append(ragged, hash)
	}
	return ragged
}
