package s3

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/anchord/anchord/log/entry"
)

// rowsPerStatement keeps a statement well inside MySQL's smallest packet limit.
const rowsPerStatement = 2048

// A listing is a row of anchord_objects.
type listing struct {
	index uint64
	pack  packID
}

type listings map[entry.Hash]listing

func repeated(placeholder string, n int) string { return strings.Repeat(","+placeholder, n)[1:] }

// byDigest calls run with as many digests at a time as one statement takes, and the clause that picks their rows.
func byDigest(digests []entry.Hash, run func(where string, args []any) error) error {
	for chunk := range slices.Chunk(digests, rowsPerStatement) {
		args := make([]any, len(chunk))
		for i := range chunk {
			args[i] = chunk[i][:]
		}
		if err := run(` WHERE digest IN (`+repeated("?", len(chunk))+`)`, args); err != nil {
			return err
		}
	}
	return nil
}

func lookUp(ctx context.Context, db session, digests []entry.Hash) (listings, error) {
	found := listings{}
	var digest, pack []byte
	var index uint64
	return found, byDigest(digests, func(where string, args []any) error {
		return each(ctx, db, `SELECT digest, entry, pack FROM anchord_objects`+where, args, []any{&digest, &index, &pack}, func() {
			found[entry.Hash(digest)] = listing{index, packID(pack)}
		})
	})
}

// insert keeps any row that a digest has already.
func (l listings) insert(ctx context.Context, db session) error {
	for chunk := range slices.Chunk(slices.SortedFunc(maps.Keys(l), compareHashes), rowsPerStatement) {
		args := make([]any, 0, 3*len(chunk))
		for i, digest := range chunk {
			args = append(args, chunk[i][:], l[digest].index, l[digest].pack.column())
		}
		if err := exec(ctx, db, `INSERT IGNORE INTO anchord_objects VALUES `+repeated("(?,?,?)", len(chunk)), args...); err != nil {
			return err
		}
	}
	return nil
}

// Find returns the index of each object digest that the log holds.
func (s *Store) Find(ctx context.Context, objects []entry.Hash) (map[entry.Hash]uint64, error) {
	if err := s.troubled(); err != nil {
		return nil, err
	}
	found, err := lookUp(ctx, s.db, objects)
	indices := make(map[entry.Hash]uint64, len(found))
	for digest, row := range found {
		indices[digest] = row.index
	}
	return indices, err
}

// entries returns the entries from index from up to but not including to.
func (s *Store) entries(ctx context.Context, from, to uint64) ([]entry.Logged, error) {
	leaves, err := s.Leaves(ctx, from, to)
	if err != nil {
		return nil, err
	}
	return entry.ParseRun(from, leaves)
}

func digestsOf(entries []entry.Logged) (digests []entry.Hash) {
	for _, e := range entries {
		if e.Kind != entry.Seal {
			digests = append(digests, e.Object)
		}
	}
	return digests
}
