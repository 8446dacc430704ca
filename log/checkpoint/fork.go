package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

const forkHeader = "anchord-fork/v1"

// ErrForkUnproved means that the log signed both checkpoints, but nothing shows that they conflict.
var ErrForkUnproved = errors.New("the checkpoints are not shown to conflict")

// A Fork is evidence that a log signed two histories:
//
//	anchord-fork/v1
//	prefix BASE64     (with the hashes, only if the sizes differ)
//	HASH...
//
//	the signed checkpoint of the smaller tree
//
//	the signed checkpoint of the larger tree
//
// Two checkpoints alone prove a fork only if their sizes are equal. Otherwise a
// failed consistency proof shows nothing, since anyone can make one up. It takes
// a proof that succeeds, from another root at the smaller size.
type Fork struct {
	Old, New []byte      // Signed checkpoints; Old's tree is no larger.
	Prefix   tlog.Hash   // The root that New's tree had at Old's size.
	Proof    []tlog.Hash // The consistency proof from Prefix to New.
}

// NewFork makes evidence from a consistency proof that failed between two signed
// checkpoints, the first of size oldSize. An honestly computed proof spells out
// the prefix's root unless oldSize is a power of two; then set Prefix from the
// log's tiles. Verify says whether the result proves anything.
func NewFork(oldNote, newNote []byte, oldSize, newSize uint64, proof []tlog.Hash) Fork {
	fork := Fork{Old: oldNote, New: newNote}
	if oldSize >= newSize || len(proof) == 0 {
		return fork
	}
	// The proof starts at the old tree's last perfect subtree. Of the siblings
	// on the way up from there, those on the left make the old root.
	fork.Prefix, fork.Proof = proof[0], proof
	level := bits.TrailingZeros64(oldSize)
	node, last, siblings := (oldSize-1)>>level, (newSize-1)>>level, proof[1:]
	for ; node > 0 && len(siblings) > 0; node, last = node/2, last/2 {
		if node%2 == 1 {
			fork.Prefix = tlog.NodeHash(siblings[0], fork.Prefix)
		}
		if node%2 == 1 || node < last {
			siblings = siblings[1:]
		}
	}
	return fork
}

// Verify checks that one of the logs signed both checkpoints and that they
// conflict. No quorum is needed. With ErrForkUnproved the checkpoints are filled in.
func (f Fork) Verify(logs []Log) (older, newer Checkpoint, err error) {
	policy := Policy{Logs: logs}
	a, err := policy.VerifyLog(f.Old)
	if err != nil {
		return older, newer, err
	}
	b, err := policy.VerifyLog(f.New)
	if err != nil {
		return older, newer, err
	}
	if !f.Separates(a.Checkpoint, b.Checkpoint) {
		err = ErrForkUnproved
	}
	return a.Checkpoint, b.Checkpoint, err
}

// Separates is Verify for a caller that has verified the two notes already.
func (f Fork) Separates(older, newer Checkpoint) bool {
	prefix := Checkpoint{older.Origin, older.Size, f.Prefix}
	if older.Size == newer.Size {
		prefix.Root = newer.Root
	}
	return prefix.Root != older.Root && newer.VerifyConsistency(prefix, f.Proof) == nil
}

// Marshal writes the evidence as ParseFork reads it.
func (f Fork) Marshal() []byte {
	text := []byte(forkHeader + "\n")
	if len(f.Proof) > 0 {
		text = AppendHashes(fmt.Appendf(text, "prefix %s\n", f.Prefix), f.Proof)
	}
	return slices.Concat(text, []byte("\n"), f.Old, []byte("\n"), f.New)
}

// IsFork reports whether a file claims to be fork evidence, of any version.
func IsFork(text []byte) bool { return bytes.HasPrefix(text, []byte("anchord-fork/")) }

// ParseFork reads fork evidence, and verifies nothing.
func ParseFork(text []byte) (f Fork, err error) {
	lines, notes, err := splitDocument("fork evidence", forkHeader, text)
	if err != nil {
		return f, err
	}
	if lines != "" {
		prefix, _ := cutField(&lines, "prefix")
		if f.Prefix, err = ParseHash(prefix); err != nil || lines == "" {
			return Fork{}, malformed("fork evidence", "want a prefix line and a proof, or neither")
		}
		if f.Proof, err = ParseHashes(lines); err != nil {
			return Fork{}, err
		}
	}
	parts := bytes.SplitAfterN(notes, []byte("\n\n"), 3)
	if len(parts) < 3 {
		return Fork{}, malformed("fork evidence", "want two signed checkpoints")
	}
	end := len(parts[0]) + len(parts[1]) - 1
	f.Old, f.New = notes[:end:end], parts[2]
	for _, signed := range [][]byte{f.Old, f.New} {
		if _, err := ParseUnverified(signed); err != nil {
			return Fork{}, err
		}
	}
	return f, nil
}
