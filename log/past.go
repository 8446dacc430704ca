package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// ErrWouldFork marks a stored tree that lacks something which the log has signed.
var ErrWouldFork = errors.New("the stored tree must not be signed, since that could fork the log")

func wouldFork(cause error) error {
	return fmt.Errorf("%w: %w. Put the latest copy of the log back, or bring this one up to date with 'anchord restore --mirror'", ErrWouldFork, cause)
}

// A Past is the trees that a log is known to have had, by what remembers each.
type Past map[string]store.Tree

// RememberedPast reads the mark and the index, where they exist.
func RememberedPast(markPath, indexPath string) (Past, error) {
	p := Past{}
	if reached, ok := index.Reached(indexPath); ok {
		p["the index"] = reached
	}
	mark, err := ReadMark(markPath)
	if err == nil {
		p["the mark beside the key"] = mark
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return p, nil
}

// AddStored adds the last stored checkpoint, and returns it; nil if there is none.
func (p Past) AddStored(ctx context.Context, reader store.Reader, policy *checkpoint.Policy) ([]byte, error) {
	stored, err := reader.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	last, err := policy.VerifyLog(stored)
	if err != nil {
		return nil, fmt.Errorf("the stored log's last checkpoint is not this key's: %w", err)
	}
	p["its last checkpoint"] = store.Tree{Size: last.Size, Root: last.Root}
	return stored, nil
}

// HeldBy returns ErrWouldFork unless the stored tree holds all of the past.
func (p Past) HeldBy(ctx context.Context, reader store.Reader) error {
	tree, err := reader.Tree(ctx)
	if err != nil {
		return err
	}
	prover := tiles.NewProver(reader.Hashes)
	if root, err := prover.At(ctx, tree.Size).Root(); err != nil {
		return err
	} else if root != tree.Root {
		return fmt.Errorf("the stored tiles do not hash to the stored root at size %d: run 'anchord fsck'", tree.Size)
	}
	for _, source := range slices.Sorted(maps.Keys(p)) {
		if err := extends(ctx, prover, tree, p[source], source); err != nil {
			return err
		}
	}
	return nil
}

func extends(ctx context.Context, prover *tiles.Prover, tree, past store.Tree, source string) error {
	if past.Size > tree.Size {
		return wouldFork(fmt.Errorf("it has %d entries, but %s is at %d", tree.Size, source, past.Size))
	}
	proof, err := prover.At(ctx, tree.Size).Consistency(past.Size)
	if err != nil {
		return err
	}
	if (checkpoint.Checkpoint{Size: tree.Size, Root: tree.Root}).VerifyConsistency(checkpoint.Checkpoint{Size: past.Size, Root: past.Root}, proof) != nil {
		return wouldFork(fmt.Errorf("%s has another root for its first %d entries", source, past.Size))
	}
	return nil
}
