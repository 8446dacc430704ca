// Package submit anchors the evidence in files: once with [Submitter.File], or as
// they are written with [Follower.Run].
package submit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"golang.org/x/sync/errgroup"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/log/entry"
)

// A batch is well within the log's limits, so that one submitter's few copies of this program fit side by side.
const (
	batchItems = entry.MaxRequestItems / 2
	batchBytes = entry.MaxRequestBytes / 4
)

// ErrBadFile marks a fault in the evidence, not in the log.
var ErrBadFile = errors.New("refused")

func badFile(where string, cause error) error {
	return fmt.Errorf("%s: %w: %w", where, ErrBadFile, cause)
}

// A Submitter sends evidence to one log.
type Submitter struct {
	Client *client.Client
	// Key signs VSTD-3 roots under Namespace. It may be nil.
	Key       ed25519.PrivateKey
	Namespace string
	// Receipts, if not empty, is the file to which proofs are appended.
	Receipts string
	// Own names the program's own files and folders, which are never read as evidence.
	Own []string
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

// A batch is items that are sent together.
type batch struct {
	items []item
	bytes int
}

func (b *batch) add(it item) (full bool) {
	b.items, b.bytes = append(b.items, it), b.bytes+len(it.object.Canonical)
	return len(b.items) >= batchItems || b.bytes > batchBytes
}

// File anchors a file in batches. While the log takes one, it reads the next and saves
// the receipts of the last. It stops at the first bad item; the tally counts the
// batches that were anchored before it.
func (s *Submitter) File(ctx context.Context, name string, file io.Reader) (tally Tally, err error) {
	var sending, saving errgroup.Group
	var next batch
	flush := func() error {
		if err := sending.Wait(); err != nil {
			return err
		}
		items := next.items
		next = batch{}
		sending.Go(func() error {
			receipts, err := s.send(ctx, items)
			if err := saving.Wait(); err != nil {
				return err
			}
			saving.Go(func() error { return s.save(receipts, &tally) })
			if refused, ok := errors.AsType[*entry.ItemError](err); ok {
				return badFile(items[refused.Item].String(), refused.Err)
			}
			return err
		})
		return nil
	}
	text := newScanner(file)
	for it := range s.items(name, text) {
		if it.err != nil {
			err = badFile(it.String(), it.err)
		} else if next.add(it) {
			err = flush()
		}
		if err != nil {
			break
		}
	}
	switch {
	case text.failure != nil:
		err = badFile(name, text.failure)
	case err != nil:
	case text.arrays != 0:
		err = badFile(name, errors.New("not valid JSON: an array's brackets do not match; the file may be cut short"))
	case text.taken.Items == 0:
		err = badFile(name, errors.New("it holds no evidence"))
	default:
		err = flush()
	}
	err = cmp.Or(sending.Wait(), err)
	err = cmp.Or(saving.Wait(), err)
	return tally, err
}

// send anchors items, and returns the receipts of as many of the first as it could.
// An [entry.ItemError] names one that the log will never take as it is.
func (s *Submitter) send(ctx context.Context, items []item) ([]client.Receipt, error) {
	objects := make([]*entry.Object, len(items))
	for i := range items {
		objects[i] = items[i].object
	}
	receipts, err := s.Client.Submit(ctx, objects)
	if refusal, ok := errors.AsType[*client.Refusal](err); ok && !refusal.Temporary() {
		if refusal.Item < 0 && refusal.Status == http.StatusRequestEntityTooLarge {
			refusal.Item = len(receipts) // The client has split the request down to this one.
		}
		if refusal.Item >= 0 {
			// The log's own count is within one request, and would mislead.
			refusal.Detail = regexp.MustCompile(`^item \d+: `).ReplaceAllString(refusal.Detail, "")
			err = &entry.ItemError{Item: refusal.Item, Err: refusal}
		}
	}
	return receipts, err
}

// save counts receipts once they are on disk.
func (s *Submitter) save(receipts []client.Receipt, tally *Tally) error {
	if s.Receipts != "" && len(receipts) > 0 {
		if err := client.AppendReceipts(s.Receipts, receipts); err != nil {
			return fmt.Errorf("the entries are anchored, but their receipts could not be saved: %w", err)
		}
	}
	tally.add(receipts)
	return nil
}
