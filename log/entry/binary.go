package entry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/crypto/cryptobyte"

	"github.com/anchord/anchord/wcm"
)

// Version is the first byte of every leaf.
const Version = 1

// MaxSize is the most that a tlog-tiles bundle allows for one leaf.
const MaxSize = math.MaxUint16

// MaxCheckpointSize is the room that a seal has for its checkpoint.
const MaxCheckpointSize = MaxSize - 42

// MaxEvidenceSize is the size of the largest leaf that is not a seal: a record's.
const MaxEvidenceSize = 234

const (
	aliasedFlag    = 1
	incompleteFlag = 2
)

// Marshal returns the leaf's one spelling.
func (l *Leaf) Marshal() []byte { return l.Append(make([]byte, 0, MaxEvidenceSize+len(l.Checkpoint))) }

// Append appends the leaf's one spelling to b.
func (l *Leaf) Append(b []byte) []byte {
	be := binary.BigEndian
	b = be.AppendUint64(append(b, Version, byte(l.Kind)), uint64(l.LoggedAt.UnixMicro()))
	if l.Kind == Seal {
		return append(append(b, l.MapRoot[:]...), l.Checkpoint...)
	}
	b = append(append(append(b, l.Signer[:]...), l.Stream[:]...), l.Object[:]...)
	switch l.Kind {
	case Record:
		b = append(be.AppendUint64(b, l.Position.Sequence), byte(l.Event))
		b = be.AppendUint32(be.AppendUint64(b, uint64(l.OccurredAt.Unix())), uint32(l.OccurredAt.Nanosecond()))
		b = be.AppendUint64(b, uint64(l.Cadence/time.Second))
		b = l.Manifest.append(l.Weights.append(l.Previous.append(b)))
	case Sweep:
		var flags byte
		if l.Aliased {
			flags |= aliasedFlag
		}
		if l.Incomplete {
			flags |= incompleteFlag
		}
		b = l.Readback.append(append(be.AppendUint64(b, l.Pages), flags))
	case Root:
		b = append(be.AppendUint64(be.AppendUint64(b, l.Position.Epoch), l.Position.Sequence), l.RollingRoot[:]...)
	}
	return b
}

func (d Digest) append(b []byte) []byte { return append(append(b, byte(d.Form)), d.Sum[:]...) }

// ErrNewerFormat marks a leaf whose version or kind this program does not know.
var ErrNewerFormat = errors.New("written by a newer anchord")

// Parse reads a leaf, accepting only what Marshal writes. A seal's checkpoint
// shares data's memory.
func Parse(data []byte) (Leaf, error) {
	var l Leaf
	s := cryptobyte.String(data)
	var version uint8
	var micros uint64
	if !s.ReadUint8(&version) || !s.ReadUint8((*uint8)(&l.Kind)) || !s.ReadUint64(&micros) {
		return Leaf{}, fmt.Errorf("leaf of %d bytes is too short", len(data))
	}
	if version != Version || l.Kind < Record || l.Kind > Seal {
		return Leaf{}, fmt.Errorf("leaf of version %d and kind %d: %w", version, l.Kind, ErrNewerFormat)
	}
	l.LoggedAt = time.UnixMicro(int64(micros)).UTC()
	if micros > math.MaxInt64 || !l.readBody(&s) || !s.Empty() {
		return Leaf{}, fmt.Errorf("malformed %s leaf", l.Kind)
	}
	return l, nil
}

// ParseRun reads consecutive leaves, the first of which is at index first. With an
// error, it returns the entries before the one at fault.
func ParseRun(first uint64, leaves [][]byte) (entries []Logged, err error) {
	entries = make([]Logged, len(leaves))
	for i, data := range leaves {
		entries[i].Index = first + uint64(i)
		if entries[i].Leaf, err = Parse(data); err != nil {
			return entries[:i], err
		}
	}
	return entries, nil
}

func (l *Leaf) readBody(s *cryptobyte.String) bool {
	if l.Kind == Seal {
		return s.CopyBytes(l.MapRoot[:]) && !s.Empty() && s.ReadBytes(&l.Checkpoint, len(*s))
	}
	if !s.CopyBytes(l.Signer[:]) || !s.CopyBytes(l.Stream[:]) || !s.CopyBytes(l.Object[:]) {
		return false
	}
	switch l.Kind {
	case Record:
		return l.readRecord(s)
	case Sweep:
		var flags uint8
		ok := s.ReadUint64(&l.Pages) && s.ReadUint8(&flags) && l.Readback.read(s)
		l.Aliased, l.Incomplete = flags&aliasedFlag != 0, flags&incompleteFlag != 0
		return ok && flags <= aliasedFlag|incompleteFlag
	default:
		return s.ReadUint64(&l.Position.Epoch) && s.ReadUint64(&l.Position.Sequence) && s.CopyBytes(l.RollingRoot[:])
	}
}

func (l *Leaf) readRecord(s *cryptobyte.String) bool {
	var event uint8
	var seconds, cadence uint64
	var nanos uint32
	ok := s.ReadUint64(&l.Position.Sequence) && s.ReadUint8(&event) &&
		s.ReadUint64(&seconds) && s.ReadUint32(&nanos) && s.ReadUint64(&cadence) &&
		l.Previous.read(s) && l.Weights.read(s) && l.Manifest.read(s)
	l.Event = wcm.Event(event)
	l.OccurredAt = time.Unix(int64(seconds), int64(nanos)).UTC()
	l.Cadence = time.Duration(cadence) * time.Second
	return ok && l.Event.Valid() && nanos < 1e9 && cadence <= uint64(math.MaxInt64/time.Second)
}

func (d *Digest) read(s *cryptobyte.String) bool {
	return s.ReadUint8((*uint8)(&d.Form)) && s.CopyBytes(d.Sum[:]) &&
		d.Form <= HashedText && (d.Form != NoDigest || d.Sum == Hash{})
}

// AppendToBundle appends data to a c2sp.org/tlog-tiles entry bundle.
func AppendToBundle(bundle, data []byte) []byte {
	return append(binary.BigEndian.AppendUint16(bundle, uint16(len(data))), data...)
}

// SplitBundle returns the leaves of an entry bundle, which share its memory.
func SplitBundle(bundle []byte) ([][]byte, error) {
	leaves := make([][]byte, 0, min(256, len(bundle)/128+1))
	for s := cryptobyte.String(bundle); !s.Empty(); {
		var leaf cryptobyte.String
		if !s.ReadUint16LengthPrefixed(&leaf) {
			return nil, fmt.Errorf("entry bundle is cut short in its entry %d", len(leaves))
		}
		leaves = append(leaves, leaf)
	}
	return leaves, nil
}
