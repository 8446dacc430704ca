package snp

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/anchord/anchord/internal/canon"
)

// member follows a dotted path. Null, which SDKs write for an unset field, counts as absent.
func member(v canon.Value, path string) canon.Value {
	for name := range strings.SplitSeq(path, ".") {
		v = v.Get(name)
	}
	if v.Kind == canon.Null {
		return canon.Value{}.Named(path)
	}
	return v.Named(path)
}

func has(v canon.Value, path string) bool { return member(v, path).Kind != canon.Absent }

// fields reads the members of a JSON envelope, and keeps the first problem.
type fields struct {
	of      canon.Value
	problem *problem
}

func (f *fields) bad(path, format string, args ...any) {
	f.problem = cmp.Or(f.problem, fail(checkFormat, path+" is "+format, args...))
}

func (f *fields) typed(v canon.Value, kind canon.Kind) canon.Value {
	if v.Kind != kind {
		f.bad(v.Name, "%s, and must be %s", v.Kind, kind)
		return canon.Value{}
	}
	return v
}

func (f *fields) text(path string) string { return f.typed(member(f.of, path), canon.String).Text }

// optional returns "" for an absent string.
func (f *fields) optional(path string) string {
	if !has(f.of, path) {
		return ""
	}
	return f.text(path)
}

// list returns an array's elements, named for messages.
func (f *fields) list(path string) (items []canon.Value) {
	name := "an element of " + path
	for _, item := range f.typed(member(f.of, path), canon.Array).Items {
		items = append(items, item.Named(name))
	}
	return items
}

func (f *fields) base64(path string) []byte {
	data, err := decodeBase64(f.text(path))
	if err != nil {
		f.bad(path, "not base64")
	}
	return data
}

// octets reads bytes written in hex or as an array of numbers.
func (f *fields) octets(v canon.Value) (data []byte) {
	if v.Kind != canon.Array {
		data, err := hex.DecodeString(f.typed(v, canon.String).Text)
		if err != nil {
			f.bad(v.Name, "not hex")
		}
		return data
	}
	for _, item := range v.Items {
		n, ok := item.Uint()
		if !ok || n > 255 {
			f.bad(v.Name, "not a list of bytes")
			return nil
		}
		data = append(data, byte(n))
	}
	return data
}

func (f *fields) hex(path string) []byte { return f.octets(f.typed(member(f.of, path), canon.String)) }

// decodeBase64 takes either alphabet, padded or not.
func decodeBase64(text string) ([]byte, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	return encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
}
