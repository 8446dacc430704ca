package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"
)

// ErrNotHeld means that a map cannot answer for a size: it has not reached it, or
// has left it behind. A replay that calls Keep beforehand can.
var ErrNotHeld = errors.New("the map does not hold that size")

// A version is a state that a list had at the sizes above state.last, up to until.
type version struct {
	state
	until uint48
	list  uint32
}

type keptSize struct {
	treeRoot tlog.Hash // Set once the size is reached.
	view     atomic.Pointer[View]
}

// floor is the smallest size within the window.
func (m *Map) floor() uint64 { return m.size - min(m.size, m.window) }

// TreeRoot returns the root of the log's tree at a size.
func (m *Map) TreeRoot(size uint64) (tlog.Hash, error) {
	if m.floor() <= size && size <= m.size {
		return m.tree.root(size), nil
	}
	if kept := m.kept[size]; kept != nil && size <= m.size {
		return kept.treeRoot, nil
	}
	return tlog.Hash{}, fmt.Errorf("%w: it is at %d, and was asked for %d", ErrNotHeld, m.size, size)
}

// Keep holds a size, reached or not, until Release. It reports whether that is still
// possible. The cost is 56 bytes for each list that then exists and later grows.
func (m *Map) Keep(size uint64) bool {
	root, err := m.TreeRoot(size)
	if err != nil && size <= m.size {
		return false
	}
	if m.kept[size] == nil {
		m.kept[size] = &keptSize{treeRoot: root}
	}
	return true
}

// Release undoes Keep. Views of that size must no longer be used.
func (m *Map) Release(size uint64) { delete(m.kept, size) }

// Keeps reports whether a size is kept.
func (m *Map) Keeps(size uint64) bool { return m.kept[size] != nil }

// Kept returns the kept sizes in rising order.
func (m *Map) Kept() []uint64 { return slices.Sorted(maps.Keys(m.kept)) }

// Versions is the number of earlier states of lists held for the window and the kept sizes.
func (m *Map) Versions() int { return int(m.past.len) }

// stateAt returns a list's state at a held size, or nil if it did not exist yet.
func (m *Map) stateAt(l *list, size uint64) *state {
	s := &l.state
	for s.last.get() >= size {
		if s.earlier == 0 {
			return nil
		}
		s = &m.past.at(s.earlier - 1).state
	}
	return s
}

// Thin drops the versions that no held size needs. Add calls it from time to time.
func (m *Map) Thin() {
	kept, floor := m.Kept(), m.floor()
	moved := make([]uint32, m.past.len+1) // From each value of earlier to its new one.
	var length uint32
	passed := 0 // How many kept sizes are at most the version's until, which only rises.
	for i := range m.past.len {
		v := *m.past.at(i)
		v.earlier = moved[v.earlier]
		moved[i+1] = v.earlier
		for passed < len(kept) && kept[passed] <= v.until.get() {
			passed++
		}
		if v.until.get() >= floor || (passed > 0 && kept[passed-1] > v.last.get()) {
			*m.past.at(length) = v
			length++
			moved[i+1] = length
		}
		if l := m.lists.at(v.list); l.earlier == i+1 {
			l.earlier = moved[i+1]
		}
	}
	m.past.truncate(length)
	m.thinAt = length + length/2 + uint32(m.window/4) + 16
}
