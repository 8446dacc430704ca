// Package store is the contract between the log and its storage back ends.
package store

import (
	"context"
	"errors"
	"iter"
	"math"
	"net/http"
	"time"

	"github.com/transparency-dev/tessera"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/tiles"
)

var (
	// ErrNotFound means that the stored tree does not reach that far.
	ErrNotFound = errors.New("the log holds no such thing yet")
	// ErrUnavailable marks a failure after which the same call may be made again.
	ErrUnavailable = errors.New("storage is unavailable")
)

// An Item is an entry on its way into the log.
type Item struct {
	Leaf   *entry.Leaf
	Object []byte // For the archive; nil if it is off, and for a seal.
}

// A Placement says where the log holds an object.
type Placement struct {
	Index uint64
	// Duplicate is set if the log held it before. Append then gives no Leaf, which has the earlier time.
	Duplicate bool
	Leaf      []byte
}

// A Tree is the size and root of the stored entries.
type Tree struct {
	Size uint64
	Root tlog.Hash
}

// A Reader reads only what is durable, and is safe for concurrent use. Callers
// must not change the bytes that it returns.
type Reader interface {
	// Tree returns the tree over every entry that has been integrated.
	Tree(ctx context.Context) (Tree, error)
	// Leaves returns the leaves from index from up to but not including to.
	Leaves(ctx context.Context, from, to uint64) ([][]byte, error)
	// Hashes returns the first width hashes, 1 to 256, of a c2sp.org/tlog-tiles tile.
	Hashes(ctx context.Context, level uint8, index uint64, width int) ([]byte, error)
	// Objects yields each entry's archived object in turn: nil if it was erased or
	// never kept. It stops after an error.
	Objects(ctx context.Context, entries []entry.Logged) iter.Seq2[[]byte, error]
	// ReadCheckpoint returns the last stored checkpoint, or fs.ErrNotExist.
	ReadCheckpoint(ctx context.Context) ([]byte, error)
}

// Hooks connect a running back end to the log above it.
type Hooks struct {
	// Options are what tessera.NewAppender will get. A back end may adjust them to its driver's limits.
	Options *tessera.AppendOptions
	// Signer is the guarded signer that Options has.
	Signer note.Signer
	// Clock gives the log's time, which never goes back. A back end passes the time
	// of the last entry if another front end may have stamped it.
	Clock func(notBefore time.Time) time.Time
	// Witnesses carries requests for cosignatures; nil if there are none to ask.
	Witnesses *http.Client
	// Published is given each checkpoint that meets the witness policy.
	Published func(note []byte)
	// Found takes the place of Published on shared storage, and is given each checkpoint
	// read from it. Once it returns nil, Signer signs only trees that extend that one.
	Found func(note []byte) error
	// Failed reports a write of unknown outcome, after which nothing more is stored.
	Failed func(error)
}

// A Backend stores one log.
type Backend interface {
	Reader
	// Driver returns what tessera.NewAppender takes. Nothing is signed before that call,
	// and the back end's own work stops when the context ends.
	Driver(context.Context, Hooks) (tessera.Driver, error)
	// Append stamps the items with the log's time and returns once all are durable,
	// each object no later than its leaf. After an error they may or may not be stored.
	Append(ctx context.Context, items []Item) ([]Placement, error)
	// NextIndex is beyond every entry that any front end has acknowledged.
	NextIndex(ctx context.Context) (uint64, error)
	// Find returns the index of each object digest that the log holds.
	Find(ctx context.Context, objects []entry.Hash) (map[entry.Hash]uint64, error)
	// Close releases the storage, once the appender's context has ended.
	Close() error
}

// Bundle returns the first width entries of a c2sp.org/tlog-tiles entry bundle.
func Bundle(ctx context.Context, r Reader, index uint64, width int) ([]byte, error) {
	if index >= math.MaxInt64/tiles.Width {
		return nil, ErrNotFound
	}
	leaves, err := r.Leaves(ctx, index*tiles.Width, index*tiles.Width+uint64(width))
	if err != nil {
		return nil, err
	}
	bundle := make([]byte, 0, 240*width)
	for _, leaf := range leaves {
		bundle = entry.AppendToBundle(bundle, leaf)
	}
	return bundle, nil
}
