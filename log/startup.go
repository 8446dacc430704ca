package log

import (
	"context"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/cosign"
)

const probeTimeout = 3 * time.Second

// checkPast holds the stored tree against its own tiles, its last checkpoint, the
// mark, the index and the witnesses. It returns that checkpoint, if there is one.
func (l *Log) checkPast(ctx context.Context) (stored []byte, err error) {
	past := Past{}
	if l.config.ReadOnly == "" {
		if past, err = RememberedPast(l.config.MarkPath, l.config.IndexPath); err != nil {
			return nil, err
		}
	}
	if stored, err = past.AddStored(ctx, l.backend, l.config.Policy); err != nil {
		return nil, err
	}
	if err := past.HeldBy(ctx, l.backend); err != nil || l.config.ReadOnly != "" {
		return stored, err
	}
	if l.guard, err = openGuard(l); err != nil {
		return nil, err
	}
	return stored, l.checkWitnesses(ctx, stored)
}

func (l *Log) checkWitnesses(ctx context.Context, stored []byte) (err error) {
	policy := l.config.Policy
	if !policy.HasQuorum() {
		return nil
	}
	if policy.HasDisjointQuorums() {
		l.config.Logger.Warn("two quorums of the witness policy can share no witness, so honest witnesses could cosign two histories; demand a majority")
	}
	l.witnesses, err = cosign.New(cosign.Config{
		Policy: policy, Tree: l.prover, Logger: l.config.Logger, Metrics: l.config.Metrics,
		OnConflict: func(conflict *cosign.Conflict) { l.halt(conflict) },
		TreeSize: func(ctx context.Context) (uint64, error) {
			tree, err := l.backend.Tree(ctx)
			return tree.Size, err
		},
	})
	if err != nil {
		return err
	}
	tree, err := l.backend.Tree(ctx)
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
