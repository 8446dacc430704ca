package client

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

const (
	receiptsFormat = "anchord-receipts/v1"
	maxProofSize   = 2 * checkpoint.MaxNoteSize
	maxLineSize    = 2*checkpoint.MaxNoteSize + entry.MaxRequestItems*maxReceiptSize
)

// A Receipt shows that one leaf is in the log.
type Receipt struct {
	Index      uint64
	Duplicate  bool // The log already held the object.
	Leaf       []byte
	Proof      []tlog.Hash
	Checkpoint []byte // Signed. The receipts of one batch share it.
}

// Verify checks that the receipt's leaf says what object says,
// and that it is in tree. The caller vouches for tree.
func (r Receipt) Verify(tree checkpoint.Checkpoint, object *entry.Object) (entry.Leaf, error) {
	leaf, err := entry.Parse(r.Leaf)
	if err != nil {
		return entry.Leaf{}, err
	}
	if !object.Matches(&leaf) {
		return entry.Leaf{}, errors.New("its leaf does not say what the signed object says")
	}
	return leaf, tree.VerifyInclusion(r.Index, tlog.RecordHash(r.Leaf), r.Proof)
}

// answer is the log's answer to a submission and, with Format, a line of a receipts file.
type answer struct {
	Format     string        `json:"format"`
	Checkpoint string        `json:"checkpoint"`
	Entries    []answerEntry `json:"entries"`
}

type answerEntry struct {
	Index     uint64     `json:"index"`
	Duplicate bool       `json:"duplicate"`
	Leaf      []byte     `json:"leaf"`
	Proof     []textHash `json:"proof"`
}

// textHash lacks tlog.Hash's own, slow JSON methods. It is written in base64 all the same.
type textHash = [tlog.HashSize]byte

func convertHashes[To, From ~[tlog.HashSize]byte](hashes []From) []To {
	converted := make([]To, len(hashes))
	for i, hash := range hashes {
		converted[i] = To(hash)
	}
	return converted
}

func (a *answer) receipts() ([]Receipt, error) {
	switch {
	case a.Format != "" && a.Format != receiptsFormat:
		return nil, fmt.Errorf("its format is %.60q, but this version reads only %q", a.Format, receiptsFormat)
	case a.Entries == nil:
		return nil, errors.New("it is neither a receipts file nor the log's answer to a submission")
	case a.Checkpoint == "":
		return nil, errors.New("it holds indices with no proofs, as a 202 answer does; submit the evidence again")
	}
	signed, receipts := []byte(a.Checkpoint), make([]Receipt, len(a.Entries))
	for i, e := range a.Entries {
		receipts[i] = Receipt{e.Index, e.Duplicate, e.Leaf, convertHashes[tlog.Hash](e.Proof), signed}
	}
	return receipts, nil
}

// WriteReceipts writes receipts as JSON Lines, one line for each run under one checkpoint.
func WriteReceipts(w io.Writer, receipts []Receipt) error {
	for len(receipts) > 0 {
		line := answer{Format: receiptsFormat, Checkpoint: string(receipts[0].Checkpoint)}
		for ; len(receipts) > 0 && len(line.Entries) < entry.MaxRequestItems && string(receipts[0].Checkpoint) == line.Checkpoint; receipts = receipts[1:] {
			r := receipts[0]
			line.Entries = append(line.Entries, answerEntry{r.Index, r.Duplicate, r.Leaf, convertHashes[textHash](r.Proof)})
		}
		if err := json.MarshalEncode(jsontext.NewEncoder(w), line); err != nil {
			return err
		}
	}
	return nil
}

// AppendReceipts adds receipts to a file, which it creates if need be. They are
// on disk when it returns, and a line torn by an earlier crash does not harm them.
func AppendReceipts(path string, receipts []Receipt) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, WriteReceipts(file, receipts), file.Close())
	}
	last := []byte{'\n'}
	if info.Size() == 0 {
		err = durable.SyncDir(filepath.Dir(path))
	} else if _, err = file.ReadAt(last, info.Size()-1); last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return errors.Join(err, WriteReceipts(file, receipts), file.Sync(), file.Close())
}

// parseProof reads a c2sp.org/tlog-proof whose extra data is its leaf.
func parseProof(text []byte) (Receipt, error) {
	proof, err := checkpoint.ParseProof(text)
	if err == nil && proof.Extra == nil {
		err = errors.New("the proof has no extra line, in which an anchord log puts the leaf")
	}
	return Receipt{Index: proof.Index, Leaf: proof.Extra, Proof: proof.Hashes, Checkpoint: proof.Note}, err
}

// ReadReceipts calls use for each receipt in a receipts file, in answers to
// submissions saved as they came, or in one entry's proof. It verifies nothing.
// A line that a crash cut short is passed over, and counted in torn.
func ReadReceipts(r io.Reader, use func(Receipt)) (torn int, err error) {
	bounded := &io.LimitedReader{R: textfile.NewReader(r), N: math.MaxInt64}
	text := bufio.NewReader(bounded)
	const lineStart = `{"format":`
	switch start, _ := text.Peek(2 * len(lineStart)); {
	case bytes.Contains(start, []byte(lineStart)): // It may follow a first line that was torn at once.
	case bytes.HasPrefix(start, []byte("c2sp.org/")):
		proof, err := io.ReadAll(io.LimitReader(text, maxProofSize))
		if err != nil {
			return 0, err
		}
		receipt, err := parseProof(append(bytes.TrimSpace(proof), '\n'))
		if err == nil {
			use(receipt)
		}
		return 0, err
	default:
		return 0, readAnswers(text, use)
	}
	// A bufio.Scanner would search a long line from its start after every read.
	for number, more := 1, true; more; number++ {
		bounded.N = maxLineSize
		line, err := text.ReadBytes('\n')
		if more = err == nil; bounded.N == 0 {
			return torn, fmt.Errorf("line %d is longer than the limit of %d bytes", number, maxLineSize)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return torn, err
		}
		if err := readAnswers(bytes.NewReader(bytes.TrimRight(line, "\r\n")), use); errors.Is(err, io.ErrUnexpectedEOF) {
			torn++
		} else if err != nil {
			return torn, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return torn, nil
}

func readAnswers(r io.Reader, use func(Receipt)) error {
	bounded := &io.LimitedReader{R: r}
	for decoder := jsontext.NewDecoder(bounded); ; {
		var line answer
		bounded.N = maxLineSize
		if err := json.UnmarshalDecode(decoder, &line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		receipts, err := line.receipts()
		if err != nil {
			return err
		}
		for _, receipt := range receipts {
			use(receipt)
		}
	}
}
