package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/tiles"
)

// A fingerprint is the start of an object's digest. A seal's is zero.
type fingerprint uint64

const fingerprintSize = 8

func fingerprintOf(object entry.Hash) fingerprint {
	return fingerprint(binary.BigEndian.Uint64(object[:]))
}

const (
	shardBits = 10
	tagBits   = 28
	indexBits = 64 - tagBits
	// maxEntries is the most that one file can hold.
	maxEntries = 1<<indexBits - 1
)

// seen maps fingerprints to the entries that may have them, in about 12 bytes
// of memory an entry. A table in SQLite would dirty a random page for each one.
type seen struct {
	mu     sync.RWMutex
	seed   maphash.Seed // Submitters can grind digests, but not slots.
	shards [1 << shardBits]shard
}

// A shard is an open-addressed table. A slot holds a tag above index+1, and its
// place follows from the tag alone, so a shard can grow by itself.
type shard struct {
	slots []uint64
	used  int
}

func newSeen(entries uint64) *seen {
	s := &seen{seed: maphash.MakeSeed()}
	for i := range s.shards {
		s.shards[i].slots = make([]uint64, 16+entries>>shardBits*3/2)
	}
	return s
}

func (s *seen) locate(f fingerprint) (*shard, uint64) {
	hash := maphash.Comparable(s.seed, f)
	return &s.shards[hash>>(64-shardBits)], hash % (1 << tagBits)
}

func (h *shard) home(tag uint64) int { return int(tag * uint64(len(h.slots)) >> tagBits) }

func (h *shard) next(at int) int {
	if at++; at == len(h.slots) {
		return 0
	}
	return at
}

func (h *shard) put(slot uint64) {
	at := h.home(slot >> indexBits)
	for h.slots[at] != 0 {
		at = h.next(at)
	}
	h.slots[at] = slot
}

func (s *seen) add(f fingerprint, index uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addUnshared(f, index)
}

func (s *seen) addUnshared(f fingerprint, index uint64) {
	if f == 0 {
		return
	}
	h, tag := s.locate(f)
	if h.used++; h.used*5 > len(h.slots)*4 {
		old := h.slots
		h.slots = make([]uint64, len(old)*3/2)
		for _, slot := range old {
			if slot != 0 {
				h.put(slot)
			}
		}
	}
	h.put(tag<<indexBits | (index + 1))
}

// candidates returns every entry with this fingerprint, and rarely another.
func (s *seen) candidates(f fingerprint) (indices []uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.candidatesUnshared(f)
}

// suspects returns those objects that have candidates. With no lock between them,
// the cache misses of its look-ups overlap.
func (s *seen) suspects(objects []entry.Hash) (found []entry.Hash) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, object := range objects {
		if s.candidatesUnshared(fingerprintOf(object)) != nil {
			found = append(found, object)
		}
	}
	return found
}

func (s *seen) candidatesUnshared(f fingerprint) (indices []uint64) {
	h, tag := s.locate(f)
	for at := h.home(tag); h.slots[at] != 0; at = h.next(at) {
		if h.slots[at]>>indexBits == tag {
			indices = append(indices, h.slots[at]&maxEntries-1)
		}
	}
	return indices
}

// loadSeen fills the table, and returns the fingerprints of the partial bundle.
func (s *Store) loadSeen(ctx context.Context) (partial []byte, err error) {
	size := s.durable.Load().Size
	s.seen = newSeen(size)
	var next uint64
	addAll := func(prefixes []byte) {
		for ; len(prefixes) >= fingerprintSize; prefixes = prefixes[fingerprintSize:] {
			s.seen.addUnshared(fingerprint(binary.BigEndian.Uint64(prefixes)), next)
			next++
		}
	}
	rows, err := s.db.QueryContext(ctx, `SELECT prefixes FROM fingerprints ORDER BY bundle`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var prefixes sql.RawBytes
		if err := rows.Scan(&prefixes); err != nil {
			return nil, err
		}
		addAll(prefixes)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	if next != size-size%tiles.Width {
		return nil, fmt.Errorf("%w: it has fingerprints for %d of %d entries", ErrDamaged, next, size)
	}
	leaves, err := s.Leaves(ctx, next, size)
	if err != nil {
		return nil, err
	}
	for _, data := range leaves {
		leaf, err := entry.Parse(data)
		if err != nil {
			return nil, err
		}
		partial = append(partial, leaf.Object[:fingerprintSize]...)
	}
	addAll(partial)
	return partial, nil
}

// Find returns the index of each object digest that the log holds.
func (s *Store) Find(ctx context.Context, objects []entry.Hash) (found map[entry.Hash]uint64, _ error) {
	if err := s.seenLoaded(); err != nil {
		return nil, err
	}
	for _, object := range s.seen.suspects(objects) {
		index, ok, err := s.find(ctx, object, nil)
		if err != nil {
			return nil, err
		}
		if ok {
			if found == nil {
				found = make(map[entry.Hash]uint64)
			}
			found[object] = index
		}
	}
	return found, nil
}

// find looks among the durable entries and those of the commit in progress,
// whose digests only the writer can pass.
func (s *Store) find(ctx context.Context, object entry.Hash, pending []entry.Hash) (uint64, bool, error) {
	for _, index := range s.seen.candidates(fingerprintOf(object)) {
		if size := s.durable.Load().Size; index >= size {
			if index-size < uint64(len(pending)) && pending[index-size] == object {
				return index, true, nil
			}
			continue
		}
		leaves, err := s.Leaves(ctx, index, index+1)
		if err != nil {
			return 0, false, err
		}
		if leaf, err := entry.Parse(leaves[0]); err != nil || leaf.Object == object {
			return index, err == nil, err
		}
	}
	return 0, false, nil
}
