package vstd

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/textfile"
)

// MaxFileSize is the largest evidence file that the commands read: over a million events.
const MaxFileSize = 1 << 30

// A Kind is one of the three kinds of file that VSTD-3 has.
type Kind uint8

// The kinds of evidence.
const (
	NotVSTD Kind = iota
	ReceiptFile
	RecordFile
	AnchorFile
)

func (k Kind) String() string {
	return [...]string{"not VSTD-3", "receipt", "continuity record", "anchor file"}[k]
}

// Evidence is the unverified content of one file.
type Evidence struct {
	Kind    Kind
	Receipt *Receipt // Of a ReceiptFile.
	Records []Record // The one of a RecordFile, or the receipt's.
	Anchors []Anchor // Of an AnchorFile.
}

// Recognize tells whether v, the first value of a file, looks like a receipt, a
// continuity record or an anchor. It does not check that v is well formed.
func Recognize(v canon.Value) Kind {
	has := func(name string) bool { return v.Get(name).Kind != canon.Absent }
	switch {
	case has("continuity_records"), has("receipt_id") && has("claim_evaluations"):
		return ReceiptFile
	case has("reset_epochs"), has("device_identity_id") && has("events"):
		return RecordFile
	case has("anchor_id") && has("rolling_root"):
		return AnchorFile
	}
	return NotVSTD
}

// Parse reads a receipt, a continuity record, or anchors (one a line, or an
// array), in any layout and any encoding that a byte order mark announces. It
// applies every constraint of the schema, and no rule. The evidence shares
// data's memory, so data must not change while it is in use.
func Parse(data []byte) (*Evidence, error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	cursor, err := canon.NewCursor(data)
	if err != nil {
		return nil, err
	}
	if cursor.Peek() == canon.Absent {
		return nil, ErrEmpty
	}
	evidence := &Evidence{Kind: kindAt(cursor)}
	switch start := cursor; evidence.Kind {
	case ReceiptFile:
		evidence.Receipt = new(Receipt)
		if err = decode(&cursor, evidence.Receipt); err != nil {
			err = blameVersion(start, err)
		}
		evidence.Records = evidence.Receipt.Records
	case RecordFile:
		evidence.Records = make([]Record, 1)
		err = decode(&cursor, &evidence.Records[0])
	case AnchorFile:
		evidence.Anchors, err = decodeAnchors(&cursor)
	default:
		return nil, errors.New("not a VSTD-3 receipt, continuity record or anchor file")
	}
	if err == nil && cursor.Peek() != canon.Absent {
		err = errors.New("more follows it in the file")
	}
	if err != nil {
		return nil, fmt.Errorf("malformed %s: %w", evidence.Kind, err)
	}
	return evidence, nil
}

// ErrEmpty is what Parse makes of a file with nothing but white space.
var ErrEmpty = errors.New("the file is empty")

// kindAt goes by the first member that only one kind has, so it seldom reads far.
func kindAt(c canon.Cursor) Kind {
	if c.Peek() == canon.Array {
		if c.Enter(); c.Peek() == canon.Absent || c.Peek() == canon.Object && kindAt(c) == AnchorFile {
			return AnchorFile
		}
		return NotVSTD
	}
	for c.Enter(); c.More(); c.Skip() {
		switch name := c.Scalar(); {
		case name == "device_identity_id":
		case shapeOf(reflect.TypeFor[Record]()).find(name) >= 0:
			return RecordFile
		case name == "anchor_id":
			return AnchorFile
		case shapeOf(reflect.TypeFor[Receipt]()).find(name) >= 0:
			return ReceiptFile
		}
	}
	return NotVSTD
}

// blameVersion prefers an unknown version to whatever else that version does differently.
func blameVersion(c canon.Cursor, err error) error {
	for c.Enter(); c.More(); c.Skip() {
		if c.Scalar() == "schema_version" {
			if unknown := decode(&c, new(Version)); unknown != nil {
				return within("schema_version", unknown)
			}
			break
		}
	}
	return err
}

func decodeAnchors(c *canon.Cursor) (anchors []Anchor, err error) {
	if c.Peek() == canon.Array {
		err = decode(c, &anchors)
		return anchors, err
	}
	for n := 0; c.Peek() != canon.Absent; n++ {
		anchors = append(anchors, Anchor{})
		if err := decode(c, &anchors[n]); err != nil {
			return nil, fmt.Errorf("anchor %d: %w", n+1, err)
		}
	}
	return anchors, nil
}

// RootAt returns a root in the log's terms, where an epoch has 64 bits.
func RootAt(device string, p Position, rollingRoot Digest) (Root, error) {
	epoch, err := strconv.ParseUint(string(p.Epoch), 10, 64)
	if err != nil {
		err = fmt.Errorf("the log cannot hold %s: its epochs end at 2^64-1", place{"the root", device, p})
	}
	return Root{device, epoch, p.Sequence, rollingRoot}, err
}

// Roots returns what must be anchored to pin the evidence, without repeats: each
// epoch's last event and each listed anchor, in order of position within each
// record, or every line of an anchor file. It verifies nothing.
func (e *Evidence) Roots() ([]Root, error) {
	anchors := slices.Clone(e.Anchors)
	for _, record := range e.Records {
		start := len(anchors)
		anchors = append(anchors, record.Anchors...)
		events := record.Timeline()
		for i, event := range events {
			if events.EndsEpoch(i) {
				anchors = append(anchors, Anchor{Device: event.Device, Position: event.Position, RollingRoot: event.RollingRoot})
			}
		}
		slices.SortStableFunc(anchors[start:], func(a, b Anchor) int { return a.Compare(b.Position) })
	}
	var roots []Root
	seen := make(set[Root], len(anchors))
	for _, anchor := range anchors {
		root, err := RootAt(anchor.Device, anchor.Position, anchor.RollingRoot)
		if err != nil {
			return nil, err
		}
		if seen.add(root) {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// Devices returns every device that the evidence is about, once, in order of appearance.
func (e *Evidence) Devices() (devices []string) {
	seen := set[string]{}
	add := func(device string) {
		if seen.add(device) {
			devices = append(devices, device)
		}
	}
	for i := range e.Records {
		add(e.Records[i].Device)
	}
	for i := range e.Anchors {
		add(e.Anchors[i].Device)
	}
	if e.Receipt != nil {
		for i := range e.Receipt.Physical {
			add(e.Receipt.Physical[i].ID)
		}
	}
	return devices
}
