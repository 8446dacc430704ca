// Package witnesstest has what the tests and the benchmark of witnessing share:
// a log in memory, and the settings of a witness that others wrote.
package witnesstest

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
)

// A Log is an endless log whose key follows from its origin. It is built on x/mod
// alone, so it shares no mistake with our code. It is not safe for concurrent use.
type Log struct {
	Origin, VKey string
	Signer       note.Signer
	forkAt       uint64
	size         int64
	hashes       []tlog.Hash
}

// NewLog returns the log of an origin.
func NewLog(origin string) *Log {
	seed := sha256.Sum256([]byte(origin))
	skey, vkey, _ := note.GenerateKey(bytes.NewReader(seed[:]), origin) // The reader cannot fail.
	return &Log{Origin: origin, VKey: vkey, Signer: must.Get(note.NewSigner(skey)), forkAt: checkpoint.MaxSize}
}

// ForkAt returns a log with the same key whose entries differ from index on.
func (l *Log) ForkAt(index uint64) *Log {
	fork := NewLog(l.Origin)
	fork.forkAt = index
	return fork
}

// Trusted is the log as a witness or a verifier lists it.
func (l *Log) Trusted() []checkpoint.Log {
	return []checkpoint.Log{{Origin: l.Origin, Key: must.Get(checkpoint.ParseLogKey(l.VKey))}}
}

// Entry returns the entry at an index.
func (l *Log) Entry(index uint64) []byte { return fmt.Append(nil, index, index >= l.forkAt) }

// ReadHashes makes the log a tlog.HashReader.
func (l *Log) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, index := range indexes {
		for index >= int64(len(l.hashes)) {
			l.hashes = append(l.hashes, must.Get(tlog.StoredHashes(l.size, l.Entry(uint64(l.size)), l))...)
			l.size++
		}
		hashes = append(hashes, l.hashes[index])
	}
	return hashes, nil
}

// Checkpoint returns the log's state at a size.
func (l *Log) Checkpoint(size uint64) checkpoint.Checkpoint {
	return checkpoint.Checkpoint{Origin: l.Origin, Size: size, Root: must.Get(tlog.TreeHash(int64(size), l))}
}

// Sign signs any text, and has the other signers add their lines.
func (l *Log) Sign(text string, others ...note.Signer) []byte {
	return must.Get(note.Sign(&note.Note{Text: text}, append([]note.Signer{l.Signer}, others...)...))
}

// Signed returns the signed checkpoint at a size.
func (l *Log) Signed(size uint64, others ...note.Signer) []byte {
	return l.Sign(fmt.Sprintf("%s\n%d\n%s\n", l.Origin, size, l.Checkpoint(size).Root), others...)
}

// Consistency returns the proof between two sizes.
func (l *Log) Consistency(old, size uint64) []tlog.Hash {
	if old == 0 || old > size {
		return nil
	}
	return must.Get(tlog.ProveTree(int64(size), int64(old), l))
}

// Update returns the body of an add-checkpoint request.
func (l *Log) Update(old, size uint64) []byte {
	return Request(old, l.Consistency(old, size), l.Signed(size))
}

// Request returns the body of an add-checkpoint request with any content.
func Request(old uint64, proof []tlog.Hash, signed []byte) []byte {
	body := fmt.Appendf(nil, "old %d\n", old)
	for _, hash := range proof {
		body = fmt.Appendln(body, hash)
	}
	return append(append(body, '\n'), signed...)
}
