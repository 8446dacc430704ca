package history_test

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

// A model is the map as docs/history-format.md defines it, and shares no code with the real one.
type model map[history.Key][]history.Item

func modelOf(leaves [][]byte) model {
	m := model{}
	for i, data := range leaves {
		leaf := must.Get(entry.Parse(data))
		keys := []history.Key{history.PairKey(leaf.Stream, leaf.Signer)}
		if leaf.Kind == entry.Seal {
			continue
		} else if m[keys[0]] == nil {
			keys = append(keys, history.StreamKey(leaf.Stream), history.SignerKey(leaf.Signer))
			if leaf.Kind == entry.Record {
				keys = append(keys, history.ModelKey(leaf.Weights))
			}
		}
		for _, key := range keys {
			m[key] = append(m[key], history.Item{Index: uint64(i), Leaf: data})
		}
	}
	return m
}

func u64(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func domainHash(domain string, parts ...[]byte) []byte {
	preimage := []byte("anchord/v1/" + domain + "\x00")
	for _, part := range parts {
		preimage = slices.Concat(preimage, u64(uint64(len(part))), part)
	}
	sum := sha256.Sum256(preimage)
	return sum[:]
}

func modelID(k history.Key) []byte {
	return domainHash(k.Kind.String()+"-key", map[history.KeyKind][][]byte{
		history.Pair:   {k.Stream[:], k.Signer[:]},
		history.Stream: {k.Stream[:]},
		history.Signer: {k.Signer[:]},
		history.Model:  {{byte(k.Weights.Form)}, k.Weights.Sum[:]},
	}[k.Kind]...)
}

func listRoot(items []history.Item) []byte {
	root := make([]byte, 32)
	for _, item := range items {
		leafHash := tlog.RecordHash(item.Leaf)
		root = domainHash("list", slices.Concat(root, u64(item.Index), leafHash[:]))
	}
	return root
}

type modelLeaf struct{ id, hash []byte }

func (m model) leaves() (leaves []modelLeaf) {
	for key, items := range m {
		id := modelID(key)
		leaves = append(leaves, modelLeaf{id, domainHash("map-leaf", slices.Concat(id, u64(uint64(len(items))), listRoot(items)))})
	}
	return leaves
}

func (m model) root() entry.Hash {
	if len(m) == 0 {
		return entry.Hash{}
	}
	return entry.Hash(subtreeHash(m.leaves()))
}

func split(leaves []modelLeaf) (bit int, sides [2][]modelLeaf) {
	for ; ; bit++ {
		sides = [2][]modelLeaf{}
		for _, leaf := range leaves {
			side := leaf.id[bit/8] >> (7 - bit%8) & 1
			sides[side] = append(sides[side], leaf)
		}
		if sides[0] != nil && sides[1] != nil {
			return bit, sides
		}
	}
}

func subtreeHash(leaves []modelLeaf) []byte {
	if len(leaves) == 1 {
		return leaves[0].hash
	}
	bit, sides := split(leaves)
	return domainHash("map-branch", slices.Concat([]byte{byte(bit)}, subtreeHash(sides[0]), subtreeHash(sides[1])))
}

func (m model) prove(key history.Key) (proof *history.MapProof, last uint64) {
	id, leaves, proof := modelID(key), m.leaves(), &history.MapProof{Path: []byte{}}
	for len(leaves) > 1 {
		bit, sides := split(leaves)
		side := id[bit/8] >> (7 - bit%8) & 1
		leaves, proof.Path = sides[side], slices.Concat([]byte{byte(bit)}, subtreeHash(sides[1-side]), proof.Path)
	}
	for other, items := range m {
		if slices.Equal(modelID(other), leaves[0].id) {
			proof.ID, proof.Count, proof.Root = entry.Hash(leaves[0].id), uint64(len(items)), entry.Hash(listRoot(items))
			last = items[len(items)-1].Index
		}
	}
	return proof, last
}
