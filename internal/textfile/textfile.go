// Package textfile reads text as people save it: UTF-8 with or without a byte
// order mark, or UTF-16 with one.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text without a mark passes through untouched, so invalid UTF-8 is refused by
// the parser and never repaired.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// NewReader returns r's text as UTF-8.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Decode returns data as UTF-8, sharing its memory if it has no mark.
func Decode(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] < 0xef {
		return data, nil
	}
	text, _, err := transform.Bytes(decoder(), data)
	return text, err
}

// ReadRaw reads a file of at most limit bytes, unchanged.
func ReadRaw(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := new(bytes.Buffer)
	if info.Size() <= limit {
		data = bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead)) // Grow would first write zeros over it all.
		_, err = data.ReadFrom(io.LimitReader(file, limit+1))              // A pipe has no size.
	}
	if max(info.Size(), int64(data.Len())) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, limit)
	}
	return data.Bytes(), err
}

// Read reads a text file of at most limit bytes, as UTF-8.
func Read(path string, limit int64) ([]byte, error) {
	data, err := ReadRaw(path, limit)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}
