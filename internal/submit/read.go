package submit

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/parallel"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/wcm"
)

// A place is where an item lies. Items count from 0 as the log counts them, lines from 1.
type place struct {
	file       string
	line, item int
}

func (p place) String() string { return fmt.Sprintf("%s: line %d, item %d", p.file, p.line, p.item) }

// An item is an object to anchor or, with err, the text that should have held one.
type item struct {
	place
	object *entry.Object
	text   []byte
	err    error
}

// items yields what is left in a file, parsing and signing on every core.
func (s *Submitter) items(name string, file *scanner) iter.Seq[item] {
	return func(yield func(item) bool) {
		for more := true; more; {
			var pieces []piece
			pieces, more = nextPieces(file)
			parsed := make([][]item, len(pieces))
			parallel.For(len(pieces), func(i int) { parsed[i] = s.parse(pieces[i]) })
			for i, items := range parsed {
				for _, it := range items {
					it.place = place{name, pieces[i].line, file.taken.Items}
					if !errors.Is(it.err, errTorn) {
						file.taken.Items++
					}
					if !yield(it) {
						return
					}
				}
			}
		}
	}
}

func nextPieces(file *scanner) (pieces []piece, more bool) {
	for size := 0; size < 4*window; {
		p, ok := file.next()
		if !ok {
			return pieces, false
		}
		if pieces, size = append(pieces, p), size+len(p.text); errors.Is(p.err, errTorn) && !file.salvage {
			return pieces, false
		}
	}
	return pieces, true
}

// parse returns the items of one piece. A bad record of a receipt does not hide the others.
func (s *Submitter) parse(p piece) []item {
	value, err := canon.Value{}, p.err
	if err == nil {
		value, err = recognizable(p.text)
	}
	if kind := vstd.Recognize(value); kind != vstd.NotVSTD {
		return s.signRoots(kind, p.text)
	}
	var shape wcm.Shape
	var values []canon.Value
	if err == nil {
		shape, values, err = wcm.Unwrap(value)
	}
	if err != nil {
		return []item{{text: p.text, err: err}}
	}
	items := make([]item, len(values))
	for i, value := range values {
		objects, err := entry.AppendObjects(nil, value)
		if errors.Is(err, entry.ErrNotAnchorable) && shape != wcm.NotWCM {
			err = fmt.Errorf("it is %s, which the log does not take", shape)
		}
		if items[i] = (item{text: p.text, err: err}); err == nil {
			items[i] = item{object: &objects[0]}
		}
	}
	return items
}

// recognizable parses a valid JSON object. Of a large VSTD-3 one, whose tree would be
// several times its size, it gives only as many of the names as tell its kind.
func recognizable(text []byte) (canon.Value, error) {
	if len(text) > window {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
		outline := canon.NewObject()
		for _, err := decoder.ReadToken(); err == nil && decoder.PeekKind() == '"' && len(outline.Items) < 64; _, err = decoder.ReadValue() {
			name, _ := decoder.ReadToken()
			if outline = outline.With(name.String(), canon.NewString("")); vstd.Recognize(outline) != vstd.NotVSTD {
				return outline, nil
			}
		}
	}
	return canon.Raw(text).Parse()
}

func isEvidence(text []byte) bool {
	value, _ := recognizable(text)
	return wcm.Recognize(value) != wcm.NotWCM || vstd.Recognize(value) != vstd.NotVSTD || vstd.IsSignedRoot(value)
}

func (s *Submitter) signRoots(kind vstd.Kind, text []byte) []item {
	if s.Key == nil {
		return []item{{text: text, err: fmt.Errorf("the roots of a VSTD-3 %s must be signed: give --key (see 'anchord keygen')", kind)}}
	}
	var roots []vstd.Root
	evidence, err := vstd.Parse(text)
	if err == nil {
		roots, err = evidence.Roots()
	}
	if err != nil {
		return []item{{text: text, err: err}}
	}
	items := make([]item, len(roots))
	parallel.For(len(roots), func(i int) {
		if signed, err := roots[i].Sign(s.Key, s.Namespace); err != nil {
			items[i] = item{text: text, err: err}
		} else {
			items[i].object = new(entry.RootObject(signed))
		}
	})
	return items
}
