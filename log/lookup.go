package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/cosign"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/log/index"
)

// ErrLagging means that the index cannot yet speak for every acknowledged entry.
var ErrLagging = errors.New("the index has not caught up with the log")

// Index gives unproved reads of the stream map.
func (l *Log) Index() *index.Index { return l.index }

// AwaitSeal returns once a lookup would cover every entry acknowledged before the
// call. If that fails for want of witnesses it also returns nil: the last seal
// then carries its age, which the verifier judges.
func (l *Log) AwaitSeal(ctx context.Context, patience time.Duration) error {
	acknowledged, err := l.backend.NextIndex(ctx)
	if err != nil {
		return err
	}
	started, quorumLost := time.Now(), l.quorumLost()
	ctx, cancel := context.WithTimeout(ctx, patience+l.config.SealInterval)
	defer cancel()
	current := func(s state) bool { return s.indexed >= s.published.Size }
	s, _ := l.state.Await(ctx, func(s state) bool {
		return s.answerable >= acknowledged || s.indexFailure != nil || current(s) && (quorumLost || s.halted != nil)
	})
	witnessed := l.config.Policy.HasQuorum()
	switch {
	case s.halted != nil && !witnessed:
		return s.halted // Nothing would tell the verifier that this copy is old.
	case s.answerable >= acknowledged:
		return nil
	case s.indexFailure != nil:
		return s.indexFailure
	case witnessed && current(s) && (s.halted != nil || l.quorumLost() || quorumLost || s.published.Seen.Before(started)):
		return nil
	default:
		return fmt.Errorf("%w: it can answer for %d of %d entries", ErrLagging, s.answerable, acknowledged)
	}
}

// quorumLost reports whether too many witnesses failed when they were last asked.
func (l *Log) quorumLost() bool {
	statuses := l.Witnesses()
	// Another front end may have had a quorum since this one asked.
	published := l.Published().Seen
	recent := slices.ContainsFunc(statuses, func(s cosign.Status) bool { return s.FailedAt.After(published) })
	return recent && !l.config.Policy.SatisfiedBy(func(w checkpoint.Witness) bool {
		return slices.ContainsFunc(statuses, func(s cosign.Status) bool { return s.Witness == w && s.Problem == "" })
	})
}

// History answers a query under the latest seal, or the one that it names.
func (l *Log) History(ctx context.Context, query history.Query) (*history.History, error) {
	return l.index.Lookup(ctx, query, func() []byte { return l.Published().Note })
}

// FirstWitnessed returns the earliest checkpoint over an entry that the log
// keeps, which is that of a seal. Its cosignatures show by when the entry existed.
func (l *Log) FirstWitnessed(ctx context.Context, index uint64) (Published, error) {
	seal, err := l.index.FirstSealCovering(ctx, index)
	if err != nil {
		return Published{}, err
	}
	return Published{Checkpoint: seal.Checkpoint, Note: seal.Leaf.Checkpoint}, nil
}

// Ready returns nil if a submission would now be stored and a lookup answered.
// A lost quorum does not count, since both go on without one.
func (l *Log) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := l.backend.NextIndex(ctx); err != nil {
		return err
	}
	published, err := l.Await(ctx, 0, 0)
	s, _ := l.state.Await(ctx, func(s state) bool { return s.indexed >= published.Size || s.indexFailure != nil })
	if err := cmp.Or(s.halted, err, s.indexFailure); err != nil || s.indexed >= published.Size {
		return err
	}
	return fmt.Errorf("%w: it has read %d of %d entries", ErrLagging, s.indexed, published.Size)
}
