package submit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/vstd"
)

const (
	window = 256 << 10
	// between is what may lie between objects. So an array reads like JSON Lines, and one that is
	// rewritten with more items begins as it did. Truncating an open file leaves NULs.
	between = " \t\r\n,[]\x00\ufeff"
)

var (
	errTorn     = errors.New("the file ends in the middle of it")
	errSyntax   = errors.New("not valid JSON")
	errTooLarge = fmt.Errorf("it is larger than the limit of %d bytes", vstd.MaxFileSize)
)

// A mark says how much of a file's text has been read, and what that text was.
type mark struct {
	Bytes  int64  `json:"bytes"`
	Lines  int    `json:"lines"`
	Items  int    `json:"items"`
	SHA256 string `json:"sha256"`
}

// A piece is one JSON object of a file or, with err, text that is none.
type piece struct {
	text []byte
	line int // Where it starts, or where its syntax breaks.
	err  error
}

// A scanner cuts a file into pieces. Unlike canon.Items, it can start in the
// middle and go on after damage.
type scanner struct {
	source  io.Reader
	size    int64  // Of the file, if it is known.
	rest    []byte // Read but not yet taken. Pieces share it, so it is never overwritten.
	ended   bool
	failure error // Of reading.
	decoder jsontext.Decoder

	taken  mark
	digest hash.Hash
	arrays int // How many are open.
	// salvage makes an unfinished object count as damage, so that whole ones within it are found.
	salvage bool
}

func newScanner(file io.Reader) *scanner {
	s := &scanner{source: textfile.NewReader(file), digest: sha256.New()}
	if file, ok := file.(fs.File); ok {
		if info, err := file.Stat(); err == nil {
			s.size = info.Size()
		}
	}
	return s
}

func (s *scanner) mark() mark {
	s.taken.SHA256 = hex.EncodeToString(s.digest.Sum(nil))
	return s.taken
}

// resume moves a new scanner to m, and reports whether the file still begins as it did then.
func (s *scanner) resume(m mark) bool {
	_, err := io.CopyN(s.digest, s.source, m.Bytes)
	s.taken = m
	return err == nil && s.mark() == m
}

// fill reads more, and reports whether there was any.
func (s *scanner) fill() bool {
	if s.ended {
		return false
	}
	had := len(s.rest)
	if had >= vstd.MaxFileSize {
		s.ended, s.failure = true, fmt.Errorf("line %d: %w", s.taken.Lines+1, errTooLarge)
		return false
	}
	// An object is scanned anew after each fill, so room grows steeply, and at last to the whole file.
	size := max(8*int64(had), min(s.taken.Bytes, window), 4<<10)
	if left := s.size - s.taken.Bytes; left > int64(had) && left < 8*size {
		size = left + 1
	}
	room := make([]byte, min(size, vstd.MaxFileSize))
	copy(room, s.rest)
	n, err := io.ReadFull(s.source, room[had:])
	if s.rest, s.ended = room[:had+n], err != nil; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		s.rest = bytes.TrimSuffix(s.rest, []byte("\ufffd")) // Half a UTF-16 character, still being written.
	} else {
		s.failure = err
	}
	return len(s.rest) > had
}

func (s *scanner) take(n int) (text []byte) {
	text, s.rest = s.rest[:n], s.rest[n:]
	s.digest.Write(text)
	s.taken.Bytes += int64(n)
	s.taken.Lines += bytes.Count(text, []byte("\n"))
	return text
}

// object measures the object at s.rest[start:]. With an error, length is how far it was valid.
func (s *scanner) object(start int) (length int, err error) {
	if s.rest[start] != '{' {
		return 0, fmt.Errorf("not a JSON object: it starts with %.1q", s.rest[start:])
	}
	for {
		s.decoder.Reset(bytes.NewBuffer(s.rest[start:]), jsontext.AllowDuplicateNames(true))
		text, err := s.decoder.ReadValue()
		syntax, bad := errors.AsType[*jsontext.SyntacticError](err)
		switch {
		case !bad:
			return len(text), err
		case !errors.Is(err, io.ErrUnexpectedEOF):
			return int(syntax.ByteOffset), fmt.Errorf("%w: %w", errSyntax, syntax.Err)
		case !s.fill():
			return len(s.rest) - start, errTorn
		}
	}
}

// next returns the next piece, if there is one. A torn piece is not taken: it is the last.
func (s *scanner) next() (p piece, ok bool) {
	var start int
	for { // Three bytes tell a byte order mark from damage.
		if start = len(s.rest) - len(bytes.TrimLeft(s.rest, between)); len(s.rest)-start >= 3 || !s.fill() {
			break
		}
	}
	gap := s.rest[:start]
	s.arrays += bytes.Count(gap, []byte("[")) - bytes.Count(gap, []byte("]"))
	if start == len(s.rest) {
		return piece{}, false
	}
	p.line = s.taken.Lines + bytes.Count(gap, []byte("\n")) + 1
	length, err := s.object(start)
	if p.err = err; errors.Is(err, errTorn) && !s.salvage {
		return p, true
	}
	if s.take(start); errors.Is(err, errSyntax) {
		p.line += bytes.Count(s.rest[:length], []byte("\n"))
	}
	if err == nil {
		p.text = s.take(length)
	} else {
		p.text = s.skipDamage()
	}
	return p, true
}

// skipDamage takes text up to the next evidence, and returns the start of that text. A writer
// that crashed goes on in the middle of a line, so every brace is tried.
func (s *scanner) skipDamage() (damage []byte) {
	for step, failures := 1, 0; ; {
		text := s.take(step)
		damage = append(damage, text[:min(len(text), window-len(damage))]...)
		if len(s.rest) == 0 && !s.fill() {
			return damage
		}
		if step = bytes.IndexByte(s.rest, '{'); step != 0 {
			if step < 0 {
				step = len(s.rest)
			}
			continue
		}
		length, err := s.object(0)
		switch {
		case err == nil && isEvidence(s.rest[:length]), errors.Is(err, errTorn) && !s.salvage:
			return damage
		case err == nil, failures > canon.MaxDepth: // Trying each level of absurd nesting would take quadratic time.
			step, failures = max(length, 1), 0
		default:
			step, failures = 1, failures+1
		}
	}
}
