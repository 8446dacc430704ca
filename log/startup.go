package log

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/cosign"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
)

const probeTimeout = 3 * time.Second

// ErrWouldFork marks a stored tree that lacks something which the log has signed.
var ErrWouldFork = errors.New("signing the stored tree could fork the log")

func wouldFork(cause error) error {
	return fmt.Errorf("%w: %w. Nothing was signed. Put the latest copy of the log back, or bring this one up to date with 'anchord restore --mirror'", ErrWouldFork, cause)
}

// checkPast holds the stored tree against its own tiles, its last checkpoint, the mark, the index and the witnesses.
func (l *Log) checkPast(ctx context.Context, stored []byte) error {
	tree, err := l.backend.Tree(ctx)
	if err != nil {
		return err
	}
	if root, err := l.prover.At(ctx, tree.Size).Root(); err != nil {
		return err
	} else if root != tree.Root {
		return fmt.Errorf("the stored tiles do not hash to the stored root at size %d: run 'anchord fsck'", tree.Size)
	}
	if stored != nil {
		last, err := l.config.Policy.VerifyLog(stored)
		if err != nil {
			return fmt.Errorf("the stored log does not belong to this key: %w", err)
		}
		if err := l.extends(ctx, tree, store.Tree{Size: last.Size, Root: last.Root}, "its last checkpoint"); err != nil {
			return err
		}
	}
	if l.config.ReadOnly != "" {
		return nil
	}
	if l.guard, err = openGuard(l); err != nil {
		return err
	}
	if err := l.extends(ctx, tree, l.guard.signed, "the mark beside the key"); err != nil {
		return err
	}
	if reached, ok := index.Reached(l.config.IndexPath); ok {
		if err := l.extends(ctx, tree, reached, "the index"); err != nil {
			return err
		}
	}
	return l.checkWitnesses(ctx, tree, stored)
}

// extends returns ErrWouldFork unless tree holds all of past, which source remembers.
func (l *Log) extends(ctx context.Context, tree, past store.Tree, source string) error {
	if past.Size > tree.Size {
		return wouldFork(fmt.Errorf("it has %d entries, but %s is at %d", tree.Size, source, past.Size))
	}
	proof, err := l.prover.At(ctx, tree.Size).Consistency(past.Size)
	if err != nil {
		return err
	}
	if (checkpoint.Checkpoint{Size: tree.Size, Root: tree.Root}).VerifyConsistency(checkpoint.Checkpoint{Size: past.Size, Root: past.Root}, proof) != nil {
		return wouldFork(fmt.Errorf("%s has another root for its first %d entries", source, past.Size))
	}
	return nil
}

func (l *Log) checkWitnesses(ctx context.Context, tree store.Tree, stored []byte) (err error) {
	policy := l.config.Policy
	if !policy.HasQuorum() {
		return nil
	}
	if policy.HasDisjointQuorums() {
		l.config.Logger.Warn("two quorums of the witness policy can share no witness, so honest witnesses could cosign two histories; demand a majority")
	}
	l.witnesses, err = cosign.New(cosign.Config{
		Policy: policy, Logger: l.config.Logger, Metrics: l.config.Metrics,
		OnConflict: func(conflict *cosign.Conflict) { l.halt(conflict) },
		TreeSize: func(ctx context.Context) (uint64, error) {
			tree, err := l.backend.Tree(ctx)
			return tree.Size, err
		},
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := l.witnesses.Probe(ctx, checkpoint.Checkpoint{Origin: l.config.Signer.Name(), Size: tree.Size, Root: tree.Root}, stored); err != nil {
		return wouldFork(err)
	}
	return nil
}
