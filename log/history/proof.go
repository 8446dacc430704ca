package history

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/entry"
)

// stepSize is the length of one step of a path: a bit number and the sibling's hash.
const stepSize = 1 + sha256.Size

// A MapProof leads from a map's root, along the bits of one key's ID, to a list.
// If that list has another ID, or the map is empty, the key is absent.
type MapProof struct {
	ID    entry.Hash `json:"id"`
	Count uint64     `json:"count"` // Zero only in an empty map.
	Root  entry.Hash `json:"root"`
	Path  []byte     `json:"path"` // From the list up.
}

// CountOf returns how many entries the proof claims for a key.
func (p *MapProof) CountOf(key Key) uint64 {
	if p.ID != key.ID() {
		return 0
	}
	return p.Count
}

// verify checks the proof for id. Each branch's hash holds its bit number, so
// under any root, however it was built, one ID has one path and so one answer.
func (p *MapProof) verify(id, mapRoot entry.Hash) error {
	if len(p.Path)%stepSize != 0 || len(p.Path) > 256*stepSize || (p.Count == 0 && len(p.Path) > 0) {
		return errors.New("its map proof is malformed")
	}
	var hash entry.Hash
	if p.Count > 0 {
		hash = hashList(&p.ID, p.Count, &p.Root)
	}
	for path := p.Path; len(path) > 0; path = path[stepSize:] {
		var sides [2]entry.Hash
		side := bitOf(&id, path[0])
		sides[side], sides[1-side] = hash, entry.Hash(path[1:stepSize])
		hash = hashBranch(path[0], &sides)
	}
	if hash != mapRoot {
		return errors.New("its map proof does not lead to the sealed map root")
	}
	return nil
}

func bitOf(id *entry.Hash, bit uint8) uint8 { return id[bit/8] >> (7 - bit%8) & 1 }

// extendList returns a list's root after one more entry. The tree grows only at its
// top, so that a list of any length is extended from 32 bytes with one hash.
func extendList(root *entry.Hash, index uint64, leafHash *tlog.Hash) entry.Hash {
	return hashCounted("list", root, index, (*entry.Hash)(leafHash))
}

func hashList(id *entry.Hash, count uint64, root *entry.Hash) entry.Hash {
	return hashCounted("map-leaf", id, count, root)
}

func hashCounted(domain string, first *entry.Hash, n uint64, second *entry.Hash) entry.Hash {
	var part [72]byte
	*(*entry.Hash)(part[:]), *(*entry.Hash)(part[40:]) = *first, *second
	binary.BigEndian.PutUint64(part[32:], n)
	return entry.DomainHash(domain, part[:])
}

func hashBranch(bit uint8, sides *[2]entry.Hash) entry.Hash {
	part := [65]byte{bit}
	*(*entry.Hash)(part[1:]), *(*entry.Hash)(part[33:]) = sides[0], sides[1]
	return entry.DomainHash("map-branch", part[:])
}
