package log

import (
	"context"
	"time"
)

// Ready returns nil if a submission would now be stored and a lookup answered.
// A lost quorum does not count: entries are stored all the same.
func (l *Log) Ready(ctx context.Context) error {
	if err := l.Halted(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := l.backend.NextIndex(ctx); err != nil {
		return err
	}
	_, err := l.Await(ctx, 0, 0)
	return err
}
