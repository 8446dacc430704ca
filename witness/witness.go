// Package witness is a c2sp.org/tlog-witness server for any log that signs
// c2sp.org/tlog-checkpoint notes. It cosigns a checkpoint only if it extends the
// last one cosigned for that log, and only once that is on disk.
//
// [Open] returns an http.Handler; [Witness.SetLogs] says which logs it serves.
package witness

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/anchord/anchord/log/checkpoint"
)

// restoreAfter is how long fresh cosignatures of an unchanged tree go unstored.
// They add nothing to safety, so an idle log costs almost no writes.
const restoreAfter = 10 * time.Minute

// Config is what a witness is opened with. Only Dir is required.
type Config struct {
	Dir string
	// Name and Algorithms make the keys of a new witness, and if set must match an existing one's.
	Name       string
	Algorithms []checkpoint.Algorithm
	Logger     *slog.Logger
	Now        func() time.Time
}

// A Witness is safe for concurrent use.
type Witness struct {
	http.Handler
	cosigners []checkpoint.Cosigner
	lock      *flock.Flock
	store     *store
	logger    *slog.Logger
	now       func() time.Time
	metrics   metrics

	trusted atomic.Pointer[map[string]trustedLog] // By origin.
	mu      sync.RWMutex
	states  map[string]*state // By monitoring path. A state outlives its log's place in the list.
}

type trustedLog struct {
	keys []checkpoint.Log
	*state
}

// A state is what the witness holds of one log.
type state struct {
	// mu is held from comparing the old size until the new one is durable.
	mu       sync.Mutex
	storedAt time.Time
	latest   atomic.Pointer[cosigned]
}

type cosigned struct {
	checkpoint.Checkpoint
	note []byte // Nil before the first cosignature.
}

// Open opens the witness in a directory, making a new one if it holds none. It
// trusts no log until SetLogs. Only one process can have a directory open.
func Open(config Config) (_ *Witness, err error) {
	w := &Witness{logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), now: config.Now, states: map[string]*state{}}
	if w.now == nil {
		w.now = time.Now
	}
	if w.lock, err = lockDir(config.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, w.lock.Close())
		}
	}()
	if w.cosigners, err = loadOrCreate(config); err != nil {
		return nil, err
	}
	var held []cosigned
	if w.store, held, err = openStore(filepath.Join(config.Dir, stateFile), w.Keys(), w.logger); err != nil {
		return nil, err
	}
	for _, latest := range held {
		w.stateOf(latest.Origin).latest.Store(&latest)
	}
	w.SetLogs(nil)
	w.Handler = w.routes()
	return w, nil
}

// Close waits for the write in progress and releases the directory.
func (w *Witness) Close() error { return errors.Join(w.store.close(), w.lock.Close()) }

// Keys returns the witness's public keys.
func (w *Witness) Keys() []checkpoint.Key { return publicKeys(w.cosigners) }

// SetLogs replaces the list of logs. What was cosigned for a log is kept when it leaves the list.
func (w *Witness) SetLogs(logs []checkpoint.Log) {
	trusted := map[string]trustedLog{}
	for _, log := range logs {
		trusted[log.Origin] = trustedLog{append(trusted[log.Origin].keys, log), w.stateOf(log.Origin)}
	}
	w.trusted.Store(&trusted)
}

func (w *Witness) stateOf(origin string) *state {
	w.mu.Lock()
	defer w.mu.Unlock()
	path := checkpoint.MonitoringPath(origin)
	if w.states[path] == nil {
		w.states[path] = new(state)
		w.states[path].latest.Store(&cosigned{Checkpoint: checkpoint.Checkpoint{Origin: origin, Root: checkpoint.EmptyRoot()}})
	}
	return w.states[path]
}

var errOldSize = errors.New("the old size is larger than the checkpoint's")

// otherSize refuses an update that does not start from the size last cosigned.
type otherSize uint64

func (s otherSize) Error() string { return fmt.Sprint(uint64(s)) }

// add checks an add-checkpoint request in the spec's order and returns the cosignature lines.
func (w *Witness) add(body []byte) (lines []byte, err error) {
	update, err := checkpoint.ParseUpdate(body)
	if err != nil {
		return nil, err
	}
	// Only verified signatures are kept: a false line in our name must not reach the state.
	note, log := update.Note, (*w.trusted.Load())[update.Note.Origin]
	if note.Signatures, err = note.LogSignatures(log.keys); err != nil {
		return nil, err
	}
	log.mu.Lock()
	defer log.mu.Unlock()
	if err := w.store.health(); err != nil {
		return nil, err // What is in memory may be behind what is on disk.
	}
	held := log.latest.Load()
	switch {
	case update.OldSize > note.Size:
		err = errOldSize
	case update.OldSize != held.Size:
		err = otherSize(held.Size)
	default:
		err = note.VerifyConsistency(held.Checkpoint, update.Proof)
	}
	if err != nil {
		w.keepIfFork(held, note, update, err)
		return nil, err
	}
	now := w.now()
	for _, cosigner := range w.cosigners {
		signature, err := cosigner.Cosign(note, now)
		if err != nil {
			return nil, err
		}
		lines = signature.AppendLine(lines)
	}
	next := &cosigned{note.Checkpoint, append(note.Marshal(), lines...)}
	if held.Size != next.Size || now.Sub(log.storedAt).Abs() > restoreAfter {
		if err := w.store.advance(held.Size, next); err != nil {
			return nil, err
		}
		log.storedAt = now
	}
	log.latest.Store(next)
	return lines, nil
}
