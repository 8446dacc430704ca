package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxNoteSize bounds a signed checkpoint. It leaves room for 64 ML-DSA cosignatures.
	MaxNoteSize = 256 << 10
	// MaxSignatures is the most that a checkpoint may carry, the log's own included.
	MaxSignatures = 100
	dash          = "— "
)

// A Note is a signed checkpoint whose signatures have not been checked.
type Note struct {
	Checkpoint
	Text       []byte // What is signed, extension lines included.
	Signatures []Signature
}

// A Signature is one signature line of a note.
type Signature struct {
	Name  string
	KeyID uint32
	Bytes []byte // What follows the key ID.
}

// ParseUnverified reads a signed checkpoint. Text shares memory with signed.
func ParseUnverified(signed []byte) (n Note, err error) {
	if len(signed) > MaxNoteSize {
		return n, malformed("checkpoint", "longer than %d bytes", MaxNoteSize)
	}
	split := bytes.LastIndex(signed, []byte("\n\n"))
	if split < 0 {
		if err = checkText(signed); err == nil {
			err = errors.New("no empty line before the signatures")
		}
		return n, malformed("checkpoint", "%v", err)
	}
	n.Text = signed[: split+1 : split+1]
	if n.Checkpoint, err = Parse(n.Text); err != nil {
		return Note{}, err
	}
	if n.Signatures, err = ParseSignatures(signed[split+2:]); err != nil {
		return Note{}, err
	}
	return n, nil
}

// ParseSignatures reads one or more signature lines, such as a witness's reply.
func ParseSignatures(lines []byte) (signatures []Signature, err error) {
	if err := checkText(lines); err != nil {
		return nil, malformed("signatures", "%v", err)
	}
	for line := range strings.Lines(string(lines)) {
		if len(signatures) == MaxSignatures {
			return nil, malformed("signatures", "more than %d", MaxSignatures)
		}
		rest, dashed := strings.CutPrefix(line[:len(line)-1], dash)
		name, encoded, _ := strings.Cut(rest, " ")
		raw, ok := decodeBase64(encoded)
		if !dashed || !validName(name) || !ok || len(raw) <= 4 {
			return nil, malformed("signatures", "%.60q is not a dash, a name and base64", line)
		}
		signatures = append(signatures, Signature{name, binary.BigEndian.Uint32(raw), raw[4:]})
	}
	return signatures, nil
}

// Marshal writes the note as ParseUnverified reads it.
func (n Note) Marshal() []byte {
	signed := append(slices.Clip(n.Text), '\n')
	for _, signature := range n.Signatures {
		signed = signature.AppendLine(signed)
	}
	return signed
}

// AppendLine appends the signature's line, with its LF.
func (s Signature) AppendLine(dst []byte) []byte {
	dst = append(append(append(dst, dash...), s.Name...), ' ')
	raw := append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(s.Bytes)), s.KeyID), s.Bytes...)
	return append(strictBase64.AppendEncode(dst, raw), '\n')
}

func checkText(text []byte) error {
	for _, b := range text {
		if b == '\r' {
			return errors.New("it has CRLF line ends, but signed text must keep its LF")
		} else if b < ' ' && b != '\n' {
			return fmt.Errorf("it holds the control character %#02x", b)
		}
	}
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		return errors.New("it is empty or lacks its final line end")
	}
	return nil
}

func validName(name string) bool {
	return name != "" && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == '+' || r < ' ' || unicode.IsSpace(r) })
}
