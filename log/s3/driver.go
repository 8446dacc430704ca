package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/aws"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/store"
)

const (
	// publishInterval is the least that Tessera allows on this storage.
	publishInterval = time.Second
	// pollInterval is how often MySQL is asked whether there is a new checkpoint.
	pollInterval = 50 * time.Millisecond
	// maxBacklog is how many entries may wait for the tree. Tessera integrates once a second.
	maxBacklog = 32768
)

// The driver is Tessera's AWS driver, with our commits in front and a check before its signer.
type driver struct {
	*Store
	hooks store.Hooks
	inner *tessera.Appender

	requests chan *request
	stopped  chan struct{}

	mu      sync.Mutex // Held while a hook or the signer runs.
	retired bool       // Tessera's goroutines cannot be waited for, so they are shut out.
	found   []byte     // The checkpoint that the log last took in.
}

// Tessera looks for this method only at run time.
type appendable interface {
	Appender(context.Context, *tessera.AppendOptions) (*tessera.Appender, tessera.LogReader, error)
}

var _ store.Backend = (*Store)(nil)

func (s *Store) tessera(ctx context.Context, witnesses *http.Client) (tessera.Driver, error) {
	const connections = 4 // To number, integrate, publish and collect.
	return aws.New(ctx, aws.Config{
		SDKConfig: &s.sdk, S3Options: s.config.adjustForTessera, Bucket: s.config.Bucket,
		DSN: s.db.dsn, MaxOpenConns: connections, MaxIdleConns: connections, HTTPClient: witnesses,
	})
}

// Driver returns the store's Tessera driver.
func (s *Store) Driver(_ context.Context, hooks store.Hooks) (tessera.Driver, error) {
	s.driver = &driver{Store: s, hooks: hooks, requests: make(chan *request), stopped: make(chan struct{})}
	options := hooks.Options
	options.WithCheckpointInterval(max(options.CheckpointInterval(), publishInterval)).
		WithCheckpointRepublishInterval(max(options.CheckpointRepublishInterval(), publishInterval)).
		WithCheckpointSigner(signer{hooks.Signer, s.driver}).
		WithBatching(commitEntries, 2*time.Millisecond). // A commit's entries reach the queue all at once.
		WithPushback(4 * maxBacklog)                     // Commits wait for room, so that Tessera need not refuse them.
	return appendable(s.driver), nil
}

// Appender starts committing, publishing and watching, until ctx ends.
func (d *driver) Appender(ctx context.Context, options *tessera.AppendOptions) (*tessera.Appender, tessera.LogReader, error) {
	// The witnesses may have changed, so have the tree published again even if it does not grow.
	if err := exec(ctx, d.db, `UPDATE PubCoord SET size = NULL`); err != nil {
		return nil, nil, err
	}
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	inner, err := d.tessera(lasting, d.hooks.Witnesses)
	var reader tessera.LogReader
	if err == nil {
		d.inner, reader, err = inner.(appendable).Appender(lasting, options)
	}
	if err != nil {
		stop()
		return nil, nil, err
	}
	d.workers.Go(func() {
		d.runCommits(ctx)
		stop() // No sooner, or the last commit's futures would never resolve.
		d.mu.Lock()
		defer d.mu.Unlock()
		d.retired = true
	})
	d.workers.Go(func() { d.watch(ctx) })
	d.workers.Go(func() {
		for sleep(ctx, tidyInterval) {
			_ = d.tidy(ctx, abandonedAge) // A pack that is left stays loose for the next time.
		}
	})
	return &tessera.Appender{Add: d.inner.Add}, quietReader{reader, d.Store}, nil
}

// A quietReader answers from memory the questions that Tessera asks ten times a second for its statistics.
type quietReader struct {
	tessera.LogReader
	store *Store
}

func (r quietReader) IntegratedSize(context.Context) (uint64, error) {
	return r.store.furthest().tree.Size, nil
}

func (r quietReader) NextIndex(context.Context) (uint64, error) { return r.store.furthest().next, nil }

// report passes on to the log the one failure that waiting cannot mend.
func (d *driver) report(err error) error {
	if errors.Is(err, errWentBack) {
		d.hooks.Failed(err)
	}
	return err
}

// watch hands the log each checkpoint that any front end stores, and keeps trouble up to date.
func (d *driver) watch(ctx context.Context) {
	var last publication
	var read time.Time
	for {
		p, err := d.progress(ctx, d.db)
		// The bucket is also read once a second, to notice that it has gone or is back.
		if err == nil && (p.published != last || time.Since(read) > time.Second || d.troubled() != nil) {
			_, err = d.takeIn(ctx, p)
			last, read = p.published, time.Now()
		}
		if ctx.Err() != nil {
			return
		}
		if d.trouble.Store(new(d.report(err))); err != nil {
			sleep(ctx, 4*pollInterval)
		}
		sleep(ctx, pollInterval)
	}
}

// takeIn shows the log the bucket's checkpoint, and returns it.
func (d *driver) takeIn(ctx context.Context, p progress) ([]byte, error) {
	stored, err := d.checkpointAt(ctx, p)
	if n, _ := checkpoint.ParseUnverified(stored); n.Size > p.tree.Size {
		if p, err = d.progress(ctx, d.db); err == nil && n.Size > p.tree.Size {
			err = fmt.Errorf("%w: its tree has %d entries, and the bucket's checkpoint %d", errWentBack, p.tree.Size, n.Size)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil || stored == nil || d.retired || bytes.Equal(stored, d.found) {
		return stored, err
	}
	if err := d.hooks.Found(stored); err != nil {
		return nil, err
	}
	d.found = stored
	return stored, nil
}

// The signer has the guard see the bucket's checkpoint first. Tessera takes the
// tree from MySQL alone, which may have lost what another front end has signed.
type signer struct {
	note.Signer
	*driver
}

func (s signer) Sign(message []byte) ([]byte, error) {
	ctx := context.Background()
	c, err := checkpoint.Parse(message)
	if err != nil {
		return nil, err
	}
	if _, err := s.takeIn(ctx, s.furthest()); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired {
		return nil, errors.New("the log is shutting down")
	}
	// A round that lost its lock is merely late, and must not look like a fork to the guard.
	if found, err := checkpoint.ParseUnverified(s.found); err == nil && found.Size > c.Size {
		return nil, fmt.Errorf("the tree of size %d is behind the stored checkpoint", c.Size)
	}
	return s.Signer.Sign(message)
}
