package history

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/entry"
)

// A saved map is a series of frames: a version, a kind, a length, a body of whole
// records, and a CRC-32 of all four. Frames of lists come first, and a later record
// of a list replaces an earlier one. The branches are not saved.
const (
	saveVersion = 1
	frameHeader = 6
	maxFrame    = 1 << 18
)

type frameKind uint8

const (
	listsFrame frameKind = iota // Position, ID, state.
	headFrame                   // Size, window, number of lists.
	treeFrame                   // Each ring's hashes, from the lowest.
	keptFrame                   // Size, tree root.
	pastFrame                   // List, until, state.
	endFrame
)

const stateSize = 32 + 6 + 6

var recordSizes = [...]int{listsFrame: 4 + 32 + stateSize, headFrame: 20, treeFrame: 32, keptFrame: 40, pastFrame: 10 + stateSize, endFrame: 1}

var le = binary.LittleEndian

type frameWriter struct {
	w     io.Writer
	frame []byte
	err   error
}

// record returns room for one more record.
func (f *frameWriter) record(kind frameKind) []byte {
	size := recordSizes[kind]
	if len(f.frame) > 0 && (f.frame[1] != byte(kind) || len(f.frame)+size > maxFrame) {
		f.flush()
	}
	if len(f.frame) == 0 {
		f.frame = append(f.frame, saveVersion, byte(kind), 0, 0, 0, 0)
	}
	f.frame = slices.Grow(f.frame, size)[:len(f.frame)+size]
	return f.frame[len(f.frame)-size:]
}

func (f *frameWriter) flush() {
	if len(f.frame) > 0 && f.err == nil {
		le.PutUint32(f.frame[2:], uint32(len(f.frame)-frameHeader))
		_, f.err = f.w.Write(le.AppendUint32(f.frame, crc32.ChecksumIEEE(f.frame)))
	}
	f.frame = f.frame[:0]
}

func (s *state) put(record []byte) {
	*(*entry.Hash)(record), *(*uint48)(record[32:]), *(*uint48)(record[38:]) = s.root, s.count, s.last
}

func readState(record []byte) state {
	return state{root: entry.Hash(record), count: uint48(record[32:]), last: uint48(record[38:])}
}

// Save writes the whole map, at 80 bytes a key, for LoadMap.
func (m *Map) Save(w io.Writer) error {
	if _, err := m.SaveLists(w, 0); err != nil {
		return err
	}
	return m.SaveRest(w)
}

// SaveLists writes the lists that changed since the map had the given size, and counts them.
// LoadMap also reads a series of these, each taking up where the last left off, and then one SaveRest.
func (m *Map) SaveLists(w io.Writer, since uint64) (count int, err error) {
	f := frameWriter{w: w}
	for position := range m.lists.len {
		if l := m.lists.at(position); l.last.get() >= since {
			record := f.record(listsFrame)
			le.PutUint32(record, position)
			*(*entry.Hash)(record[4:]) = l.id
			l.put(record[36:])
			count++
		}
	}
	f.flush()
	return count, f.err
}

// SaveRest writes all but the lists.
func (m *Map) SaveRest(w io.Writer) error {
	f := frameWriter{w: w}
	le.AppendUint32(le.AppendUint64(le.AppendUint64(f.record(headFrame)[:0], m.size), m.window), m.lists.len)
	for hash := range m.tree.used(m.size) {
		*(*tlog.Hash)(f.record(treeFrame)) = *hash
	}
	for _, size := range m.Kept() {
		record := f.record(keptFrame)
		le.PutUint64(record, size)
		*(*tlog.Hash)(record[8:]) = m.kept[size].treeRoot
	}
	for i := range m.past.len {
		v, record := m.past.at(i), f.record(pastFrame)
		le.PutUint32(record, v.list)
		*(*uint48)(record[4:]) = v.until
		v.put(record[10:])
	}
	f.record(endFrame)[0] = 0
	f.flush()
	return f.err
}

// ErrDamaged means that a saved map is cut short or altered.
var ErrDamaged = errors.New("the saved map is damaged")

// maxWindow bounds what a damaged file can make LoadMap allocate.
const maxWindow = 1 << 22

// LoadMap reads a saved map. If r is a *bufio.Reader, nothing is read beyond it.
// The error wraps ErrDamaged, ErrNewerFormat or r's own.
func LoadMap(r io.Reader) (*Map, error) {
	l := loader{Map: NewMap(0)}
	var frame bytes.Buffer
	for r := bufio.NewReader(r); l.reached != endFrame; {
		kind, body, err := readFrame(r, &frame)
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%w: it is cut short", ErrDamaged)
		}
		if err != nil {
			return nil, err
		}
		for record := range slices.Chunk(body, recordSizes[kind]) {
			if !l.load(kind, record) {
				return nil, fmt.Errorf("%w: its records do not fit together", ErrDamaged)
			}
		}
	}
	return l.Map, nil
}

