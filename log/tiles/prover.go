package tiles

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/mod/sumdb/tlog"
)

const cachedTiles = 512 // 8 MiB.

// ReadFunc returns the first width hashes of a tile.
type ReadFunc func(ctx context.Context, level uint8, index uint64, width int) ([]byte, error)

// A Prover makes proofs from stored tiles, which it trusts. It is safe for concurrent use.
type Prover struct {
	read  ReadFunc
	cache *lru.Cache[tileID, *cachedTile]
	// lastEdge serves every request that one checkpoint answers.
	lastEdge atomic.Pointer[raggedEdge]
}

type raggedEdge struct {
	size   uint64
	ragged []tlog.Hash
}

type tileID struct {
	level uint8
	index uint64
}

type cachedTile struct {
	mu sync.Mutex
	Tile
}

// NewProver returns a prover that reads tiles with read.
func NewProver(read ReadFunc) *Prover {
	cache, _ := lru.New[tileID, *cachedTile](cachedTiles) // Fails only for a size below 1.
	return &Prover{read: read, cache: cache}
}

// tile returns a tile of at least the given width, hashing only what it has not seen.
func (p *Prover) tile(ctx context.Context, id tileID, width int) (*Tile, error) {
	cached, ok := p.cache.Get(id)
	if !ok {
		cached = new(cachedTile)
		p.cache.Add(id, cached)
	}
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if cached.width < width {
		data, err := p.read(ctx, id.level, id.index, width)
		if err == nil && len(data) != width*tlog.HashSize {
			err = fmt.Errorf("%d bytes where %d hashes belong", len(data), width)
		}
		if err != nil {
			return nil, fmt.Errorf("tile %d of level %d: %w", id.index, id.level, err)
		}
		for cached.width < width {
			cached.push(tlog.Hash(data[cached.width*tlog.HashSize:]))
		}
	}
	return &cached.Tile, nil
}

// A View is the tree at one size, for one goroutine and one request. Proofs of
// neighbouring entries share their tiles, so a batch costs little more than one.
type View struct {
	ctx    context.Context
	prover *Prover
	size   uint64
	ragged []tlog.Hash
	err    error
	recent [64 / Height]struct {
		index uint64
		tile  *Tile
	}
}

// At returns the view of the first size entries.
func (p *Prover) At(ctx context.Context, size uint64) *View {
	return &View{ctx: ctx, prover: p, size: size}
}

// node returns a complete subtree's hash. A failure is kept in v.err.
func (v *View) node(level uint, position uint64) tlog.Hash {
	id := tileID{uint8(level / Height), position >> (Height - level%Height)}
	recent := &v.recent[id.level]
	if recent.tile == nil || recent.index != id.index {
		tile, err := v.prover.tile(v.ctx, id, WidthAt(id.level, id.index, v.size))
		if err != nil {
			v.err = cmp.Or(v.err, err)
			return tlog.Hash{}
		}
		recent.index, recent.tile = id.index, tile
	}
	return recent.tile.node(level, position)
}

func (v *View) raggedHashes() []tlog.Hash {
	if v.ragged != nil {
		return v.ragged
	}
	if last := v.prover.lastEdge.Load(); last != nil && last.size == v.size {
		v.ragged = last.ragged
	} else if v.ragged = raggedHashes(v.size, v.node); v.err == nil {
		v.prover.lastEdge.Store(&raggedEdge{v.size, v.ragged})
	}
	return v.ragged
}

// Root returns the root hash.
func (v *View) Root() (tlog.Hash, error) {
	ragged := v.raggedHashes()
	return ragged[len(ragged)-1], v.err
}

// Inclusion appends an entry's inclusion proof to proof.
func (v *View) Inclusion(proof []tlog.Hash, index uint64) ([]tlog.Hash, error) {
	if index >= v.size {
		return nil, fmt.Errorf("entry %d is not in a tree of size %d", index, v.size)
	}
	for level := uint(0); (v.size-1)>>level > 0; level++ {
		if sibling := index>>level ^ 1; sibling < v.size>>level {
			proof = append(proof, v.node(level, sibling))
		} else if sibling<<level < v.size {
			proof = append(proof, v.raggedHashes()[level])
		}
	}
	return proof, v.err
}

// Consistency proves that the tree extends its first old entries.
func (v *View) Consistency(old uint64) ([]tlog.Hash, error) {
	if old == 0 || old == v.size {
		return []tlog.Hash{}, nil
	}
	return tlog.ProveTree(int64(v.size), int64(old), tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			level, position := tlog.SplitStoredHashIndex(index)
			hashes[i] = v.node(uint(level), uint64(position))
		}
		return hashes, v.err
	}))
}
