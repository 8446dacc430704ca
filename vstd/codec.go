package vstd

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/anchord/anchord/internal/canon"
)

// The structs of this package are the format's schema. A tag `vstd:"name"` is a
// required member, `vstd:"name?"` an optional one, and `vstd:"name?TEXT"` one
// with a default. A pointer may be null. Reading and hashing follow the same
// tags, so that a digest covers exactly what the rules see.

// maxMapValues bounds a free-form object, the only part that is built as a tree.
const maxMapValues = 1 << 20

// A constrained type has rules beyond its JSON type, applied while decoding.
type constrained interface{ check() error }

// A shape is how one Go type looks on the wire.
type shape struct {
	kind        canon.Kind
	constrained bool
	item        *shape   // Of a slice or pointer.
	members     []member // Of a struct, in canonical order.
}

type member struct {
	name, fallback string
	optional       bool
	index          []int
	*shape
}

var shapes sync.Map // From reflect.Type to *shape.

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{kind: canon.String, constrained: reflect.PointerTo(t).Implements(reflect.TypeFor[constrained]())}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Map]():
		s.kind = canon.Object
	case kind == reflect.Uint64, t == reflect.TypeFor[Integer](), t == reflect.TypeFor[Epoch]():
		s.kind = canon.Number
	case kind == reflect.Bool:
		s.kind = canon.Bool
	case kind == reflect.Pointer:
		s.kind, s.item = canon.Null, shapeOf(t.Elem())
	case kind == reflect.Slice:
		s.kind, s.item = canon.Array, shapeOf(t.Elem())
	case kind == reflect.Struct:
		s.kind = canon.Object
		for _, field := range reflect.VisibleFields(t) {
			if tag, ok := field.Tag.Lookup("vstd"); ok {
				name, fallback, optional := strings.Cut(tag, "?")
				s.members = append(s.members, member{name, fallback, optional, field.Index, shapeOf(field.Type)})
			}
		}
		slices.SortFunc(s.members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	}
	shapes.Store(t, s)
	return s
}

func (s *shape) find(name string) int {
	return slices.IndexFunc(s.members, func(m member) bool { return m.name == name })
}

// A pathError says where in a document decoding stopped.
type pathError struct {
	path  string
	cause error
}

func (e *pathError) Error() string { return strings.TrimPrefix(e.path, ".") + ": " + e.cause.Error() }

func within(step string, err error) error {
	if inner, ok := errors.AsType[*pathError](err); ok {
		return &pathError{step + inner.path, inner.cause}
	}
	return &pathError{step, err}
}

func decode[T any](c *canon.Cursor, into *T) error {
	return shapeOf(reflect.TypeFor[T]()).decode(c, reflect.ValueOf(into).Elem())
}

func (s *shape) decode(c *canon.Cursor, v reflect.Value) (err error) {
	switch found := c.Peek(); {
	case s.kind == canon.Null && found != canon.Null:
		v.Set(reflect.New(v.Type().Elem()))
		return s.item.decode(c, v.Elem())
	case found != s.kind:
		return &canon.KindError{Found: found, Wanted: s.kind}
	case found == canon.Array:
		err = s.decodeArray(c, v)
	case s.members != nil:
		err = s.decodeStruct(c, v)
	case found == canon.Object:
		err = decodeMap(c, v)
	default:
		err = s.decodeScalar(c.Scalar(), v)
	}
	if err == nil && s.constrained {
		return v.Addr().Interface().(constrained).check()
	}
	return err
}

func (s *shape) decodeScalar(text string, v reflect.Value) error {
	if s.kind == canon.Number && text == "-0" {
		text = "0"
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		v.SetBool(text == "true")
	case reflect.Uint64:
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%.32s is not an integer from 0 to 2^64-1", text)
		}
		v.SetUint(n)
	case reflect.Array:
		digest, ok := parseDigest(text)
		if !ok {
			return notADigest(text)
		}
		*v.Addr().Interface().(*Digest) = digest
	}
	return nil
}

func (s *shape) decodeArray(c *canon.Cursor, v reflect.Value) error {
	c.Enter()
	for n := 0; c.More(); n++ {
		if n == v.Cap() {
			v.Grow(max(n, 1))
		}
		v.SetLen(n + 1)
		if err := s.item.decode(c, v.Index(n)); err != nil {
			return within(fmt.Sprintf("[%d]", n), err)
		}
	}
	return nil
}

