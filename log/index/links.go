package index

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/anchord/anchord/log/history"
)

const blockLen = 256

// links holds each entry's history.Links as varints, two to four bytes an entry.
// Only the first entry of a pair, whose own link is zero, has the other three.
type links struct {
	full [][]byte // Of blockLen entries each.
	open []byte
	len  uint64
}

func appendLinks(b []byte, links history.Links) []byte {
	if links[history.Pair] != 0 {
		return binary.AppendUvarint(b, links[history.Pair])
	}
	for _, link := range links {
		b = binary.AppendUvarint(b, link)
	}
	return b
}

// cutLinks reads one entry's links. If they are malformed, rest is nil.
func cutLinks(b []byte) (links history.Links, rest []byte) {
	for kind := 0; kind < len(links) && links[history.Pair] == 0; kind++ {
		link, n := binary.Uvarint(b)
		if n <= 0 {
			return links, nil
		}
		links[kind], b = link, b[n:]
	}
	return links, b
}

func (l *links) push(links history.Links) {
	l.open = appendLinks(l.open, links)
	if l.len++; l.len%blockLen == 0 {
		l.full, l.open = append(l.full, bytes.Clone(l.open)), l.open[:0]
	}
}

// from returns the part of an entry's block that begins with it.
func (l *links) from(index uint64) []byte {
	block := l.open
	if index/blockLen < uint64(len(l.full)) {
		block = l.full[index/blockLen]
	}
	for range index % blockLen {
		_, block = cutLinks(block)
	}
	return block
}

func (l *links) at(index uint64) history.Links {
	links, _ := cutLinks(l.from(index))
	return links
}

// save writes the links of the entries from index since on. Each write is of whole entries.
func (l *links) save(w io.Writer, since uint64) error {
	var batch []byte
	for index := since; index < l.len; {
		batch = append(batch, l.from(index)...)
		if index += blockLen - index%blockLen; len(batch) >= 1<<18 || index >= l.len {
			if _, err := w.Write(batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return nil
}

// Write loads what one write of save held.
func (l *links) Write(batch []byte) (int, error) {
	for rest := batch; len(rest) > 0; {
		var links history.Links
		if links, rest = cutLinks(rest); rest == nil {
			return 0, errDamaged
		}
		l.push(links)
	}
	return len(batch), nil
}
