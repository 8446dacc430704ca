package ingest

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// rightOfWay is how long after a small request the batches leave a core free. A
// runtime's next record then finds one, and so does each step of its commit.
const rightOfWay = 100 * time.Millisecond

// cores shares the processor among the chunks of batches.
type cores struct {
	count          int64
	all, allButOne *semaphore.Weighted
	lastSmall      atomic.Pointer[time.Time]
}

func newCores(count int64) *cores {
	return &cores{count: count, all: semaphore.NewWeighted(count), allButOne: semaphore.NewWeighted(max(1, count-1))}
}

// newQueue returns a submitter's own queue, which makes the cores go to each submitter in turn.
func (c *cores) newQueue() *semaphore.Weighted { return semaphore.NewWeighted(c.count) }

func (c *cores) noteSmallRequest() { c.lastSmall.Store(new(time.Now())) }

func (c *cores) givingWay() bool {
	last := c.lastSmall.Load()
	return last != nil && time.Since(*last) < rightOfWay
}

// take waits for a submitter's turn at a core, and returns how to give it back.
func (c *cores) take(ctx context.Context, queue *semaphore.Weighted) (release func(), err error) {
	var held []*semaphore.Weighted
	release = func() {
		for _, s := range slices.Backward(held) {
			s.Release(1)
		}
	}
	for _, s := range []*semaphore.Weighted{queue, c.all, c.allButOne} {
		if s == c.allButOne && !c.givingWay() {
			break
		}
		if s.Acquire(ctx, 1) != nil {
			release()
			return nil, ErrOverloaded
		}
		held = append(held, s)
	}
	return release, nil
}
