package submit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/log/entry"
)

const (
	pollInterval = 200 * time.Millisecond
	// refusalPause is the wait after an answer that only the operator can change.
	refusalPause = 2 * time.Second
)

// A Follower anchors what is written to files and folders, as a sidecar.
type Follower struct {
	*Submitter
	Paths []string
	// State is the directory for its progress, its queue and what it sets aside.
	State string
	// Log identifies the log. With another, or another key or namespace, every file is read again.
	Log string
	// Refresh is called before a refused request is tried again, and may change the client's token.
	Refresh func()
	// Anchored hears of each batch, and Notice of each problem, from any goroutine.
	Anchored func(Tally)
	Notice   func(error)
}

// Run follows until ctx ends. It then reads the files once more, and has the
// client's Patience to send the rest. Until then it never gives up on the log.
func (f *Follower) Run(ctx context.Context) error {
	state, saved, err := openState(f.State)
	if err != nil {
		return err
	}
	defer state.lock.Close()
	f.Own = append(f.Own, f.State)
	if f.Receipts != "" { // It must exist to be told apart from the files around it.
		if err := client.AppendReceipts(f.Receipts, nil); err != nil {
			return err
		}
	}
	if scope := f.scope(); saved.Scope != scope {
		saved = progress{Scope: scope}
	}
	patience := f.Client.Patience
	f.Client.Patience = math.MaxInt64

	sending, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	group, sending := errgroup.WithContext(sending)
	queued := make(chan struct{}, 1)
	group.Go(func() error {
		for open := true; ; _, open = <-queued {
			if err := f.drain(sending, state); err != nil || !open {
				return err
			}
		}
	})
	group.Go(func() error {
		defer close(queued)
		files := newTail(f, state, saved, queued)
		defer files.open.Purge()
		for last := false; sending.Err() == nil; {
			if err := files.pass(last); err != nil {
				return err
			}
			if last {
				time.AfterFunc(max(patience, time.Second), abandon)
				break
			}
			select {
			case <-ctx.Done():
				last = true
			case <-time.After(pollInterval):
			}
		}
		return nil
	})
	if err = group.Wait(); errors.Is(err, context.Canceled) {
		return fmt.Errorf("not everything is anchored: the rest is queued in %s, and is sent at the next start", f.State)
	}
	return err
}

func (f *Follower) scope() string {
	scope := fmt.Appendf(nil, "%q %q", f.Log, f.Namespace)
	if f.Key != nil {
		scope = fmt.Appendf(scope, " %x", f.Key.Public())
	}
	return fmt.Sprintf("%x", sha256.Sum256(scope))
}

// drain sends the queue in order, removing each file once all of it is anchored or set aside.
func (f *Follower) drain(ctx context.Context, state *state) error {
	paths, err := state.queued()
	for err == nil && len(paths) > 0 {
		var next batch
		count := 0
		for full := false; !full && count < len(paths); count++ {
			items, err := readQueued(paths[count])
			if err != nil {
				return err
			}
			for _, it := range items {
				if it.err == nil {
					full = next.add(it)
				} else if err := f.setAside(state, it); err != nil {
					return err
				}
			}
		}
		err = f.deliver(ctx, state, next.items)
		for ; err == nil && count > 0; count, paths = count-1, paths[1:] {
			err = os.Remove(paths[0])
		}
	}
	return err
}

func (f *Follower) deliver(ctx context.Context, state *state, items []item) error {
	var tally Tally
	defer func() {
		if tally.Entries > 0 {
			f.Anchored(tally)
		}
	}()
	// Requests shrink after a refusal, so that many bad items do not each cost a whole batch.
	for size := len(items); len(items) > 0; {
		receipts, err := f.send(ctx, items[:min(size, len(items))])
		done := len(receipts)
		if unsaved := f.save(receipts, &tally); unsaved != nil {
			done, err = 0, unsaved // Sending them again gives their receipts again.
		}
		if refused, ok := errors.AsType[*entry.ItemError](err); ok {
			items[refused.Item].err = refused.Err
			if err := f.setAside(state, items[refused.Item]); err != nil {
				return err
			}
			items, size = slices.Delete(items, refused.Item, refused.Item+1), max(refused.Item-done, 1)
		} else if err == nil {
			size *= 2
		} else {
			if ctx.Err() == nil && f.Client.OnRetry != nil {
				f.Client.OnRetry(err, refusalPause)
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(refusalPause):
				f.Refresh()
			}
		}
		items = items[done:]
	}
	return nil
}

func (f *Follower) setAside(state *state, it item) error {
	reason, err := state.setAside(it)
	if reason != "" && err == nil {
		f.Notice(fmt.Errorf("%s: set aside as %s: %w", it.place, reason, it.err))
	}
	return err
}
