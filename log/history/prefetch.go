package history

import (
	"encoding/binary"

	"github.com/anchord/anchord/log/entry"
)

// A large map is far larger than the processor's caches, and a walk down it waits
// for memory at every branch. Taking many walks a step at a time lets those waits
// overlap. Nothing in this file changes a result.

// A recentKey saves deriving an ID again, and finding its list again.
type recentKey struct {
	key  Key
	id   entry.Hash
	list ref // Zero until it is known.
}

type recentKeys [4096]recentKey

func (r *recentKeys) get(key *Key) *recentKey {
	mixed := binary.LittleEndian.Uint16(key.Stream[:]) ^ binary.LittleEndian.Uint16(key.Signer[1:]) ^ binary.LittleEndian.Uint16(key.Weights.Sum[:])
	recent := &r[(int(mixed)+int(key.Kind))%len(r)]
	if recent.key != *key || recent.id == (entry.Hash{}) {
		*recent = recentKey{key: *key, id: key.ID()}
	}
	return recent
}

type descent struct {
	id entry.Hash
	at ref
}

// PrefetchLen is how many leaves Prefetch should get. The paths of more would not all stay at hand.
const PrefetchLen = 32

// Prefetch speeds up Add for the next leaves. It may run beside anything but Add and itself.
func (m *Map) Prefetch(leaves []entry.Leaf) {
	if m.lists.len == 0 {
		return
	}
	descents := make([]descent, 0, PrefetchLen*int(keyKinds))
	for i := range leaves {
		leaf, kinds := &leaves[i], keyKinds
		if i > 0 && leaf.Stream == leaves[i-1].Stream {
			continue
		} else if leaf.Position.Sequence > 1 {
			kinds = Pair + 1 // Hardly the first of its pair.
		}
		for kind := range kinds {
			if key, ok := KeyOf(kind, leaf); ok {
				descents = append(descents, descent{m.recent.get(&key).id, m.top})
			}
		}
	}
	m.descend(descents)
}

// descend loads the paths to the lists nearest to some IDs.
func (m *Map) descend(descents []descent) {
	for moved := true; moved; {
		moved = false
		for i := range descents {
			if d := &descents[i]; !d.at.isList() {
				b := m.branches.at(d.at.position())
				d.at, moved = b.children[bitOf(&d.id, b.bit)], true
			}
		}
	}
	for i := range descents {
		descents[i].id[0] = m.lists.at(descents[i].at.position()).id[0]
	}
}

// prefetchStale loads, a level at a time, all that hashing a subtree at a size will read.
func (m *Map) prefetchStale(top ref, size uint64) {
	level, next := append(m.levels[0][:0], top), m.levels[1]
	for ; len(level) > 0; level, next = next, level {
		for _, r := range level { // No branch here depends on what is loaded.
			if r.isList() {
				l := m.lists.at(r.position())
				m.loaded += l.id[0] + l.last[0]
			} else {
				b := m.branches.at(r.position())
				m.loaded += b.hash[0] + b.bit
			}
		}
		next = next[:0]
		for _, r := range level {
			if !r.isList() {
				if b := m.branches.at(r.position()); !b.hashedAt(size) {
					next = append(next, b.children[0], b.children[1])
				}
			}
		}
	}
	m.levels = [2][]ref{level, next}
}
