// Package submit anchors the evidence in files.
package submit

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/vstd"
)

// A batch is well within the log's limits, so that one submitter's few copies of this program fit side by side.
const (
	batchItems = entry.MaxRequestItems / 2
	batchBytes = entry.MaxRequestBytes / 4
)

// ErrBadFile marks a fault in the evidence, not in the log.
var ErrBadFile = errors.New("refused")

// A Submitter sends evidence to one log.
type Submitter struct {
	Client *client.Client
	// Key signs VSTD-3 roots under Namespace. It may be nil.
	Key       ed25519.PrivateKey
	Namespace string
	// Receipts, if not empty, is the file to which proofs are appended.
	Receipts string
}

// A Tally counts what was anchored.
type Tally struct {
	Entries, Duplicates int
	First, Last         uint64
}

func (t *Tally) add(receipts []client.Receipt) {
	for _, receipt := range receipts {
		if t.Entries++; t.Entries == 1 {
			t.First = receipt.Index
		}
		t.First, t.Last = min(t.First, receipt.Index), max(t.Last, receipt.Index)
		if receipt.Duplicate {
			t.Duplicates++
		}
	}
}

func (t Tally) String() string {
	text := fmt.Sprintf("anchored %d entries, from index %d to %d", t.Entries, t.First, t.Last)
	if t.Entries == 1 {
		text = fmt.Sprintf("anchored 1 entry, at index %d", t.First)
	}
	if t.Duplicates > 0 {
		text += fmt.Sprintf(" (the log already held %d)", t.Duplicates)
	}
	return text
}

// File anchors a file in batches, reading the next while the log takes one. With
// an error, the tally counts the batches that were anchored before it.
func (s *Submitter) File(ctx context.Context, file io.Reader) (tally Tally, err error) {
	var sending errgroup.Group
	var batch []*entry.Object
	var size int
	flush := func() error {
		if err := sending.Wait(); err != nil {
			return err
		}
		full := batch
		sending.Go(func() error { return s.send(ctx, full, &tally) })
		batch, size = nil, 0
		return nil
	}
	read := 0
	for object, err := range s.objects(textfile.NewReader(file)) {
		if err != nil {
			err = errors.Join(sending.Wait(), fmt.Errorf("%w: %w", ErrBadFile, &entry.ItemError{Item: read, Err: err}))
			return tally, err
		}
		read++
		if batch, size = append(batch, object), size+len(object.Canonical); len(batch) == batchItems || size > batchBytes {
			if err := flush(); err != nil {
				return tally, err
			}
		}
	}
	if read == 0 {
		return tally, fmt.Errorf("%w: it holds no evidence", ErrBadFile)
	}
	if err = flush(); err == nil {
		err = sending.Wait()
	}
	return tally, err
}

func (s *Submitter) send(ctx context.Context, batch []*entry.Object, tally *Tally) error {
	receipts, err := s.Client.Submit(ctx, batch)
	if refusal, ok := errors.AsType[*client.Refusal](err); ok && refusal.Item >= 0 {
		refusal.Item += tally.Entries
		err = fmt.Errorf("%w: %w", ErrBadFile, err)
	}
	tally.add(receipts)
	if s.Receipts != "" && len(receipts) > 0 {
		err = errors.Join(err, client.AppendReceipts(s.Receipts, receipts))
	}
	return err
}

// objects yields what a file holds, and stops after an error.
func (s *Submitter) objects(file io.Reader) iter.Seq2[*entry.Object, error] {
	return func(yield func(*entry.Object, error) bool) {
		for raw, err := range canon.Items(file) {
			var objects []entry.Object
			if err == nil {
				objects, err = s.parse(raw)
			}
			for i := range objects {
				if !yield(&objects[i], nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// parse returns the objects of one JSON value, signing the roots of a VSTD-3 one.
func (s *Submitter) parse(raw canon.Raw) (objects []entry.Object, err error) {
	value, err := raw.Parse()
	if err != nil {
		return nil, err
	}
	kind := vstd.Recognize(value)
	if kind == vstd.NotVSTD {
		return entry.AppendObjects(nil, value)
	}
	if s.Key == nil {
		return nil, fmt.Errorf("the roots of a VSTD-3 %s must be signed: give --key (see 'anchord keygen')", kind)
	}
	evidence, err := vstd.Parse([]byte(raw))
	if err != nil {
		return nil, err
	}
	roots, err := evidence.Roots()
	for i := 0; i < len(roots) && err == nil; i++ {
		var signed *vstd.SignedRoot
		if signed, err = roots[i].Sign(s.Key, s.Namespace); err == nil {
			objects = append(objects, entry.RootObject(signed))
		}
	}
	return objects, err
}
