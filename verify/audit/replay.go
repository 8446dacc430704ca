package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

const (
	// window is how many entries a seal may lie after its checkpoint before the audit needs a second pass.
	window = 1 << 18
	// commitEvery bounds the work that a crash loses, and what an Observer holds.
	commitEvery = 1 << 18
)

// replay brings the map up to the tree, and audits the entries that are new.
func (a *Auditor) replay(ctx context.Context, tree *client.Tree, now time.Time) error {
	err := a.pass(ctx, tree, now)
	if !errors.Is(err, history.ErrNotHeld) {
		return err
	}
	// An honest seal can be that late after a long wait for witnesses. One more
	// pass serves all such seals.
	if err := a.commit(); err != nil {
		return err
	}
	again := history.NewMap(window)
	for bundle, err := range tree.Bundles(a.state.Audited) {
		if err != nil {
			return setback{CheckEntries, err}
		}
		for i, data := range bundle.Leaves {
			index := bundle.Start + uint64(i)
			if leaf, err := entry.Parse(data); err == nil && leaf.Kind == entry.Seal {
				if sealed, err := history.SealedCheckpoint(index, &leaf); err == nil && index-sealed.Size >= window {
					again.Keep(sealed.Size)
				}
			}
		}
	}
	a.replayed = again
	err = a.pass(ctx, tree, now)
	for _, size := range again.Kept() {
		again.Release(size)
	}
	return err
}

func (a *Auditor) pass(ctx context.Context, tree *client.Tree, now time.Time) error {
	for bundle, err := range tree.Bundles(a.replayed.Size()) {
		if err != nil {
			return setback{CheckEntries, err}
		}
		for from := int(a.replayed.Size() - bundle.Start); from < len(bundle.Leaves); from += history.PrefetchLen {
			to := min(from+history.PrefetchLen, len(bundle.Leaves))
			if err := a.addAll(bundle.Leaves[from:to], bundle.Hashes[from:to], now); err != nil {
				return err
			}
		}
		a.Progress("auditing", a.replayed.Size(), tree.Size)
		if a.replayed.Size()%commitEvery == 0 {
			if err := a.commit(); err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	// The bundles were authenticated, so this can only be a saved map from elsewhere.
	if root, err := a.replayed.TreeRoot(tree.Size); err != nil || root != tree.Root {
		return fmt.Errorf("the saved map in %s is not this log's; remove the file %s", a.StateDir, mapFile)
	}
	return nil
}

// addAll takes in the next leaves, up to history.PrefetchLen of them.
func (a *Auditor) addAll(data [][]byte, hashes []tlog.Hash, now time.Time) error {
	var leaves [history.PrefetchLen]entry.Leaf
	var faults [history.PrefetchLen]error
	for i := range data {
		leaves[i], faults[i] = entry.Parse(data[i])
	}
	a.replayed.Prefetch(leaves[:len(data)])
	var e entry.Logged
	for i := range data {
		e.Index, e.Leaf = a.replayed.Size(), leaves[i]
		if err := a.add(&e, faults[i], hashes[i], now); err != nil {
			return err
		}
	}
	return nil
}

// add takes in the next leaf, or the error of parsing it. One that was audited in an earlier run only rebuilds the map.
func (a *Auditor) add(e *entry.Logged, err error, hash tlog.Hash, now time.Time) error {
	if errors.Is(err, entry.ErrNewerFormat) {
		return setback{CheckEntries, fmt.Errorf("entry %d: %w", e.Index, err)}
	} else if err != nil {
		a.state.record(CheckEntries, "entry %d: %v", e.Index, err)
		e.Kind = entry.Seal // Like a seal, it is in no list.
	}
	if e.Index < a.state.Audited {
		a.replayed.AddHashed(hash, &e.Leaf)
		return nil
	}
	if e.Kind != entry.Seal && a.Policy.HasQuorum() {
		a.state.Times.logged(e)
	} else if e.Kind == entry.Seal && err == nil {
		if err := a.checkSeal(e, hash, now); err != nil {
			return err
		}
	}
	links := a.replayed.AddHashed(hash, &e.Leaf)
	if a.state.Audited++; a.Observer != nil {
		a.Observer.Entry(e, links)
	}
	return nil
}

func (a *Auditor) checkSeal(seal *entry.Logged, hash tlog.Hash, now time.Time) error {
	err := a.replayed.CheckSeal(seal.Index, &seal.Leaf)
	if errors.Is(err, history.ErrNotHeld) {
		return err
	}
	var sealed checkpoint.Verified
	if err == nil {
		// An old seal may predate the policy's witnesses. It then vouches for no time.
		if sealed, err = a.Policy.VerifyAt(seal.Checkpoint, now); errors.Is(err, checkpoint.ErrNoQuorum) {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("%w at %d: %w", history.ErrFalseSeal, seal.Index, err)
		}
	}
	if err != nil {
		a.state.record(CheckSeals, "the log signed a %v", err)
		return nil
	}
	a.state.Times.witnessed(sealed)
	a.state.Seals, a.state.LastSeal = a.state.Seals+1, seal.Index
	a.store.addSeal(seal.Index, hash)
	return nil
}

// commit makes the progress so far durable.
func (a *Auditor) commit() error {
	if a.Observer != nil && a.replayed.Size() == a.state.Audited {
		if err := a.Observer.Commit(a.replayed); err != nil {
			return err
		}
	}
	if err := a.store.saveState(a.state); err != nil {
		return err
	}
	// Saving the map each time it has doubled keeps the cost in proportion.
	if a.store != nil && a.replayed.Size() >= 2*a.store.mapSize+commitEvery {
		return a.store.saveMap(a.replayed)
	}
	return nil
}
