package canon

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is the most containers that a value may lie inside.
const MaxDepth = 128

// Duplicates are found when members are sorted, at no further cost.
var options = jsontext.AllowDuplicateNames(true)

// Parse reads exactly one JSON value.
func Parse(data []byte) (Value, error) {
	raw, err := One(data)
	if err != nil {
		return Value{}, err
	}
	return raw.Parse()
}

// One checks that data is exactly one JSON value, and returns a copy of it.
func One(data []byte) (Raw, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), options)
	value, err := decoder.ReadValue()
	if err != nil {
		return "", syntaxError(err)
	}
	raw := Raw(value)
	if _, after := decoder.ReadToken(); !errors.Is(after, io.EOF) {
		return "", errors.New("not valid JSON: more follows the first value")
	}
	return raw, nil
}

// Raw is the text of one value whose syntax One or Items has checked.
type Raw string

// Items yields each value of a file that holds one value, an array, or JSON
// Lines, holding only that value in memory. It stops after an error. Parsing is
// left to Raw.Parse so that callers can spread it over cores.
func Items(r io.Reader) iter.Seq2[Raw, error] {
	return items(r, func(text []byte) string { return string(text) })
}

// ItemsIn is Items for text in memory, which the values share: it must not change while they are used.
func ItemsIn(text []byte) iter.Seq2[Raw, error] { return items(bytes.NewBuffer(text), share) }

func share(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

func items(r io.Reader, keep func([]byte) string) iter.Seq2[Raw, error] {
	return func(yield func(Raw, error) bool) {
		decoder := jsontext.NewDecoder(r, options)
		for {
			var err error
			if next := decoder.PeekKind(); next == ']' || next == '[' && decoder.StackDepth() == 0 {
				if _, err = decoder.ReadToken(); err == nil {
					continue
				}
			}
			var raw jsontext.Value
			if err == nil {
				raw, err = decoder.ReadValue()
			}
			if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
				return
			}
			if err != nil {
				yield("", syntaxError(err))
				return
			}
			if !yield(Raw(keep(raw)), nil) {
				return
			}
		}
	}
}

func syntaxError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("not valid JSON: it is empty")
	}
	return err
}

// Parse builds the value, refusing duplicate names and excessive depth.
func (r Raw) Parse() (Value, error) { return r.parseIn(new(scratch)) }

// Lend is Parse for many small objects: the value's Items are used again once use
// returns. What it copies out of them, such as a member, it may keep.
func (r Raw) Lend(use func(Value) error) error {
	room := scratches.Get().(*scratch)
	defer func() { *room = scratch{}; scratches.Put(room) }()
	v, err := r.parseIn(room)
	if err != nil {
		return err
	}
	return use(v)
}

// A scratch is room for the members of one object of usual size.
type scratch [16]Value

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (r Raw) parseIn(room *scratch) (Value, error) {
	b := builder{rest: string(r), pending: room[:0], room: len(r)}
	b.findEscape()
	return b.whole()
}

// A builder splits text that is known to be valid JSON. Strings without escapes
// share the text's memory.
type builder struct {
	rest    string
	pending []Value // The items of every open container.
	room    int     // How many more values may be built.
	escape  int     // The length that rest has at its next backslash, or 0.
}

// findEscape looks ahead once, which spares every string before the backslash a search.
func (b *builder) findEscape() {
	b.escape = 0
	if i := strings.IndexByte(b.rest, '\\'); i >= 0 {
		b.escape = len(b.rest) - i
	}
}

var errTooManyValues = errors.New("it holds too many values")

func (b *builder) skipSeparators() {
	i := 0
	for i < len(b.rest) && (b.rest[i] <= ' ' || b.rest[i] == ',' || b.rest[i] == ':') {
		i++
	}
	b.rest = b.rest[i:]
}

func (b *builder) take(n int) (text string) {
	text, b.rest = b.rest[:n], b.rest[n:]
	return text
}

func (b *builder) whole() (v Value, err error) {
	if v.Kind, v.Text, v.Items, err = b.value(0); err != nil {
		return Value{}, err
	}
	return v, nil
}

// value returns the parts of a Value, which unlike the whole stay in registers.
func (b *builder) value(depth int) (kind Kind, text string, items []Value, err error) {
	if depth > MaxDepth {
		return Absent, "", nil, fmt.Errorf("nested more than %d deep", MaxDepth)
	}
	if b.room--; b.room < 0 {
		return Absent, "", nil, errTooManyValues
	}
	b.skipSeparators()
	if kind = kinds[b.rest[0]]; kind == Array || kind == Object {
		items, err = b.container(kind, depth)
		return kind, "", items, err
	}
	return kind, b.scalar(), nil, nil
}

// kinds tells a value's kind by its first byte.
var kinds = [256]Kind{
	'"': String, '[': Array, '{': Object, 'n': Null, 't': Bool, 'f': Bool, '-': Number, '0': Number, '1': Number,
	'2': Number, '3': Number, '4': Number, '5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

func (b *builder) scalar() string {
	if b.rest[0] == '"' {
		return b.quoted()
	}
	end := 1
	for end < len(b.rest) && b.rest[end] > ' ' && b.rest[end] != ',' && b.rest[end] != ']' && b.rest[end] != '}' {
		end++
	}
	return b.take(end)
}

func (b *builder) quoted() string {
	end := 1 + strings.IndexByte(b.rest[1:], '"')
	if len(b.rest)-end > b.escape {
		return b.take(end + 1)[1:end]
	}
	for end = 1; b.rest[end] != '"'; end++ {
		if b.rest[end] == '\\' {
			end++
		}
	}
	text, _ := jsontext.AppendUnquote(nil, b.take(end+1)) // Already validated.
	b.findEscape()
	return string(text)
}

func (b *builder) container(kind Kind, depth int) ([]Value, error) {
	b.take(1)
	start := len(b.pending)
	for b.skipSeparators(); b.rest[0] != ']' && b.rest[0] != '}'; b.skipSeparators() {
		var name string
		if kind == Object {
			name = b.quoted()
		}
		itemKind, text, inner, err := b.value(depth + 1)
		if err != nil {
			return nil, err
		}
		b.pending = append(b.pending, Value{})
		item := &b.pending[len(b.pending)-1]
		item.Kind, item.Name, item.Text, item.Items = itemKind, name, text, inner
	}
	b.take(1)
	items := b.pending[start:len(b.pending):len(b.pending)]
	if depth > 0 {
		items, b.pending = slices.Clone(items), b.pending[:start]
	}
	if kind == Object {
		sortByName(items)
		for i := 1; i < len(items); i++ {
			if items[i].Name == items[i-1].Name {
				return nil, fmt.Errorf("duplicate member %.64q", items[i].Name)
			}
		}
	}
	return items, nil
}