func readFrame(r io.Reader, frame *bytes.Buffer) (kind frameKind, body []byte, err error) {
	frame.Reset()
	if _, err := io.CopyN(frame, r, frameHeader); err != nil {
		return 0, nil, err
	}
	length := int(min(le.Uint32(frame.Bytes()[2:]), maxFrame))
	if _, err := io.CopyN(frame, r, int64(length)+crc32.Size); err != nil {
		return 0, nil, err
	}
	data, sum := frame.Bytes()[:frameHeader+length], frame.Bytes()[frameHeader+length:]
	switch kind = frameKind(data[1]); {
	case crc32.ChecksumIEEE(data) != le.Uint32(sum):
		return 0, nil, fmt.Errorf("%w: a checksum is wrong", ErrDamaged)
	case data[0] > saveVersion:
		return 0, nil, fmt.Errorf("saved map of version %d: %w", data[0], ErrNewerFormat)
	case kind > endFrame || length%recordSizes[kind] != 0:
		return 0, nil, fmt.Errorf("%w: a frame is malformed", ErrDamaged)
	}
	return kind, data[frameHeader:], nil
}

type loader struct {
	*Map
	reached frameKind
	rings   []*tlog.Hash // The tree's hashes that are still to come.
}

func (l *loader) load(kind frameKind, record []byte) bool {
	if kind < l.reached || (kind != listsFrame && (kind == headFrame) != (l.reached == listsFrame)) {
		return false
	}
	l.reached = kind
	switch kind {
	case listsFrame:
		position, loaded := le.Uint32(record), list{entry.Hash(record[4:]), readState(record[36:])}
		if position > l.lists.len {
			return false
		} else if position == l.lists.len {
			l.lists.push(loaded)
		}
		*l.lists.at(position) = loaded
	case headFrame:
		if l.size, l.window = le.Uint64(record), le.Uint64(record[8:]); l.window > maxWindow || l.size>>len(l.tree) > 0 {
			return false
		}
		l.tree = newTree(l.window)
		l.rings = slices.Collect(l.tree.used(l.size))
		return le.Uint32(record[16:]) == l.lists.len && l.buildBranches()
	case treeFrame:
		if len(l.rings) == 0 {
			return false
		}
		*l.rings[0], l.rings = tlog.Hash(record), l.rings[1:]
	case keptFrame:
		l.kept[le.Uint64(record)] = &keptSize{treeRoot: tlog.Hash(record[8:])}
	case pastFrame:
		v := version{readState(record[10:]), uint48(record[4:]), le.Uint32(record)}
		if v.list >= l.lists.len {
			return false
		}
		owner := l.lists.at(v.list)
		v.earlier = owner.earlier
		owner.earlier = l.past.push(v) + 1
	case endFrame:
		return len(l.rings) == 0
	}
	return true
}

// buildBranches makes the tree over the lists in one pass, which is several times
// faster than inserting them. It reports false if two have the same ID.
func (m *Map) buildBranches() (ok bool) {
	if m.lists.len == 0 {
		return true
	}
	keys := make([]uint64, m.lists.len) // 32 bits of the ID, then the position.
	for position := range m.lists.len {
		keys[position] = uint64(position)
	}
	m.top, _, ok = m.build(keys, 0)
	return ok
}

// build returns the subtree, and its newest entry, over lists whose IDs agree before bit.
func (m *Map) build(keys []uint64, bit int) (_ ref, last uint64, ok bool) {
	if position := uint32(keys[0]); len(keys) == 1 {
		return listRef(position), m.lists.at(position).last.get(), true
	}
	for ; bit < idBits; bit++ {
		if bit%32 == 0 {
			for i, key := range keys {
				keys[i] = uint64(binary.BigEndian.Uint32(m.lists.at(uint32(key)).id[bit/8:]))<<32 | key&(1<<32-1)
			}
		}
		zeros := 0
		for i, key := range keys { // Without a branch, which would be mispredicted half the time.
			keys[i], keys[zeros] = keys[zeros], key
			zeros += int(^key >> (63 - bit%32) & 1)
		}
		if zeros > 0 && zeros < len(keys) {
			left, leftLast, leftOK := m.build(keys[:zeros], bit+1)
			right, rightLast, rightOK := m.build(keys[zeros:], bit+1)
			last = max(leftLast, rightLast)
			position := m.branches.push(branch{children: [2]ref{left, right}, last: newUint48(last), bit: uint8(bit)})
			return ref(position << 1), last, leftOK && rightOK
		}
	}
	return 0, 0, false
}
