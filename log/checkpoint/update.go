package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	// MaxUpdateSize bounds the body of an add-checkpoint request.
	MaxUpdateSize = MaxNoteSize + 4<<10
	// SizeContentType marks the 409 reply in which a witness gives its size.
	SizeContentType = "text/x.tlog.size"
)

// An Update is the body of a c2sp.org/tlog-witness add-checkpoint request.
type Update struct {
	OldSize uint64
	Proof   []tlog.Hash
	Note    Note
}

// ParseUpdate reads a request, and verifies nothing.
func ParseUpdate(body []byte) (u Update, err error) {
	head, signed, _ := bytes.Cut(body, []byte("\n\n"))
	lines := string(head)
	old, ok := cutField(&lines, "old")
	if !ok {
		return u, malformed("request", "want `old SIZE` on the first line")
	}
	if u.OldSize, err = ParseSize(old); err != nil {
		return Update{}, malformed("request", "the old size: %v", err)
	}
	if u.Proof, err = ParseHashes(lines); err != nil {
		return Update{}, err
	}
	if u.Note, err = ParseUnverified(signed); err != nil {
		return Update{}, err
	}
	return u, nil
}

// Marshal writes the request as ParseUpdate reads it.
func (u Update) Marshal() []byte {
	head := AppendHashes(fmt.Appendf(nil, "old %d\n", u.OldSize), u.Proof)
	return append(append(head, '\n'), u.Note.Marshal()...)
}

// MonitoringPath is where, under its URL, a witness serves the checkpoint that it last cosigned for a log.
func MonitoringPath(origin string) string {
	return fmt.Sprintf("/%x/checkpoint", sha256.Sum256([]byte(origin)))
}
