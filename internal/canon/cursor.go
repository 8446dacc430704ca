package canon

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A Cursor walks valid JSON without building it, for files whose tree would be
// many times their size. Its user must refuse duplicate names. A copy of a
// Cursor moves on its own.
type Cursor struct{ text builder }

// NewCursor checks that data is a series of objects or arrays, such as one
// document or JSON Lines, and returns a cursor before the first. What it reads
// shares data's memory, so data must not change afterwards.
func NewCursor(data []byte) (Cursor, error) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(data), options); ; {
		raw, err := decoder.ReadValue()
		if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			text := builder{rest: share(data)}
			text.findEscape()
			return Cursor{text}, nil
		}
		if err != nil {
			return Cursor{}, syntaxError(err)
		}
		if kind := kinds[raw[0]]; kind != Object && kind != Array {
			return Cursor{}, &KindError{Found: kind, Wanted: Object}
		}
	}
}

// A KindError says that a value has the wrong JSON type.
type KindError struct{ Found, Wanted Kind }

func (e *KindError) Error() string { return "it is " + e.Found.String() + ", not " + e.Wanted.String() }

// Peek returns the kind of the next value or name: Absent at the end of a
// container or of the text.
func (c *Cursor) Peek() Kind {
	if c.text.skipSeparators(); c.text.rest == "" {
		return Absent
	}
	return kinds[c.text.rest[0]]
}

// Scalar moves past the name, string, number, boolean or null that Peek saw,
// and returns what Value.Text would hold.
func (c *Cursor) Scalar() string { return c.text.scalar() }

// Enter moves into the container that Peek saw.
func (c *Cursor) Enter() { c.text.take(1) }

// More reports whether the container has another item, and leaves it if not.
func (c *Cursor) More() bool {
	if c.Peek() != Absent {
		return true
	}
	c.text.take(1)
	return false
}

// Skip moves past the next value.
func (c *Cursor) Skip() {
	for depth := 0; ; {
		switch c.Peek() {
		case Array, Object:
			c.Enter()
			depth++
		case Absent:
			c.text.take(1)
			depth--
		default:
			c.Scalar()
		}
		if depth == 0 {
			return
		}
	}
}

// Value builds the next value, unless it holds more than limit values.
func (c *Cursor) Value(limit int) (Value, error) {
	c.text.pending, c.text.room = nil, limit
	return c.text.whole()
}
