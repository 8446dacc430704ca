package log

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The clock gives the log's time, which stands still while the system's is behind it.
type clock struct {
	now    func() time.Time
	logger *slog.Logger
	alarm  rate.Sometimes

	mu   sync.Mutex
	last time.Time
}

func newClock(ctx context.Context, l *Log) (*clock, error) {
	c := &clock{now: l.config.Now, logger: l.config.Logger, alarm: rate.Sometimes{Interval: time.Minute}}
	tree, err := l.backend.Tree(ctx)
	if err != nil || tree.Size == 0 {
		return c, err
	}
	last, err := l.Entry(ctx, tree.Size-1)
	c.last = last.LoggedAt
	return c, err
}

func (c *clock) stamp(notBefore time.Time) time.Time {
	now := c.now().UTC().Truncate(time.Microsecond) // Also drops the monotonic reading.
	c.mu.Lock()
	defer c.mu.Unlock()
	if notBefore.After(c.last) {
		c.last = notBefore
	}
	if behind := c.last.Sub(now); behind < 0 {
		c.last = now
	} else if behind > time.Second {
		c.alarm.Do(func() {
			c.logger.Warn("the system clock is behind the log's last entry; new entries get that entry's time", "behind", behind)
		})
	}
	return c.last
}
