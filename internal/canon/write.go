package canon

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Spelling is one signer's idea of canonical JSON. All are compact and sort
// members by code point; none is RFC 8785.
type Spelling struct {
	dropNullMembers bool
	requireNFC      bool
	maxDepth        int
	escapes         func(rune) bool // Asked only of U+007F and above.
	number          func(Value) (string, error)
}

var (
	// WCM is the spelling of the Weight Custody Manifest SDK 0.33.1.
	WCM = &Spelling{
		dropNullMembers: true, requireNFC: true, maxDepth: 64, number: wcmNumber,
		escapes: func(r rune) bool { return r <= 0x9f || r == 0x2028 || r == 0x2029 },
	}
	// VSTD is ASCII only, and has no floats.
	VSTD = &Spelling{maxDepth: MaxDepth, number: integer, escapes: always}
	// TRACE is ASCII only, and keeps numbers as written.
	TRACE = &Spelling{maxDepth: MaxDepth, number: func(v Value) (string, error) { return v.Text, nil }, escapes: always}
)

func always(rune) bool { return true }

// Append appends the canonical bytes of v to dst.
func (s *Spelling) Append(dst []byte, v Value) ([]byte, error) { return s.append(dst, &v, 0) }

func (s *Spelling) append(dst []byte, v *Value, depth int) ([]byte, error) {
	if depth > s.maxDepth {
		return nil, fmt.Errorf("nested more than %d deep", s.maxDepth)
	}
	switch v.Kind {
	case Absent:
		return nil, fmt.Errorf("%.64q is missing", v.Name)
	case String:
		return s.AppendString(dst, v.Text)
	case Number:
		text, err := s.number(*v)
		return append(dst, text...), err
	case Array, Object:
		return s.appendContainer(dst, v, depth)
	default:
		return append(dst, v.Text...), nil
	}
}

func (s *Spelling) appendContainer(dst []byte, v *Value, depth int) (_ []byte, err error) {
	brackets := "[]"
	if v.Kind == Object {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	start := len(dst)
	for i := range v.Items {
		item := &v.Items[i]
		if v.Kind == Object && item.Kind == Null && s.dropNullMembers {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if v.Kind == Object {
			if dst, err = s.AppendString(dst, item.Name); err != nil {
				return nil, err
			}
			dst = append(dst, ':')
		}
		if dst, err = s.append(dst, item, depth+1); err != nil {
			return nil, err
		}
	}
	return append(dst, brackets[1]), nil
}

// plain is 1 for the bytes that every spelling writes as they are.
var plain = func() (table [256]uint8) {
	for c := ' '; c <= '~'; c++ {
		table[c] = 1
	}
	table['"'], table['\\'] = 0, 0
	return table
}()

// plainPrefix returns how many bytes at the start of text are plain.
func plainPrefix(text string) (n int) {
	for ; n+8 <= len(text); n += 8 {
		t := text[n : n+8]
		if plain[t[0]]&plain[t[1]]&plain[t[2]]&plain[t[3]]&plain[t[4]]&plain[t[5]]&plain[t[6]]&plain[t[7]] == 0 {
			break
		}
	}
	for n < len(text) && plain[text[n]] != 0 {
		n++
	}
	return n
}

// AppendString appends the canonical bytes of a string to dst.
func (s *Spelling) AppendString(dst []byte, text string) ([]byte, error) {
	n := plainPrefix(text)
	dst = append(append(dst, '"'), text[:n]...)
	if n == len(text) {
		return append(dst, '"'), nil
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("a string is not valid UTF-8")
	}
	if s.requireNFC && !norm.NFC.IsNormalString(text) {
		return nil, errors.New("a string is not in Unicode normalisation form C")
	}
	for _, r := range text[n:] {
		switch short := strings.IndexRune("\"\\\b\f\n\r\t", r); {
		case short >= 0:
			dst = append(dst, '\\', `"\bfnrt`[short])
		case r < ' ' || r > '~' && s.escapes(r):
			for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
				const hex = "0123456789abcdef"
				dst = append(dst, '\\', 'u', hex[unit>>12], hex[unit>>8&15], hex[unit>>4&15], hex[unit&15])
			}
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"'), nil
}

func integer(v Value) (string, error) {
	if !v.IsInteger() {
		return "", fmt.Errorf("the number %.32s is not an integer", v.Text)
	}
	if v.Text == "-0" {
		return "0", nil
	}
	return v.Text, nil
}

// wcmNumber follows Python's repr, except that small whole floats are integers.
func wcmNumber(v Value) (string, error) {
	if v.IsInteger() {
		return integer(v)
	}
	f, err := strconv.ParseFloat(v.Text, 64)
	if err != nil {
		return "", fmt.Errorf("the number %.32s is too large for a float", v.Text)
	}
	size, whole := math.Abs(f), f == math.Trunc(f)
	switch {
	case whole && size < 1e15:
		return strconv.FormatInt(int64(f), 10), nil
	case size < 1e-4 || size >= 1e16:
		return strconv.FormatFloat(f, 'e', -1, 64), nil
	case whole:
		return strconv.FormatFloat(f, 'f', -1, 64) + ".0", nil
	default:
		return strconv.FormatFloat(f, 'f', -1, 64), nil
	}
}
