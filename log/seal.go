package log

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
)

const (
	// followStep is how long the index lets entries gather. Small steps keep its
	// work from delaying submissions all at once.
	followStep       = 50 * time.Millisecond
	followRetryDelay = 500 * time.Millisecond
)

// The sealer keeps the index up with the published checkpoint, and seals what it has read.
type sealer struct {
	*Log
	// due is the earliest time for the next seal.
	due time.Time
	// awaited is the size at which this process's last seal is published.
	awaited uint64
	// outdated is set if the seal that was judged last is from before the witness policy changed.
	judged   *index.Seal
	outdated bool
}

func (s *sealer) run(ctx context.Context) {
	alarm := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		now, _ := s.state.Await(ctx, func(now state) bool { return now.published.Note != nil })
		unsealed, err := s.step(ctx, now.published)
		if ctx.Err() != nil {
			return
		}
		s.state.Update(func(now *state) { now.indexFailure = err })
		grown := func(next state) bool { return next.published.Size > now.published.Size }
		switch {
		case err != nil:
			alarm.Do(func() { s.config.Logger.Error("the index cannot follow the log, so lookups fail", "error", err) })
			sleep(ctx, followRetryDelay)
		case s.awaited > now.published.Size:
			_, _ = s.state.Await(ctx, grown)
		case unsealed:
			sleep(ctx, min(followStep, time.Until(s.due)))
		default:
			_, _ = s.state.Await(ctx, grown)
		}
	}
}

// step reads up to a checkpoint and, if that is due, seals it. It reports
// whether evidence is left that it will seal later.
func (s *sealer) step(ctx context.Context, published Published) (unsealed bool, err error) {
	if err := s.index.Advance(ctx, published.Size); errors.Is(err, history.ErrFalseSeal) {
		s.halt(err)
	} else if err != nil {
		return false, err
	}
	status := s.index.Status()
	if status.Seal != nil && status.Seal != s.judged {
		_, err := s.config.Policy.Verify(status.Seal.Leaf.Checkpoint)
		s.judged, s.outdated = status.Seal, err != nil
	}
	var answerable uint64
	if unsealed = status.Unsealed() || s.outdated; !unsealed {
		answerable = status.Size
	} else if status.Seal != nil && !s.outdated {
		answerable = status.Seal.Checkpoint.Size
	}
	s.state.Update(func(now *state) { now.indexed, now.answerable = status.Size, answerable })
	// An index from an earlier run can be beyond the last stored checkpoint.
	if !unsealed || errors.Is(s.Halted(), ErrHalted) || max(s.awaited, status.Size) > published.Size {
		return false, nil
	}
	if time.Now().Before(s.due) {
		return true, nil
	}
	s.due = time.Now().Add(s.config.SealInterval)
	root, err := s.index.MapRoot(ctx, published.Checkpoint)
	if err != nil {
		return true, err
	}
	if len(published.Note) > entry.MaxCheckpointSize { // Start-up rules this out; a longer leaf would wreck its bundle.
		return true, fmt.Errorf("the checkpoint has %d bytes, and a seal has room for %d", len(published.Note), entry.MaxCheckpointSize)
	}
	seal := &entry.Leaf{Kind: entry.Seal, MapRoot: root, Checkpoint: published.Note}
	placed, err := s.add(ctx, []store.Item{{Leaf: seal}})
	if err != nil {
		return true, err
	}
	s.awaited = placed[0].Index + 1
	if !placed[0].Duplicate { // Another front end may have come first.
		s.metrics.added[entry.Seal].Inc()
	}
	return false, nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
