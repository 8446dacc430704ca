package history

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/entry"
)

// A Map is the stream map over a log's first entries, with the log's own tree root.
// It is a crit-bit tree in arrays without pointers, at 128 bytes a key, and hashes
// a branch only when a root is asked for.
//
// A seal comes later than the entries it covers, so a Map can also answer for
// earlier sizes: any within its window, and any that it was told to Keep.
//
// Add, Keep, Release and Thin need exclusive access. The other methods may run together.
type Map struct {
	size     uint64
	top      ref // Meaningless while there are no lists.
	lists    array[list]
	branches array[branch]
	tree     tree

	past   array[version]       // States of lists at earlier sizes, oldest first.
	thinAt uint32               // The length of past at which to thin it.
	window uint64               // How far back every size is held.
	kept   map[uint64]*keptSize // Further sizes.

	recent recentKeys

	hashing sync.Mutex // Held to store the hashes of branches, and for the rest.
	levels  [2][]ref
	loaded  byte // Keeps the compiler from dropping loads.
}

// A ref is twice a position in branches, or twice a position in lists plus one.
type ref uint32

func listRef(position uint32) ref { return ref(position<<1 | 1) }
func (r ref) isList() bool        { return r&1 == 1 }
func (r ref) position() uint32    { return uint32(r >> 1) }

type branch struct {
	hash     entry.Hash // Zero if not computed since the last change.
	children [2]ref
	last     uint48 // The newest entry beneath.
	bit      uint8
	_        uint8
}

// hashedAt reports whether the stored hash is the one at a size.
func (b *branch) hashedAt(size uint64) bool { return b.last.get() < size && b.hash != (entry.Hash{}) }

type list struct {
	id entry.Hash
	state
}

// state is a list at one size of the log.
type state struct {
	root        entry.Hash
	count, last uint48
	earlier     uint32 // One more than the position in past of the state before, or zero.
}

// NewMap returns an empty map that can answer for the last window sizes. Each
// costs 32 bytes, and up to 112 more when entries extend existing lists.
func NewMap(window uint64) *Map {
	return &Map{window: window, tree: newTree(window), kept: map[uint64]*keptSize{}}
}

// Size is the number of leaves added.
func (m *Map) Size() uint64 { return m.size }

// Keys is the number of lists.
func (m *Map) Keys() int { return int(m.lists.len) }

// Links says, for each kind of key, how far back in the log the previous entry
// of an entry's list is. Zero means that there is none.
type Links [keyKinds]uint64

// Add takes the log's next leaf, both as bytes and parsed.
func (m *Map) Add(data []byte, leaf *entry.Leaf) Links {
	return m.AddHashed(tlog.RecordHash(data), leaf)
}

// AddHashed is Add for a caller that has the leaf's hash.
func (m *Map) AddHashed(leafHash tlog.Hash, leaf *entry.Leaf) (links Links) {
	for kind := range keyKinds {
		if key, ok := KeyOf(kind, leaf); ok && links[Pair] == 0 {
			links[kind] = m.extend(m.recent.get(&key), &leafHash)
		}
	}
	m.size++
	m.tree.add(m.size, leafHash)
	if kept := m.kept[m.size]; kept != nil {
		kept.treeRoot = m.tree.root(m.size)
	}
	if m.past.len > m.thinAt {
		m.Thin()
	}
	return links
}

// extend appends the entry at m.size to a list, and returns its link.
func (m *Map) extend(key *recentKey, leafHash *tlog.Hash) (link uint64) {
	key.list = m.touch(&key.id, key.list)
	position := key.list.position()
	l := m.lists.at(position)
	if l.count.get() > 0 {
		link = m.size - l.last.get()
		l.earlier = m.past.push(version{l.state, newUint48(m.size), position}) + 1
	}
	l.root = extendList(&l.root, m.size, leafHash)
	l.count, l.last = newUint48(l.count.get()+1), newUint48(m.size)
	return link
}

// nearest returns the position of the only list that can have the given ID.
func (m *Map) nearest(id *entry.Hash) uint32 {
	r := m.top
	for !r.isList() {
		b := m.branches.at(r.position())
		r = b.children[bitOf(id, b.bit)]
	}
	return r.position()
}

// touch finds or inserts a list, and marks the branches above it as changed by the newest entry.
// If the caller does not know the list, found is zero.
func (m *Map) touch(id *entry.Hash, found ref) ref {
	if m.lists.len == 0 {
		m.top = listRef(m.lists.push(list{id: *id}))
		return m.top
	}
	if found == 0 {
		found = listRef(m.nearest(id))
	}
	split, last, slot := firstDifference(id, &m.lists.at(found.position()).id), newUint48(m.size), &m.top
	for !slot.isList() {
		b := m.branches.at(slot.position())
		if int(b.bit) > split {
			break
		}
		b.hash, b.last = entry.Hash{}, last
		slot = &b.children[bitOf(id, b.bit)]
	}
	if split < idBits {
		found = listRef(m.lists.push(list{id: *id}))
		fork := branch{bit: uint8(split), last: last, children: [2]ref{*slot, *slot}}
		fork.children[bitOf(id, fork.bit)] = found
		*slot = ref(m.branches.push(fork) << 1)
	}
	return found
}

const idBits = 256

// firstDifference returns the first bit in which two IDs differ, or idBits.
func firstDifference(a, b *entry.Hash) int {
	for i := 0; i < len(a); i += 8 {
		if x := binary.BigEndian.Uint64(a[i:]) ^ binary.BigEndian.Uint64(b[i:]); x != 0 {
			return 8*i + bits.LeadingZeros64(x)
		}
	}
	return idBits
}

// Newest returns the length of a key's list at the map's size, and the index of its last entry.
func (m *Map) Newest(key Key) (count, last uint64) {
	if id := key.ID(); m.lists.len > 0 {
		if l := m.lists.at(m.nearest(&id)); l.id == id {
			return l.count.get(), l.last.get()
		}
	}
	return 0, 0
}
