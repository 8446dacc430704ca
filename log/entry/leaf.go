// Package entry turns signed objects into the leaves that the log publishes, and
// reads leaves back. A leaf holds keys, digests, counts and times, and never
// text that a submitter chose. docs/leaf-format.md specifies it.
package entry

import (
	"cmp"
	"fmt"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/wcm"
)

// Kind says what a leaf stands for.
type Kind uint8

// The kinds of leaf. All but Seal are evidence.
const (
	Record Kind = iota + 1 // A WCM runtime record.
	Sweep                  // A WCM memory sweep.
	Root                   // A signed VSTD-3 rolling root.
	Seal                   // The log's own commitment to its stream map.
)

func (k Kind) String() string {
	if k < Record || k > Seal {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return [...]string{Record: "record", Sweep: "sweep", Root: "root", Seal: "seal"}[k]
}

// A Position is a place in a stream. A record has only a sequence, and a sweep neither.
type Position struct{ Epoch, Sequence uint64 }

// Compare orders positions by epoch, then sequence.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), cmp.Compare(p.Sequence, other.Sequence))
}

// A Leaf is one entry of the log. Members that its kind lacks are zero.
type Leaf struct {
	Kind Kind
	// LoggedAt is when the log received the entry, to the microsecond.
	LoggedAt time.Time

	// Evidence of every kind.
	Signer   edsig.PublicKey
	Stream   Hash
	Object   Hash // The digest of the signed object; for a record, WCM's record hash.
	Position Position

	// Records.
	Event      wcm.Event
	OccurredAt time.Time
	Cadence    time.Duration // Whole seconds; zero if the record states none.
	Previous   Digest
	Weights    Digest
	Manifest   Digest

	// Sweeps.
	Pages      uint64
	Aliased    bool
	Incomplete bool // The page counts do not cover the declared range.
	Readback   Digest

	// Roots.
	RollingRoot Hash

	// Seals.
	MapRoot    Hash
	Checkpoint []byte // A published checkpoint, with its cosignatures.
}

// Agrees reports whether two entries at one position of one stream tell the same history.
func (l *Leaf) Agrees(other *Leaf) bool {
	if l.Kind == Root {
		return other.Kind == Root && l.RollingRoot == other.RollingRoot
	}
	return l.Kind == other.Kind && l.Object == other.Object
}

// Logged is a leaf with its place in the log.
type Logged struct {
	Index uint64
	Leaf
}
