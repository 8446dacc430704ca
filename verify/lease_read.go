package verify

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/wcm"
)

// MaxWCMObject is the size in bytes of the largest record, sweep, decision or
// wrapper that is read. An array or JSON Lines may hold any number of them.
const MaxWCMObject = 16 << 20

// An unreadable error says that a file could not be read, and so nothing about its content.
type unreadable struct{ error }

func (e unreadable) Unwrap() error { return e.error }

func isUnreadable(err error) bool { return errors.As(err, new(unreadable)) }

// A meter stops a reader that gives too much since it was last reset.
type meter struct {
	io.Reader
	count int
}

func (m *meter) Read(p []byte) (int, error) {
	if m.count > MaxWCMObject {
		return 0, unreadable{fmt.Errorf("one JSON object is larger than the limit of %d MiB", MaxWCMObject>>20)}
	}
	n, err := m.Reader.Read(p)
	if m.count += n; err != nil && err != io.EOF { //nolint:errorlint // A reader ends in a bare EOF.
		err = unreadable{err}
	}
	return n, err
}

// wcmItems yields the values in a text file of one value, an array or JSON Lines.
func wcmItems(r io.Reader) iter.Seq2[canon.Raw, error] {
	return func(yield func(canon.Raw, error) bool) {
		source := &meter{Reader: textfile.NewReader(r)}
		for item, err := range canon.Items(source) {
			if source.count = 0; !yield(item, err) {
				return
			}
		}
	}
}

// onlyItem reads a file that must hold one value.
func onlyItem(r io.Reader) (value canon.Value, err error) {
	for item, err := range wcmItems(r) {
		if err == nil && value.Kind != canon.Absent {
			err = errors.New("the file holds more than one value")
		}
		if err == nil {
			value, err = item.Parse()
		}
		if err != nil {
			return value, err
		}
	}
	if value.Kind == canon.Absent {
		return value, errors.New("the file is empty")
	}
	return value, nil
}

// unwrap returns the objects of the wanted shape that v is or holds.
func unwrap(v canon.Value, want wcm.Shape) ([]canon.Value, error) {
	shape, objects, err := wcm.Unwrap(v)
	if shape != want && shape != wcm.NotWCM {
		return nil, fmt.Errorf("it is %s, not %s", wcm.Recognize(v), want)
	}
	return objects, err
}

// A recordBatch is a run of items that one goroutine parses and verifies.
type recordBatch struct {
	items []canon.Raw
	size  int
	done  chan struct{}
	// The records up to the first that is not authentic, and what is wrong with that one.
	records []*wcm.Record
	err     error
}

func (b *recordBatch) verify() {
	defer close(b.done)
	if err := b.parse(); err != nil {
		b.err = err
	}
	claims := make([]edsig.Claim, len(b.records))
	for i, record := range b.records {
		claims[i] = record.Claim()
	}
	for i, err := range edsig.VerifyAll(claims) {
		if err != nil {
			b.records, b.err = b.records[:i], err
			return
		}
	}
}

func (b *recordBatch) parse() error {
	for _, item := range b.items {
		if err := item.Lend(b.add); err != nil {
			return err
		}
	}
	return nil
}

func (b *recordBatch) add(item canon.Value) error {
	objects, err := unwrap(item, wcm.RecordShape)
	if err != nil {
		return err
	}
	for _, object := range objects {
		record, err := wcm.ParseRecord(object)
		if err != nil {
			return err
		}
		b.records = append(b.records, record)
	}
	return nil
}

// authenticRecords yields, in order, records whose own signatures verify, and
// stops after an error. It works a few batches ahead, on every core.
func authenticRecords(items iter.Seq2[canon.Raw, error]) iter.Seq2[*wcm.Record, error] {
	const batchBytes = 128 << 10
	return func(yield func(*wcm.Record, error) bool) {
		var running []*recordBatch
		next := new(recordBatch)
		startNext := func() {
			next.done = make(chan struct{})
			go next.verify()
			running, next = append(running, next), new(recordBatch)
		}
		yieldOldest := func() bool {
			batch := running[0]
			running[0], running = nil, running[1:]
			<-batch.done
			for _, record := range batch.records {
				if !yield(record, nil) {
					return false
				}
			}
			if batch.err != nil {
				yield(nil, batch.err)
			}
			return batch.err == nil
		}
		ahead := func() (size int) {
			for _, batch := range running {
				size += batch.size
			}
			return size
		}
		for item, err := range items {
			if next.err = err; err != nil {
				break
			}
			next.items, next.size = append(next.items, item), next.size+len(item)
			if next.size < batchBytes {
				continue
			}
			for startNext(); ahead() > 3*runtime.GOMAXPROCS(0)*batchBytes; {
				if !yieldOldest() {
					return
				}
			}
		}
		for startNext(); len(running) > 0; {
			if !yieldOldest() {
				return
			}
		}
	}
}
