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
	"github.com/anchord/anchord/log/tiles"
)

// A lookup fails in these ways, or because the log cannot be read. No error means absence.
var (
	// ErrNoSeal means that the index has not reached the seal that is needed; it may soon.
	ErrNoSeal = errors.New("the index has not yet read a seal")
	// ErrSealExpired means that the lookup must start again under the latest seal.
	ErrSealExpired = errors.New("the log no longer answers under that seal; start the lookup again")
	// ErrBadQuery means that the query names a seal or an entry that is no such thing.
	ErrBadQuery = errors.New("bad query")
)

// Lookup answers a query, with every proof. It calls published, once it has chosen
// the seal, for the log's latest published checkpoint as a signed note.
func (x *Index) Lookup(ctx context.Context, q history.Query, published func() []byte) (*history.History, error) {
	seal, err := x.chooseSeal(ctx, q.Seal)
	if err != nil {
		return nil, err
	}
	signed := published()
	outer, err := checkpoint.ParseUnverified(signed)
	h := &history.History{Version: history.Version, Checkpoint: string(signed)}
	switch {
	case seal == nil && err == nil && outer.Size == 0:
		return h, nil
	case seal == nil || err != nil || outer.Size <= seal.Index:
		return nil, fmt.Errorf("%w that a published checkpoint covers", ErrNoSeal)
	case q.Before != 0:
		h.Lists, err = x.page(ctx, seal, q.Keys[0], q.Before)
	default:
		h.Lists, err = x.lists(ctx, seal, q.Keys)
	}
	if err == nil {
		err = x.proveSeal(ctx, h, seal, outer.Size)
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (x *Index) chooseSeal(ctx context.Context, index *uint64) (*Seal, error) {
	status := x.Status()
	if index == nil || (status.Seal != nil && status.Seal.Index == *index) {
		return status.Seal, nil
	} else if *index >= status.Size {
		return nil, fmt.Errorf("%w at %d", ErrNoSeal, *index)
	}
	seal, err := x.readSeal(ctx, *index)
	if errors.Is(err, errNotSeal) {
		err = fmt.Errorf("%w: entry %d is not a seal", ErrBadQuery, *index)
	}
	return seal, err
}

func (x *Index) lists(ctx context.Context, seal *Seal, keys []history.Key) ([]history.List, error) {
	var failure error
	lists, err := history.Answer(keys, func(key history.Key) (*history.MapProof, uint64) {
		proof, last, err := x.prove(seal, key)
		if err != nil {
			proof, failure = new(history.MapProof), err
		}
		return proof, last
	}, func(key history.Key, last uint64, limit int) ([]history.Item, error) {
		return x.walk(ctx, key, last, limit)
	})
	return lists, errors.Join(failure, err)
}

func (x *Index) prove(seal *Seal, key history.Key) (proof *history.MapProof, last uint64, err error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if !x.m.Keeps(seal.Checkpoint.Size) {
		return nil, 0, ErrSealExpired
	}
	view, err := x.m.View(seal.Checkpoint.Size)
	if err != nil {
		return nil, 0, err
	} else if view.Root() != seal.Leaf.MapRoot {
		return nil, 0, fmt.Errorf("%w at %d", history.ErrFalseSeal, seal.Index)
	}
	proof, last = view.Prove(key)
	return proof, last, nil
}

// page needs nothing of the map, so it works under a seal of any age.
func (x *Index) page(ctx context.Context, seal *Seal, key history.Key, before uint64) ([]history.List, error) {
	if before >= seal.Checkpoint.Size {
		return nil, fmt.Errorf("%w: the seal does not cover entry %d", ErrBadQuery, before)
	}
	items, err := x.walkBefore(ctx, key, before, history.MaxEntries)
	return []history.List{{Key: key, Entries: items}}, err
}

func (x *Index) walkBefore(ctx context.Context, key history.Key, before uint64, limit int) ([]history.Item, error) {
	x.mu.RLock()
	listed := before < x.links.len && (key.Kind == history.Pair || x.links.at(before)[history.Pair] == 0)
	x.mu.RUnlock()
	if listed {
		leaves, err := x.leaves(ctx, before, before+1)
		if err != nil {
			return nil, err
		}
		if leaf, err := entry.Parse(leaves[0]); err != nil {
			return nil, err
		} else if key.Lists(&leaf) {
			items, err := x.walk(ctx, key, before, limit+1)
			return items[:max(len(items)-1, 0)], err
		}
	}
	return nil, fmt.Errorf("%w: entry %d is not in the list of %s", ErrBadQuery, before, key)
}

// walk is a history.Walker.
func (x *Index) walk(ctx context.Context, key history.Key, last uint64, limit int) ([]history.Item, error) {
	var items []history.Item
	x.mu.RLock()
	for link := uint64(1); link != 0 && len(items) < limit; last -= link {
		items, link = append(items, history.Item{Index: last}), x.links.at(last)[key.Kind]
	}
	x.mu.RUnlock()
	slices.Reverse(items)
	for rest := items; len(rest) > 0; {
		first, n := rest[0].Index, 1
		for n < len(rest) && rest[n].Index/tiles.Width == first/tiles.Width {
			n++
		}
		leaves, err := x.leaves(ctx, first, rest[n-1].Index+1)
		if err != nil {
			return nil, err
		}
		for i := range n {
			rest[i].Leaf = bytes.Clone(leaves[rest[i].Index-first]) // Or it would pin its whole bundle.
		}
		rest = rest[n:]
	}
	return items, nil
}

// proveSeal ties the seal, and any other seals that are all that follow its checkpoint, to the outer one.
func (x *Index) proveSeal(ctx context.Context, h *history.History, seal *Seal, outerSize uint64) (err error) {
	tree, sealedSize := x.prover.At(ctx, outerSize), seal.Checkpoint.Size
	h.Seal = &history.Included{Index: seal.Index, Leaf: seal.Leaf.Marshal()}
	if h.Seal.Proof, err = tree.Inclusion(nil, seal.Index); err != nil {
		return err
	}
	if h.Consistency, err = tree.Consistency(sealedSize); err != nil {
		return err
	}
	if others := outerSize - sealedSize - 1; others == 0 || others > history.MaxOtherSeals {
		return nil
	}
	between, err := x.leaves(ctx, sealedSize, outerSize)
	if err != nil || slices.ContainsFunc(between, isEvidence) {
		return err
	}
	for i, leaf := range between {
		if other := (history.Included{Index: sealedSize + uint64(i), Leaf: leaf}); other.Index != seal.Index {
			if other.Proof, err = tree.Inclusion(nil, other.Index); err != nil {
				return err
			}
			h.OtherSeals = append(h.OtherSeals, other)
		}
	}
	return nil
}

func isEvidence(data []byte) bool {
	leaf, err := entry.Parse(data)
	return err != nil || leaf.Kind != entry.Seal
}

// Count returns the length of a key's list as far as the index has read. Nothing proves it.
func (x *Index) Count(key history.Key) uint64 {
	count, _ := x.newest(key)
	return count
}

func (x *Index) newest(key history.Key) (count, last uint64) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.m.Newest(key)
}

// List returns, in log order and unproved, the newest limit entries of a key's list
// as far as the index has read, and the length of the whole list. A before other
// than zero is the index of an entry of the list, and asks for those that precede it.
func (x *Index) List(ctx context.Context, key history.Key, before uint64, limit int) (entries []entry.Logged, count uint64, err error) {
	var items []history.Item
	count, last := x.newest(key)
	if before != 0 {
		items, err = x.walkBefore(ctx, key, before, limit)
	} else if count > 0 {
		items, err = x.walk(ctx, key, last, limit)
	}
	if err != nil {
		return nil, 0, err
	}
	entries = make([]entry.Logged, len(items))
	for i, item := range items {
		entries[i].Index = item.Index
		if entries[i].Leaf, err = entry.Parse(item.Leaf); err != nil {
			return nil, 0, fmt.Errorf("entry %d: %w", item.Index, err)
		}
	}
	return entries, count, nil
}
