package vstd

import (
	"encoding/hex"
	"fmt"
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

func notADigest(text string) error { return fmt.Errorf("%.80q is not 64 lower-case hex digits", text) }

// An OptionalDigest is a digest's hex digits, or empty.
type OptionalDigest string

// Optional returns d for a member that could have been empty.
func (d Digest) Optional() OptionalDigest { return OptionalDigest(d.String()) }

func (o OptionalDigest) check() error {
	if _, ok := parseDigest(string(o)); !ok && o != "" {
		return notADigest(string(o))
	}
	return nil
}

func (o OptionalDigest) is(d Digest) bool {
	own, ok := parseDigest(string(o))
	return ok && own == d
}
