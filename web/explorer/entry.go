package explorer

import (
	"errors"
	"fmt"
	"math/bits"
	"net/http"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/page"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/store"
)

type entryPage struct {
	entry.Logged
	Previous, Next *uint64 // Its neighbours in the log.
	Proof          *proof  // Nil until a checkpoint covers it.
}

// A proof is an inclusion proof, laid out from the root down to the leaf.
type proof struct {
	checkpoint.Checkpoint
	Leaf          tlog.Hash
	Steps         []proofStep
	LeafY, Height int
}

// A proofStep is the hash of the entries beside the path at one level.
type proofStep struct {
	Hash   tlog.Hash
	Covers string
	Side   int // -1 for the left, 1 for the right.
	Y      int
}

func (x *explorer) entry(r *http.Request) (view, error) {
	index, err := checkpoint.ParseSize(r.PathValue("index"))
	if err != nil {
		return view{}, badAddress("an entry's index, in decimal")
	}
	var p entryPage
	if p.Logged, err = x.log.Entry(r.Context(), index); errors.Is(err, store.ErrNotFound) {
		return view{}, notFound("There is no such entry yet", "The latest checkpoint covers %s, counted from 0.", page.Count(x.log.Published().Size, "entry", "entries"))
	} else if err != nil {
		return view{}, err
	}
	published := x.log.Published()
	if index > 0 {
		p.Previous = new(index - 1)
	}
	if index+1 < published.Size {
		p.Next = new(index + 1)
	}
	if index < published.Size {
		hashes, err := x.log.At(r.Context(), published.Size).Inclusion(nil, index)
		if err != nil {
			return view{}, err
		}
		p.Proof = layOut(published.Checkpoint, &p.Logged, hashes)
	}
	return view{"entry", fmt.Sprint("Entry ", index), &p}, nil
}

// layOut splits the tree as RFC 9162 does, which meets the proof's hashes last to first.
func layOut(tree checkpoint.Checkpoint, e *entry.Logged, hashes []tlog.Hash) *proof {
	const top, pitch = 56, 44
	p := &proof{Checkpoint: tree, Leaf: tlog.RecordHash(e.Marshal()), LeafY: top + pitch*(len(hashes)+1)}
	for from, to := uint64(0), tree.Size; to-from > 1; {
		split := from + 1<<(bits.Len64(to-from-1)-1)
		step := proofStep{Hash: hashes[len(hashes)-1-len(p.Steps)], Y: top + pitch*len(p.Steps)}
		if e.Index < split {
			step.Side, step.Covers, to = 1, covers(split, to), split
		} else {
			step.Side, step.Covers, from = -1, covers(from, split), split
		}
		p.Steps = append(p.Steps, step)
	}
	p.Height = p.LeafY + 56
	return p
}

func covers(from, to uint64) string {
	if to-from == 1 {
		return fmt.Sprint("entry ", from)
	}
	return page.Count(to-from, "entry", "entries")
}
