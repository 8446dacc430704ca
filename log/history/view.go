package history

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// A View is the map at one size. It stays true while the map holds that size, and
// any number of readers may use it.
//
// It copies nothing but the hashes of the top branches. Below those, a proof reuses
// the hash of every branch that has not changed since, and computes the others again.
type View struct {
	m    *Map
	size uint64
	root entry.Hash
	top  map[ref]entry.Hash
}

// topBits divides the work of a late proof by a thousand, for some 80 kB a view.
const topBits = 10

// RootAt returns the map's root at a size, or an error that wraps ErrNotHeld.
// Its cost follows the changes since the last root and since that size.
func (m *Map) RootAt(size uint64) (entry.Hash, error) {
	if _, err := m.TreeRoot(size); err != nil || m.lists.len == 0 {
		return entry.Hash{}, err
	}
	if kept := m.kept[size]; kept != nil && kept.view.Load() != nil {
		return kept.view.Load().root, nil
	}
	m.hashing.Lock()
	defer m.hashing.Unlock()
	return (&View{m: m, size: size}).hashTop(m.top), nil
}

// View is RootAt, for a caller that also needs proofs. That of a kept size is made once.
func (m *Map) View(size uint64) (*View, error) {
	if _, err := m.TreeRoot(size); err != nil {
		return nil, err
	}
	kept := cmp.Or(m.kept[size], new(keptSize))
	if v := kept.view.Load(); v != nil {
		return v, nil
	}
	m.hashing.Lock()
	defer m.hashing.Unlock()
	if v := kept.view.Load(); v != nil {
		return v, nil
	}
	v := &View{m: m, size: size, top: make(map[ref]entry.Hash, min(m.branches.len, 1<<topBits))}
	if m.lists.len > 0 {
		v.root = v.hashTop(m.top)
	}
	kept.view.Store(v)
	return v, nil
}

// Root is the map's root.
func (v *View) Root() entry.Hash { return v.root }

// hashTop is hash for a new view, which it gives its copy of the top if it has room for one.
func (v *View) hashTop(r ref) (hash entry.Hash) {
	if r.isList() {
		return v.hash(r)
	}
	b := v.m.branches.at(r.position())
	if b.hashedAt(v.size) && (v.top == nil || b.bit >= topBits) {
		return b.hash
	} else if b.bit >= topBits {
		v.m.prefetchStale(r, v.size)
		return v.hash(r)
	}
	sides := [2]entry.Hash{v.hashTop(b.children[0]), v.hashTop(b.children[1])}
	if b.hashedAt(v.size) {
		hash = b.hash
	} else {
		hash = v.join(b, &sides)
	}
	if v.top != nil {
		v.top[r] = hash
	}
	return hash
}

// hash returns the hash of a subtree at the view's size: zero if it was empty.
func (v *View) hash(r ref) entry.Hash {
	if r.isList() {
		l := v.m.lists.at(r.position())
		if s := v.m.stateAt(l, v.size); s != nil {
			return hashList(&l.id, s.count.get(), &s.root)
		}
		return entry.Hash{}
	}
	b := v.m.branches.at(r.position())
	if b.hashedAt(v.size) {
		return b.hash
	}
	if b.bit < topBits {
		if hash, ok := v.top[r]; ok {
			return hash
		}
	}
	return v.join(b, &[2]entry.Hash{v.hash(b.children[0]), v.hash(b.children[1])})
}

// join hashes a branch, and stores the hash if it is also the current one. Making a
// view stores all of those, so its proofs never write, nor read what a later view writes.
func (v *View) join(b *branch, sides *[2]entry.Hash) entry.Hash {
	for side, hash := range sides {
		if hash == (entry.Hash{}) {
			return sides[1-side]
		}
	}
	hash := hashBranch(b.bit, sides)
	if b.last.get() < v.size {
		b.hash = hash
	}
	return hash
}

// Prove returns the proof for a key and, if it is present, the index of its last entry.
func (v *View) Prove(key Key) (proof *MapProof, last uint64) {
	id := key.ID()
	proof = &MapProof{Path: make([]byte, 0, 32*stepSize)}
	if v.root != (entry.Hash{}) {
		last, _ = v.prove(v.m.top, &id, proof)
	}
	return proof, last
}

// prove reports false if the subtree was empty.
func (v *View) prove(r ref, id *entry.Hash, proof *MapProof) (last uint64, ok bool) {
	if r.isList() {
		l := v.m.lists.at(r.position())
		s := v.m.stateAt(l, v.size)
		if s == nil {
			return 0, false
		}
		proof.ID, proof.Count, proof.Root = l.id, s.count.get(), s.root
		return s.last.get(), true
	}
	b := v.m.branches.at(r.position())
	side := bitOf(id, b.bit)
	if last, ok = v.prove(b.children[side], id, proof); !ok {
		return v.prove(b.children[1-side], id, proof)
	}
	if sibling := v.hash(b.children[1-side]); sibling != (entry.Hash{}) {
		proof.Path = append(append(proof.Path, b.bit), sibling[:]...)
	}
	return last, true
}

// ErrFalseSeal means that a seal disagrees with the entries that it covers.
var ErrFalseSeal = errors.New("false seal")

// SealedCheckpoint reads the checkpoint in the seal at an index, without checking
// its signatures. Its error wraps ErrFalseSeal.
func SealedCheckpoint(index uint64, seal *entry.Leaf) (checkpoint.Checkpoint, error) {
	note, err := checkpoint.ParseUnverified(seal.Checkpoint)
	if err == nil && note.Size > index {
		err = fmt.Errorf("it claims to cover %d entries", note.Size)
	}
	if err != nil {
		return checkpoint.Checkpoint{}, fmt.Errorf("%w at %d: %w", ErrFalseSeal, index, err)
	}
	return note.Checkpoint, nil
}

// CheckSeal recomputes the tree root and the map root of the seal at an index.
// It checks no signature. Its error wraps ErrFalseSeal or ErrNotHeld.
func (m *Map) CheckSeal(index uint64, seal *entry.Leaf) error {
	sealed, err := SealedCheckpoint(index, seal)
	if err != nil {
		return err
	}
	treeRoot, err := m.TreeRoot(sealed.Size)
	if err != nil {
		return err
	}
	if treeRoot != sealed.Root {
		return fmt.Errorf("%w at %d: its checkpoint has the root %s, but the log's first %d entries have %s", ErrFalseSeal, index, sealed.Root, sealed.Size, treeRoot)
	}
	mapRoot, err := m.RootAt(sealed.Size)
	if err == nil && mapRoot != seal.MapRoot {
		return fmt.Errorf("%w at %d: it has the map root %s, but the log's first %d entries give %s", ErrFalseSeal, index, seal.MapRoot, sealed.Size, mapRoot)
	}
	return err
}
