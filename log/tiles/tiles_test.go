package tiles

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
)

// A grown tree is kept both by an Edge and by x/mod's own arithmetic.
type grown struct {
	edge   Edge
	full   map[tileID]*Tile
	stored []tlog.Hash
}

func leafHash(index uint64) tlog.Hash { return tlog.RecordHash(strconv.AppendUint(nil, index, 10)) }

func (g *grown) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, index := range indexes {
		hashes = append(hashes, g.stored[index])
	}
	return hashes, nil
}

func (g *grown) grow(t *testing.T, size uint64) {
	for index := g.edge.Size(); index < size; index++ {
		hashes, err := tlog.StoredHashesForRecordHash(int64(index), leafHash(index), g)
		if err != nil {
			t.Fatal(err)
		}
		g.stored = append(g.stored, hashes...)
		for _, full := range g.edge.Append(leafHash(index)) {
			g.full[tileID{full.Level, full.Index}] = full.Tile
		}
	}
}

func (g *grown) read(_ context.Context, level uint8, index uint64, width int) ([]byte, error) {
	if tile, ok := g.full[tileID{level, index}]; ok {
		return tile.Bytes(width), nil
	}
	return g.edge.Partial(level).Bytes(width), nil
}

func TestProofsVerifyUnderAnotherImplementation(t *testing.T) {
	g := &grown{full: map[tileID]*Tile{}}
	prover, random := NewProver(g.read), rand.New(rand.NewPCG(1, 2))
	var sizes []uint64
	for size := range uint64(530) {
		sizes = append(sizes, size)
	}
	for _, size := range append(sizes, 65535, 65536, 65537, 65536+256, 70001) {
		g.grow(t, size)
		root, _ := tlog.TreeHash(int64(size), g)
		view := prover.At(t.Context(), size)
		if got, err := view.Root(); err != nil || got != root || g.edge.Root() != root {
			t.Fatalf("size %d: wrong root, %v", size, err)
		}
		if size == 0 {
			continue
		}
		for _, index := range []uint64{0, size - 1, random.Uint64N(size), random.Uint64N(size)} {
			proof, err := view.Inclusion(nil, index)
			if err := errors.Join(err, tlog.CheckRecord(proof, int64(size), root, int64(index), leafHash(index))); err != nil {
				t.Fatalf("entry %d of %d: %v", index, size, err)
			}
			old := index + 1
			oldRoot, _ := prover.At(t.Context(), old).Root()
			proof, err = view.Consistency(old)
			if err := errors.Join(err, tlog.CheckTree(proof, int64(size), root, int64(old), oldRoot)); err != nil {
				t.Fatalf("size %d to %d: %v", old, size, err)
			}
		}
	}
}

func TestAFailedReadIsNoProof(t *testing.T) {
	broken := errors.New("no disk")
	view := NewProver(func(context.Context, uint8, uint64, int) ([]byte, error) { return nil, broken }).At(t.Context(), 300)
	_, inclusion := view.Inclusion(nil, 7)
	_, consistency := view.Consistency(7)
	_, root := view.Root()
	for _, err := range []error{inclusion, consistency, root} {
		if !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	}
}