func (s *shape) decodeStruct(c *canon.Cursor, v reflect.Value) error {
	var seen uint64
	c.Enter()
	for i := 0; c.More(); i++ {
		// Writers sort members, so the next in order is nearly always the one.
		if name := c.Scalar(); i == len(s.members) || s.members[i].name != name {
			if i = s.find(name); i < 0 {
				return fmt.Errorf("unknown member %.64q", name)
			}
		}
		m := &s.members[i]
		if seen&(1<<i) != 0 {
			return fmt.Errorf("duplicate member %q", m.name)
		}
		seen |= 1 << i
		if err := m.decode(c, v.FieldByIndex(m.index)); err != nil {
			return within("."+m.name, err)
		}
	}
	for i := range s.members {
		switch m := &s.members[i]; {
		case seen&(1<<i) != 0:
		case !m.optional:
			return fmt.Errorf("the member %q is missing", m.name)
		case m.fallback != "":
			v.FieldByIndex(m.index).SetString(m.fallback)
		}
	}
	return nil
}

func decodeMap(c *canon.Cursor, v reflect.Value) error {
	object, err := c.Value(maxMapValues)
	if err != nil {
		return err
	}
	text, err := canon.VSTD.Append(nil, object)
	v.SetString(string(text))
	return err
}

// An encoder writes canonical JSON in pieces, so that hashing a receipt does not copy it.
type encoder struct {
	to      io.Writer
	pending []byte
	err     error
}

// encode writes the struct that v points to, less the omitted members.
func encode(to io.Writer, v any, omit ...string) error {
	e, value := encoder{to: to, pending: make([]byte, 0, 1024)}, reflect.ValueOf(v).Elem()
	e.object(shapeOf(value.Type()), value, omit)
	e.flush()
	return e.err
}

// digestOf hashes the struct that v points to, less the omitted members.
func digestOf(v any, omit ...string) Digest {
	hash := sha256.New()
	_ = encode(hash, v, omit...) // Writing to a hash cannot fail.
	return Digest(hash.Sum(nil))
}

// Write writes evidence as VSTD's own writers do: canonical JSON and a newline.
func Write[T Receipt | Record | Anchor](to io.Writer, evidence *T) error {
	err := encode(to, evidence)
	if err == nil {
		_, err = io.WriteString(to, "\n")
	}
	return err
}

func (e *encoder) flush() {
	if e.err == nil {
		_, e.err = e.to.Write(e.pending)
	}
	e.pending = e.pending[:0]
}

func (e *encoder) put(text string) { e.pending = append(e.pending, text...) }

func (e *encoder) value(s *shape, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		e.object(s, v, nil)
	case kind == reflect.Slice:
		e.array(s, v)
	case kind == reflect.Pointer && v.IsNil():
		e.put("null")
	case kind == reflect.Pointer:
		e.value(s.item, v.Elem())
	case kind == reflect.Bool:
		e.pending = strconv.AppendBool(e.pending, v.Bool())
	case kind == reflect.Uint64:
		e.pending = strconv.AppendUint(e.pending, v.Uint(), 10)
	case kind == reflect.Array:
		e.pending = append(hex.AppendEncode(append(e.pending, '"'), v.Bytes()), '"')
	case s.kind == canon.String:
		e.pending = appendString(e.pending, v.String())
	case s.kind == canon.Object && v.Len() == 0:
		e.put("{}")
	default: // A Map, Integer or Epoch is held in canonical form.
		e.put(v.String())
	}
}

func (e *encoder) array(s *shape, v reflect.Value) {
	e.put("[")
	for i := range v.Len() {
		if i > 0 {
			e.put(",")
		}
		if e.value(s.item, v.Index(i)); len(e.pending) > 32<<10 {
			e.flush()
		}
	}
	e.put("]")
}

func (e *encoder) object(s *shape, v reflect.Value, omit []string) {
	before := byte('{')
	for i := range s.members {
		if m := &s.members[i]; !slices.Contains(omit, m.name) {
			e.pending = append(append(append(e.pending, before, '"'), m.name...), '"', ':')
			e.value(m.shape, v.FieldByIndex(m.index))
			before = ','
		}
	}
	e.put("}")
}

// appendString spells a string canonically. Parsed text is always UTF-8; text
// that a program made up and that is not has its stray bytes replaced.
func appendString(dst []byte, text string) []byte {
	out, err := canon.VSTD.AppendString(dst, text)
	if err != nil {
		return appendString(dst, strings.ToValidUTF8(text, "\uFFFD"))
	}
	return out
}
