package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
)

const stalledAfter = 10 * time.Second

// A run is the leaves, or the objects, of one row.
type run struct {
	first uint64
	items [][]byte
}

func parseRun(first uint64, bundle []byte) (run, error) {
	leaves, err := entry.SplitBundle(bundle)
	if err != nil {
		return run{}, fmt.Errorf("%w: the entries from %d: %w", ErrDamaged, first, err)
	}
	return run{first, leaves}, nil
}

func (r run) end() uint64 { return r.first + uint64(len(r.items)) }

// Tree returns the tree as of the last durable commit.
func (s *Store) Tree(context.Context) (store.Tree, error) { return s.durable.Load().Tree, nil }

// NextIndex is the tree's size, since one commit both numbers and integrates an entry.
// It fails while the disk is stalled, which is how the log knows that it is not ready.
func (s *Store) NextIndex(context.Context) (uint64, error) {
	if s.writer != nil {
		if since := s.writer.writingSince.Load(); since != nil && time.Since(*since) > stalledAfter {
			return 0, fmt.Errorf("%w: a write has taken over %s", store.ErrUnavailable, stalledAfter)
		}
	}
	return s.durable.Load().Size, nil
}

// Leaves returns the leaves from index from up to but not including to.
func (s *Store) Leaves(ctx context.Context, from, to uint64) ([][]byte, error) {
	head := s.durable.Load()
	if from > to || to > head.Size {
		return nil, store.ErrNotFound
	}
	r := run{head.Size - uint64(len(head.tail)), head.tail}
	if from < r.first {
		r, _ = s.runs.Get(from / runWidth)
	}
	if r.first <= from && to <= r.end() {
		return r.items[from-r.first : to-r.first : to-r.first], nil
	}
	return s.readLeaves(ctx, from, to)
}

func (s *Store) readLeaves(ctx context.Context, from, to uint64) ([][]byte, error) {
	// These reads are short, and a context that can end costs two goroutines a query.
	rows, err := s.selectRuns.QueryContext(context.WithoutCancel(ctx), from, to)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	leaves := make([][]byte, 0, to-from)
	var r run
	for from < to && rows.Next() {
		var first uint64
		var bundle blob
		if err := rows.Scan(&first, &bundle); err != nil {
			return nil, err
		}
		if r, err = parseRun(first, bundle); err != nil {
			return nil, err
		}
		if r.first > from || r.end() <= from {
			break
		}
		end := min(to, r.end())
		leaves, from = append(leaves, r.items[from-r.first:end-r.first]...), end
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	if from < to {
		return nil, fmt.Errorf("%w: entry %d is missing", ErrDamaged, from)
	}
	s.runs.Add(r.first/runWidth, r)
	return leaves, nil
}

// A blob keeps the slice that the driver allocated for a column, where a []byte would copy it.
type blob []byte

func (b *blob) Scan(column any) error {
	*b, _ = column.([]byte)
	return nil
}

// Hashes returns the first width hashes of a tile.
func (s *Store) Hashes(ctx context.Context, level uint8, index uint64, width int) ([]byte, error) {
	head := s.durable.Load()
	stored := tiles.WidthAt(level, index, head.Size)
	if width < 1 || width > stored {
		return nil, store.ErrNotFound
	}
	if stored < tiles.Width {
		return head.edge.Partial(level).Bytes(width), nil
	}
	if hashes, ok := s.filled.Peek(tileID(level, index)); ok {
		return hashes[:width*tlog.HashSize], nil
	}
	var hashes blob
	err := s.selectTile.QueryRowContext(context.WithoutCancel(ctx), tileID(level, index)).Scan(&hashes)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	if len(hashes) != tiles.Width*tlog.HashSize {
		return nil, fmt.Errorf("%w: tile %d of level %d is missing or cut short", ErrDamaged, index, level)
	}
	return hashes[:width*tlog.HashSize], nil
}

// Objects yields each entry's archived object, reading a row once for the neighbours in it.
func (s *Store) Objects(ctx context.Context, entries []entry.Logged) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var r run
		for i := range entries {
			index := entries[i].Index
			if index < r.first || index >= r.end() {
				var err error
				if r, err = s.readObjects(ctx, index); err != nil {
					yield(nil, err)
					return
				}
			}
			if !yield(r.items[index-r.first], nil) {
				return
			}
		}
	}
}

// readObjects returns the run of objects that has an entry's.
func (s *Store) readObjects(ctx context.Context, index uint64) (r run, err error) {
	var packed blob
	if err := s.selectObjects.QueryRowContext(context.WithoutCancel(ctx), index).Scan(&r.first, &packed); err != nil {
		return r, err
	}
	if r.items = splitObjects(packed); index >= r.end() {
		return r, fmt.Errorf("%w: the archive is cut short at entry %d", ErrDamaged, index)
	}
	return r, nil
}

// appendObject packs one of a run's objects; an entry that has none gets an empty one.
func appendObject(packed, object []byte) []byte {
	return append(binary.BigEndian.AppendUint32(packed, uint32(len(object))), object...)
}

// splitObjects returns the objects that are whole, and nil for an empty one.
func splitObjects(column blob) (objects [][]byte) {
	packed := cryptobyte.String(column)
	var length uint32
	var object []byte
	for packed.ReadUint32(&length) && packed.ReadBytes(&object, int(length)) {
		if length == 0 {
			object = nil
		}
		objects = append(objects, object)
	}
	return objects
}

// ReadCheckpoint returns the last checkpoint that was stored, or fs.ErrNotExist.
func (s *Store) ReadCheckpoint(ctx context.Context) (note []byte, err error) {
	if s.snapshot != nil {
		return s.snapshot, nil
	}
	if s.writer != nil {
		if latest := s.writer.published.Load(); latest != nil {
			return *latest, nil
		}
	}
	if err = s.db.QueryRowContext(ctx, `SELECT note FROM checkpoint`).Scan(&note); errors.Is(err, sql.ErrNoRows) {
		return nil, fs.ErrNotExist
	}
	return note, err
}
