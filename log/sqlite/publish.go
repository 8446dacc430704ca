package sqlite

import (
	"context"
	"time"

	"github.com/anchord/anchord/log/store"
)

const (
	// retryDelay is the least time between rounds that the witnesses failed.
	retryDelay = 500 * time.Millisecond
	saveDelay  = time.Second
)

// The publisher signs durable trees, one at a time.
type publisher struct {
	*driver
	sign func(ctx context.Context, size uint64, root []byte) ([]byte, error)
	last store.Tree
}

func (p *publisher) publish(ctx context.Context) error {
	tree := p.durable.Load().Tree
	note, err := p.sign(ctx, tree.Size, tree.Root[:])
	if err == nil && p.hooks.Witnesses != nil {
		// Cosignatures cannot be made again after a restart, so they are stored before they are served.
		err = p.report(p.writer.saveCheckpoint(note))
	}
	if err != nil {
		return err
	}
	p.last = tree
	p.writer.published.Store(&note)
	p.hooks.Published(note)
	return nil
}

// runRounds has each new tree cosigned, at most once an interval, and an idle one now and then.
func (p *publisher) runRounds(ctx context.Context, interval, idle time.Duration) {
	for ctx.Err() == nil {
		started := time.Now()
		if err := p.publish(ctx); err != nil {
			// The witnesses' client has logged who failed, and the signer its own refusal.
			pause(ctx, nil, max(interval-time.Since(started), retryDelay))
			continue
		}
		pause(ctx, nil, interval-time.Since(started))
		for ctx.Err() == nil && p.durable.Load().Tree == p.last && time.Since(started) < idle {
			pause(ctx, p.grew, idle-time.Since(started))
		}
	}
}

// saveLazily stores an unwitnessed log's checkpoint for readers of the file. The
// log itself can sign the same bytes again, so no commit waits for this.
func (p *publisher) saveLazily(ctx context.Context) {
	var saved *[]byte
	for {
		if note := p.writer.published.Load(); note != saved && p.report(p.writer.saveCheckpoint(*note)) == nil {
			saved = note
		}
		if ctx.Err() != nil {
			return
		}
		pause(ctx, p.grew, time.Hour)
		pause(ctx, nil, saveDelay)
	}
}

func pause(ctx context.Context, wake <-chan struct{}, limit time.Duration) {
	if limit > 0 {
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(limit):
		}
	}
}
