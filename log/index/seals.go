package index

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

// A Seal is one of the log's seals. Treat it as read-only.
type Seal struct {
	Index uint64
	Leaf  entry.Leaf
	// Checkpoint is what Leaf.Checkpoint says.
	Checkpoint checkpoint.Checkpoint
}

// A sealRow stands for a seal that covers more than every seal before it.
type sealRow struct{ size, index uint64 }

var errNotSeal = errors.New("not a seal")

func parseSeal(index uint64, data []byte) (*Seal, error) {
	leaf, err := entry.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("entry %d: %w", index, err)
	} else if leaf.Kind != entry.Seal {
		return nil, errNotSeal
	}
	leaf.Checkpoint = bytes.Clone(leaf.Checkpoint)
	sealed, err := history.SealedCheckpoint(index, &leaf)
	return &Seal{index, leaf, sealed}, err
}

func (x *Index) readSeal(ctx context.Context, index uint64) (*Seal, error) {
	leaves, err := x.leaves(ctx, index, index+1)
	if err != nil {
		return nil, err
	}
	return parseSeal(index, leaves[0])
}

// awaitLateSeals looks through a long stretch before it is added, for the seals that
// trail their entries by more than the window. Otherwise a rebuilt index could not
// answer under them.
func (x *Index) awaitLateSeals(ctx context.Context, size uint64) error {
	if size <= x.m.Size()+x.limits.window {
		return nil
	}
	return x.read(ctx, x.m.Size(), size, func(first uint64, leaves [][]byte) error {
		for i, data := range leaves {
			seal, err := parseSeal(first+uint64(i), data) // Errors are reported when the leaf is added.
			if err == nil && seal.Index >= seal.Checkpoint.Size+x.limits.window {
				x.mu.Lock()
				if x.m.Keep(seal.Checkpoint.Size) {
					x.awaited[seal.Checkpoint.Size] = seal.Index
				}
				x.mu.Unlock()
			}
		}
		return nil
	})
}

// noticeSeal recomputes the seal that was just added, and lets lookups use it.
func (x *Index) noticeSeal(index uint64, data []byte) error {
	seal, err := parseSeal(index, data)
	if err == nil {
		err = x.m.CheckSeal(index, &seal.Leaf)
	}
	held := !errors.Is(err, history.ErrNotHeld)
	if held && err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	size := seal.Checkpoint.Size
	if size > x.tally.Covered {
		x.tally.Covered, x.newSeals = size, append(x.newSeals, sealRow{size, index})
	}
	if !held {
		x.logger.Warn("a seal trails its entries too far to be checked or served", "seal", index, "size", size)
		return nil
	}
	if x.awaited[size] <= index {
		delete(x.awaited, size)
	}
	if x.m.Keep(size); x.latest == nil || size >= x.latest.Checkpoint.Size {
		x.latest = seal
	}
	x.releaseOldSeals()
	return nil
}

// releaseOldSeals bounds the memory that earlier seals take. The caller holds mu.
func (x *Index) releaseOldSeals() {
	sizes := slices.DeleteFunc(x.m.Kept(), func(size uint64) bool {
		return x.awaited[size] > 0 || (x.latest != nil && size == x.latest.Checkpoint.Size)
	})
	excess, crowded := len(sizes)-x.limits.keptSeals, 0
	if x.latest != nil && x.m.Versions() > x.limits.maxVersions {
		older, _ := slices.BinarySearch(sizes, x.latest.Checkpoint.Size)
		crowded = (older + 1) / 2
	}
	for _, size := range sizes[:max(excess, crowded)] {
		x.m.Release(size)
	}
	if crowded > 0 {
		x.m.Thin()
	}
}

// FirstSealCovering returns the earliest seal whose checkpoint covers an entry, or ErrNoSeal.
func (x *Index) FirstSealCovering(ctx context.Context, index uint64) (*Seal, error) {
	x.mu.RLock()
	covered, unsaved := x.tally.Covered, x.newSeals
	x.mu.RUnlock()
	if index >= covered {
		return nil, fmt.Errorf("%w that covers entry %d", ErrNoSeal, index)
	}
	row, saved, err := x.file.firstSealBeyond(ctx, index)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(unsaved, func(row sealRow) bool { return row.size > index }); !saved && i >= 0 {
		row = unsaved[i]
	}
	seal, err := x.readSeal(ctx, row.index)
	if err == nil && seal.Checkpoint.Size <= index {
		err = errDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("the seal listed for entry %d: %w", index, err)
	}
	return seal, nil
}
