package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	// MaxProofHashes bounds an inclusion or consistency proof.
	MaxProofHashes = 63
	proofHeader    = "c2sp.org/tlog-proof@v1"
)

// ErrProof is wrapped by the errors of VerifyInclusion and VerifyConsistency.
var ErrProof = errors.New("the proof does not verify")

// VerifyInclusion checks that the leaf with the given tlog.RecordHash is at index in c's tree.
func (c Checkpoint) VerifyInclusion(index uint64, leafHash tlog.Hash, proof []tlog.Hash) error {
	if c.Size > MaxSize || index >= c.Size || tlog.CheckRecord(proof, int64(c.Size), c.Root, int64(index), leafHash) != nil {
		return fmt.Errorf("%w: it does not place the leaf at index %d in the tree of size %d", ErrProof, index, c.Size)
	}
	return nil
}

// VerifyConsistency checks that c's tree extends old's. The proof must be empty
// if old is, or if the sizes are equal. A failure alone does not show a fork.
func (c Checkpoint) VerifyConsistency(old Checkpoint, proof []tlog.Hash) error {
	var ok bool
	switch {
	case c.Origin != old.Origin:
		return fmt.Errorf("%w: the checkpoints are from different logs, %.100q and %.100q", ErrProof, old.Origin, c.Origin)
	case c.Size > MaxSize || old.Size > c.Size:
	case old.Size == 0:
		ok = len(proof) == 0 && old.Root == EmptyRoot() && (c.Size > 0 || c.Root == old.Root)
	default:
		ok = tlog.CheckTree(proof, int64(c.Size), c.Root, int64(old.Size), old.Root) == nil
	}
	if !ok {
		return fmt.Errorf("%w: it does not show that the tree of size %d extends the one of size %d", ErrProof, c.Size, old.Size)
	}
	return nil
}

// A Proof is a c2sp.org/tlog-proof: where a leaf is under a signed checkpoint.
type Proof struct {
	Extra  []byte // Unauthenticated. Nil leaves the line out.
	Index  uint64
	Hashes []tlog.Hash
	Note   []byte
}

// ParseProof reads a proof, and verifies nothing.
func ParseProof(text []byte) (p Proof, err error) {
	lines, signed, err := splitDocument("proof", proofHeader, text)
	if err != nil {
		return p, err
	}
	if encoded, ok := cutField(&lines, "extra"); ok {
		if p.Extra, ok = decodeBase64(encoded); !ok {
			return Proof{}, malformed("proof", "the extra line is not base64")
		}
	}
	index, _ := cutField(&lines, "index")
	if p.Index, err = ParseSize(index); err != nil {
		return Proof{}, malformed("proof", "the index: %v", err)
	}
	if p.Hashes, err = ParseHashes(lines); err != nil {
		return Proof{}, err
	}
	if _, err := ParseUnverified(signed); err != nil {
		return Proof{}, err
	}
	p.Note = signed
	return p, nil
}

// Marshal writes the proof as ParseProof reads it.
func (p Proof) Marshal() []byte {
	text := []byte(proofHeader + "\n")
	if p.Extra != nil {
		text = fmt.Appendf(text, "extra %s\n", strictBase64.EncodeToString(p.Extra))
	}
	text = AppendHashes(fmt.Appendf(text, "index %d\n", p.Index), p.Hashes)
	return append(append(text, '\n'), p.Note...)
}

// ParseHashes reads the hashes of a proof, one to a line.
func ParseHashes(lines string) (hashes []tlog.Hash, err error) {
	for line := range strings.Lines(lines) {
		if len(hashes) == MaxProofHashes {
			return nil, malformed("proof", "more than %d hashes", MaxProofHashes)
		}
		hash, err := ParseHash(strings.TrimSuffix(line, "\n"))
		if err != nil {
			return nil, malformed("proof", "%v", err)
		}
		hashes = append(hashes, hash)
	}
	return hashes, nil
}

// AppendHashes writes hashes as ParseHashes reads them.
func AppendHashes(dst []byte, hashes []tlog.Hash) []byte {
	for _, hash := range hashes {
		dst = append(strictBase64.AppendEncode(dst, hash[:]), '\n')
	}
	return dst
}

// splitDocument returns the lines between a versioned header and the first empty line, and the rest.
func splitDocument(what, header string, text []byte) (lines string, rest []byte, err error) {
	if err := checkText(text); err != nil {
		return "", nil, malformed(what, "%v", err)
	}
	head, rest, _ := bytes.Cut(text, []byte("\n\n"))
	first, lines, _ := strings.Cut(string(head), "\n")
	if first != header {
		return "", nil, malformed(what, "it starts with %.60q, but this version reads only %q", first, header)
	}
	return lines, rest, nil
}

// cutField takes the first line off lines if it is "NAME VALUE".
func cutField(lines *string, name string) (value string, ok bool) {
	rest, ok := strings.CutPrefix(*lines, name+" ")
	if ok {
		value, *lines, _ = strings.Cut(rest, "\n")
	}
	return value, ok
}
