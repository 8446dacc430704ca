package history

import (
	"iter"
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
)

// A tree gives the log's RFC 6962 root at each size within a window. A root is made
// of the perfect subtrees that are left children, so each height has a ring of those.
type tree [48][]tlog.Hash

func newTree(window uint64) (t tree) {
	for height := range t {
		t[height] = make([]tlog.Hash, window>>(height+1)+2)
	}
	return t
}

// peak is the subtree of the given height among those that make up a tree of the given size.
func (t *tree) peak(size uint64, height int) *tlog.Hash {
	return &t[height][size>>(height+1)%uint64(len(t[height]))]
}

// add takes the leaf that brings the tree to size.
func (t *tree) add(size uint64, hash tlog.Hash) {
	top := bits.TrailingZeros64(size)
	for height := range top {
		hash = tlog.NodeHash(*t.peak(size-1, height), hash)
	}
	*t.peak(size, top) = hash
}

func (t *tree) root(size uint64) tlog.Hash {
	if size == 0 {
		return checkpoint.EmptyRoot()
	}
	hash := *t.peak(size, bits.TrailingZeros64(size))
	for rest := size & (size - 1); rest != 0; rest &= rest - 1 {
		hash = tlog.NodeHash(*t.peak(size, bits.TrailingZeros64(rest)), hash)
	}
	return hash
}

// used yields the hashes that a tree of the given size may have set.
func (t *tree) used(size uint64) iter.Seq[*tlog.Hash] {
	return func(yield func(*tlog.Hash) bool) {
		for height, ring := range t[:bits.Len64(size)] {
			for i := range min(uint64(len(ring)), size>>(height+1)+1) {
				if !yield(&ring[i]) {
					return
				}
			}
		}
	}
}
