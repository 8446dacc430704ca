package vstd

import (
	"encoding/hex"
)

// A Digest is a SHA-256 hash. On the wire it is 64 lower-case hex digits.
type Digest [32]byte

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

var nibbles = func() (table [256]byte) {
	for c := range table {
		table[c] = 0xff
	}
	for value, c := range "0123456789abcdef" {
		table[c] = byte(value)
	}
	return table
}()

// parseDigest accepts the one spelling that the format has.
func parseDigest(text string) (d Digest, ok bool) {
	if len(text) != 2*len(d) {
		return d, false
	}
	var seen byte
	for i := range d {
		high, low := nibbles[text[2*i]], nibbles[text[2*i+1]]
		d[i], seen = high<<4|low, seen|high|low
	}
	return d, seen < 16
}
