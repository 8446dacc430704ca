// Package log is the Merkle log: Tessera over a storage back end, with a guard in
// front of the signer, witnesses behind it, and the index and seals that prove a
// history complete. Everything here is the same for both back ends.
package log

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/transparency-dev/tessera"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/internal/watch"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/cosign"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

// Config describes one log. Intervals are used as given: zero means no pause.
type Config struct {
	Backend store.Backend
	Signer  note.Signer
	// Policy names this log and its witnesses.
	Policy *checkpoint.Policy
	// MarkPath and IndexPath are this process's own files.
	MarkPath, IndexPath string
	// ReadOnly, if not empty, is why the log must sign and accept nothing.
	ReadOnly  string
	NoArchive bool

	WitnessInterval, SealInterval time.Duration
	// IdleInterval is how often an idle log is cosigned again. The default is 15 s.
	IdleInterval time.Duration

	Now     func() time.Time
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// ReadOnlySuffix follows IndexPath in the name of the index that a read-only log keeps.
const ReadOnlySuffix = ".read-only"

// A Log is safe for concurrent use.
type Log struct {
	config    Config
	backend   store.Backend
	prover    *tiles.Prover
	guard     *guard
	witnesses *cosign.Client // Nil under `quorum none`.
	index     *index.Index
	metrics   *metrics
	state     watch.Value[state]

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// state is what requests wait on.
type state struct {
	published Published
	halted    error

	// indexed is how far the index has read. Every entry below answerable is a seal or is under one.
	indexed, answerable uint64
	indexFailure        error
}

// Published is a checkpoint that meets the log's witness policy.
type Published struct {
	checkpoint.Checkpoint
	Note []byte // Nil until the first quorum.
	// Seen is when this process learnt of it; zero if it was stored by an earlier run.
	Seen time.Time
}

var (
	// ErrHalted marks a log that signs and accepts nothing until its operator acts.
	ErrHalted = errors.New("the log has stopped signing")
	// ErrUnpublished means that no checkpoint which meets the witness policy covers the request yet.
	ErrUnpublished = errors.New("no checkpoint that meets the witness policy covers this yet")
)

// Open checks the stored tree against everything that remembers the log's past,
// and only then lets it sign. The log takes over the back end, even on an error.
func Open(ctx context.Context, config Config) (_ *Log, err error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	l := &Log{config: config, backend: config.Backend, prover: tiles.NewProver(config.Backend.Hashes)}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	l.stop = stop
	defer func() {
		if err != nil {
			err = errors.Join(err, l.Close())
		}
	}()
	l.metrics = newMetrics(l)
	stored, err := l.checkPast(ctx)
	if err != nil {
		return nil, err
	}
	if config.ReadOnly != "" {
		// A copy that has gone back would rebuild the index, and so forget how far the log once was.
		config.IndexPath += ReadOnlySuffix
	}
	if l.index, err = index.Open(ctx, config.IndexPath, l.backend, config.Logger); err != nil {
		return nil, err
	}
	// A checkpoint from before the witness policy changed may no longer meet it.
	if verified, err := config.Policy.Verify(stored); err == nil {
		l.state.Update(func(s *state) { s.published = Published{Checkpoint: verified.Checkpoint, Note: stored} })
	}
	if config.ReadOnly != "" {
		l.halt(errors.New(config.ReadOnly))
	} else if err := l.startAppending(running); err != nil {
		return nil, err
	}
	l.workers.Go(func() { (&sealer{Log: l, due: time.Now().Add(config.SealInterval)}).run(running) })
	return l, nil
}

func (l *Log) startAppending(ctx context.Context) error {
	clock, err := newClock(ctx, l)
	if err != nil {
		return err
	}
	options := tessera.NewAppendOptions().WithCheckpointSigner(l.guard).WithCheckpointInterval(l.config.WitnessInterval).
		WithCheckpointRepublishInterval(max(l.config.WitnessInterval, cmp.Or(l.config.IdleInterval, 15*time.Second)))
	hooks := store.Hooks{Options: options, Signer: l.guard, Clock: clock.stamp, Published: l.publish, Found: l.found, Failed: l.halt}
	if l.witnesses != nil {
		options.WithWitnesses(l.witnesses.Group(), nil)
		hooks.Witnesses = l.witnesses.HTTPClient()
	}
	driver, err := l.backend.Driver(ctx, hooks)
	if err != nil {
		return err
	}
	// Entries go in through the back end, which keeps each with its object. Tessera's
	// shutdown only waits for a checkpoint, and every entry is durable without one.
	if _, _, _, err := tessera.NewAppender(ctx, driver, options); err != nil {
		return err
	}
	l.workers.Go(func() { l.guard.syncMark(ctx) })
	return nil
}

func (l *Log) publish(signed []byte) {
	n, err := checkpoint.ParseUnverified(signed)
	if err == nil {
		err = l.guard.observe(n.Checkpoint)
	}
	if err != nil {
		l.config.Logger.Error("a published checkpoint is not served", "error", err)
		return
	}
	l.state.Update(func(s *state) {
		if n.Size >= s.published.Size {
			s.published = Published{n.Checkpoint, signed, time.Now()}
		}
	})
}

// found takes in a checkpoint from shared storage, which may be another front end's and lack cosignatures.
func (l *Log) found(signed []byte) error {
	n, err := l.config.Policy.VerifyLog(signed)
	if err != nil {
		return fmt.Errorf("the stored checkpoint is not this log's: %w", err)
	}
	if err := l.guard.observe(n.Checkpoint); err != nil {
		return err
	}
	if _, err := l.config.Policy.Verify(signed); err == nil && !bytes.Equal(signed, l.Published().Note) {
		l.publish(signed)
	}
	return nil
}

// halt stops signing and admission for good. Reads carry on.
func (l *Log) halt(cause error) {
	l.state.Update(func(s *state) {
		if s.halted == nil {
			s.halted = fmt.Errorf("%w: %w", ErrHalted, cause)
			l.config.Logger.Error("the log has stopped signing and accepts nothing", "cause", cause)
		}
	})
}

// Halted returns why the log signs nothing, or nil.
func (l *Log) Halted() error { return l.state.Load().halted }

// Policy returns the policy that the log's checkpoints meet.
func (l *Log) Policy() *checkpoint.Policy { return l.config.Policy }

// Witnesses describes each witness; there are none under `quorum none`.
func (l *Log) Witnesses() []cosign.Status {
	if l.witnesses == nil {
		return nil
	}
	return l.witnesses.Status()
}

// Close stops the log and closes its back end. Every acknowledged entry is already durable.
func (l *Log) Close() (err error) {
	l.stop()
	if l.witnesses != nil {
		l.witnesses.Close()
	}
	l.workers.Wait()
	if l.index != nil {
		err = l.index.Close()
	}
	return errors.Join(err, l.backend.Close(), l.guard.close())
}
