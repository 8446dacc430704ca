package log

import (
	"context"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// Store gives read access to the stored tree and the archive.
func (l *Log) Store() store.Reader { return l.backend }

// Published returns the latest checkpoint that meets the witness policy.
func (l *Log) Published() Published { return l.state.Load().published }

// At returns a view from which to prove things about the first size entries.
func (l *Log) At(ctx context.Context, size uint64) *tiles.View { return l.prover.At(ctx, size) }

func (l *Log) leaf(ctx context.Context, index uint64) ([]byte, error) {
	leaves, err := l.backend.Leaves(ctx, index, index+1) // If that wraps, the range is refused.
	if err != nil {
		return nil, err
	}
	return leaves[0], nil
}

// Entry returns one durable entry, or store.ErrNotFound.
func (l *Log) Entry(ctx context.Context, index uint64) (entry.Logged, error) {
	data, err := l.leaf(ctx, index)
	if err != nil {
		return entry.Logged{}, err
	}
	leaf, err := entry.Parse(data)
	return entry.Logged{Index: index, Leaf: leaf}, err
}

// Find returns the index of the entry whose object has this digest, or store.ErrNotFound.
func (l *Log) Find(ctx context.Context, object entry.Hash) (uint64, error) {
	found, err := l.backend.Find(ctx, []entry.Hash{object})
	index, ok := found[object]
	if err == nil && !ok {
		err = store.ErrNotFound
	}
	return index, err
}
