// Package checkpoint reads and verifies what a transparency log signs:
// c2sp.org/tlog-checkpoint, tlog-cosignature, tlog-policy and tlog-proof.
// It does no I/O and reads no clock. A signed checkpoint looks like this:
//
//	example.com/log
//	1024
//	CsUYapGGPo4dkMgIAUqom/Xajj7h2fB2MPA3j2jxq2I=
//
//	— example.com/log Az3grlgtzPICa5OS8npVmf1Myq/5IZniMp+ZJurmRDeOoRDe4URYN7u5…
//	— example.org/witness jWbPPwAAAABkGFDLEZMHwSRaJNiIDoe9DYn/zXcrtPHeolMI5OWX…
//
// Start with [ParsePolicy] and [Policy.Verify].
package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// MaxSize is the largest tree size accepted. Beyond it, tlog's arithmetic overflows.
const MaxSize = 1<<62 - 1

// ErrMalformed is wrapped by every error about the syntax of a note, a proof or fork evidence.
var ErrMalformed = errors.New("malformed")

func malformed(what, format string, args ...any) error {
	return fmt.Errorf("%w %s: %s", ErrMalformed, what, fmt.Sprintf(format, args...))
}

// A Checkpoint names one state of one log.
type Checkpoint struct {
	Origin string
	Size   uint64
	Root   tlog.Hash
}

// EmptyRoot is the root of a tree of size 0.
func EmptyRoot() tlog.Hash { return sha256.Sum256(nil) }

// Marshal returns the text that a log signs.
func (c Checkpoint) Marshal() []byte {
	return fmt.Appendf(nil, "%s\n%d\n%s\n", c.Origin, c.Size, c.Root)
}

// Parse reads the text of a checkpoint, without signatures. Extension lines are
// allowed and ignored.
func Parse(text []byte) (c Checkpoint, err error) {
	if err := checkText(text); err != nil {
		return c, malformed("checkpoint", "%v", err)
	}
	lines := strings.SplitN(string(text), "\n", 4)
	if len(lines) < 4 || lines[0] == "" || bytes.Contains(text, []byte("\n\n")) {
		return c, malformed("checkpoint", "want an origin, a size and a root, and no empty line")
	}
	c.Origin = lines[0]
	if c.Size, err = ParseSize(lines[1]); err == nil {
		c.Root, err = ParseHash(lines[2])
	}
	if err != nil {
		return Checkpoint{}, malformed("checkpoint", "%v", err)
	}
	return c, nil
}

// ParseSize reads a tree size or an index in its one decimal spelling.
func ParseSize(text string) (uint64, error) {
	size, err := strconv.ParseUint(text, 10, 62)
	if err != nil || (text[0] == '0' && text != "0") {
		return 0, fmt.Errorf("%.30q is not a decimal number below 2^62 without a leading zero", text)
	}
	return size, nil
}

// ParseHash reads a hash in its one base64 spelling.
func ParseHash(text string) (tlog.Hash, error) {
	raw, ok := decodeBase64(text)
	if !ok || len(raw) != tlog.HashSize {
		return tlog.Hash{}, fmt.Errorf("%.50q is not 32 bytes in padded base64", text)
	}
	return tlog.Hash(raw), nil
}

var strictBase64 = base64.StdEncoding.Strict()

// decodeBase64 compares lengths because the decoder skips CR and LF.
func decodeBase64(text string) ([]byte, bool) {
	raw, err := strictBase64.DecodeString(text)
	return raw, err == nil && strictBase64.EncodedLen(len(raw)) == len(text)
}
