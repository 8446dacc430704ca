// Package memlog is a log in memory for tests of what follows a log. Its keys and
// clock are fixed, and it appends whatever it is given. It is safe for concurrent use.
package memlog

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
	"github.com/anchord/anchord/log/tiles"
	"github.com/anchord/anchord/wcm"
)

// Epoch is when the clock starts.
var Epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const origin = "log.example/test"

// A Log has one witness.
type Log struct {
	Policy *checkpoint.Policy

	signer  note.Signer
	witness checkpoint.Cosigner
	mu      sync.RWMutex
	bundles [][]byte
	edge    tiles.Edge
	full    map[uint8][][]byte // By level.
}

// New returns an empty log. All have the same keys, so two make a fork.
func New() *Log {
	skey, vkey, _ := note.GenerateKey(strings.NewReader(strings.Repeat("k", 32)), origin)
	witness := must.Get(checkpoint.NewCosigner("witness.example", checkpoint.Ed25519Cosignature, [32]byte{1}))
	policy := fmt.Appendf(nil, "log %s\nwitness w %s\nquorum w\n", vkey, witness.Key)
	return &Log{Policy: must.Get(checkpoint.ParsePolicy(policy)), signer: must.Get(note.NewSigner(skey)), witness: witness, full: map[uint8][][]byte{}}
}

// Append adds leaves and returns the new size.
func (l *Log) Append(leaves ...entry.Leaf) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, leaf := range leaves {
		if l.edge.Size()%tiles.Width == 0 {
			l.bundles = append(l.bundles, make([]byte, 0, 240*tiles.Width))
		}
		data, bundle := leaf.Marshal(), &l.bundles[len(l.bundles)-1]
		*bundle = entry.AppendToBundle(*bundle, data)
		for _, tile := range l.edge.Append(tlog.RecordHash(data)) {
			l.full[tile.Level] = append(l.full[tile.Level], tile.Bytes(tiles.Width))
		}
	}
	return l.edge.Size()
}

// Tree returns the current tree.
func (l *Log) Tree(context.Context) (store.Tree, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return store.Tree{Size: l.edge.Size(), Root: l.edge.Root()}, nil
}

// Size is the number of leaves.
func (l *Log) Size() uint64 { return l.Append() }

// Leaves returns the leaves from index from up to but not including to.
func (l *Log) Leaves(_ context.Context, from, to uint64) (leaves [][]byte, err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if from > to || to > l.edge.Size() {
		return nil, store.ErrNotFound
	}
	for from < to {
		bundle := must.Get(entry.SplitBundle(l.bundles[from/tiles.Width]))[from%tiles.Width:]
		bundle = bundle[:min(to-from, uint64(len(bundle)))]
		leaves, from = append(leaves, bundle...), from+uint64(len(bundle))
	}
	return leaves, nil
}

// Hashes returns the first width hashes of a tile.
func (l *Log) Hashes(_ context.Context, level uint8, index uint64, width int) ([]byte, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if width > tiles.WidthAt(level, index, l.edge.Size()) {
		return nil, store.ErrNotFound
	} else if index < uint64(len(l.full[level])) {
		return l.full[level][index][:width*tlog.HashSize], nil
	}
	return l.edge.Partial(level).Bytes(width), nil
}

// At returns proofs under the tree of the given size.
func (l *Log) At(size uint64) *tiles.View {
	return tiles.NewProver(l.Hashes).At(context.Background(), size)
}

// Checkpoint returns the checkpoint at a size.
func (l *Log) Checkpoint(size uint64) checkpoint.Checkpoint {
	return checkpoint.Checkpoint{Origin: origin, Size: size, Root: must.Get(l.At(size).Root())}
}

// Unwitnessed returns the checkpoint at a size, signed by the log alone.
func (l *Log) Unwitnessed(size uint64) []byte {
	return must.Get(note.Sign(&note.Note{Text: string(l.Checkpoint(size).Marshal())}, l.signer))
}

// CosignedAt is when the witness signs the checkpoint of a size.
func CosignedAt(size uint64) time.Time { return Epoch.Add(time.Duration(size) * time.Second) }

// Note returns the checkpoint at a size, signed and cosigned.
func (l *Log) Note(size uint64) []byte { return l.Cosigned(size, CosignedAt(size)) }

// Published returns the note at the current size.
func (l *Log) Published() []byte { return l.Note(l.Size()) }

// Seal appends a seal over the first size entries, and returns its index.
func (l *Log) Seal(size uint64, mapRoot entry.Hash) uint64 {
	return l.Append(entry.Leaf{Kind: entry.Seal, LoggedAt: CosignedAt(size), MapRoot: mapRoot, Checkpoint: l.Note(size)}) - 1
}

// Stream returns the id of a numbered stream.
func Stream(n int) entry.Hash { return entry.SweepStream(strconv.Itoa(n)) }

// Signer returns a numbered signer's key.
func Signer(n int) edsig.PublicKey {
	return edsig.PublicKey(entry.DomainHash("test-signer", strconv.Itoa(n)))
}

// Weights returns the model of a numbered stream; there are three.
func Weights(stream int) entry.Digest { return entry.DigestOf("model " + strconv.Itoa(stream%3)) }

// Record returns a leaf by a numbered signer in a numbered stream.
func Record(stream, signer int, sequence uint64) entry.Leaf {
	return entry.Leaf{
		Kind: entry.Record, LoggedAt: Epoch, OccurredAt: Epoch, Event: wcm.RenewalSucceeded, Weights: Weights(stream),
		Stream: Stream(stream), Signer: Signer(signer), Position: entry.Position{Sequence: sequence},
	}
}

// Random returns evidence of any kind, in one of so many streams, by one of a few signers.
func Random(r *rand.Rand, streams int) entry.Leaf {
	stream := r.IntN(streams)
	leaf := Record(stream, stream%5+r.IntN(2), r.Uint64())
	leaf.Kind = [...]entry.Kind{entry.Record, entry.Record, entry.Sweep, entry.Root}[stream%4]
	return must.Get(entry.Parse(leaf.Marshal()))
}
