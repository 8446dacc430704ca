package ingest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/entry"
)

const (
	// maxValues bounds the memory that parsing one item takes. A receipt of
	// entry.MaxRequestItems records has about 230,000 values.
	maxValues = 400_000

	// A chunk is what one goroutine checks at a time: enough to share work
	// between signatures, and little enough to let others in between.
	chunkItems = 128
	chunkBytes = 256 << 10
	// A request of up to urgentBytes, such as a runtime's last records, never queues behind batches.
	urgentBytes = 8 << 10
)

// ErrTooLarge marks a request beyond a limit of size.
var ErrTooLarge = errors.New("too large")

var errTooMany = fmt.Errorf("%w: a request may hold %d objects", ErrTooLarge, entry.MaxRequestItems)

type chunk struct {
	items    []canon.Raw
	bytes    int
	objects  []entry.Object // Those before the one at fault, if err is set.
	err      error
	outgrown bool
	checked  bool // Unset if the goroutine that had it panicked.
}

// authenticate returns the objects in body if every one is well-formed and validly signed.
func (t *Ticket) authenticate(ctx context.Context, body []byte) ([]entry.Object, error) {
	chunks := split(body)
	// Each chunk fills its own part of one array, unless a receipt makes it outgrow that.
	var count int
	for _, c := range chunks {
		count += len(c.items)
	}
	objects := make([]entry.Object, count)
	for rest, i := objects, 0; i < len(chunks); i++ {
		n := len(chunks[i].items)
		chunks[i].objects, rest = rest[:0:n], rest[n:]
	}
	var checking sync.WaitGroup
	var failed atomic.Bool
	for i, c := range chunks {
		if len(body) <= urgentBytes {
			t.checkSmall(c)
			continue
		}
		release, err := t.gate.cores.take(ctx, t.submitter.queue)
		if err != nil {
			checking.Wait() // The chunks read from body, which the caller reuses.
			return nil, err
		}
		check := func() {
			defer release()
			// A core passes straight from chunk to chunk, which would starve commits and the network.
			runtime.Gosched()
			if checkChunks(c); c.err != nil {
				failed.Store(true)
			}
		}
		if i == len(chunks)-1 || failed.Load() {
			check()
			break
		}
		checking.Go(check)
	}
	checking.Wait()
	if objects = objects[:0]; slices.ContainsFunc(chunks, func(c *chunk) bool { return c.outgrown }) {
		objects = nil // Joining them in place would overwrite the next.
	}
	for _, c := range chunks {
		if !c.checked {
			return nil, errors.New("the signatures were not checked")
		}
		objects = append(objects, c.objects...)
		if c.err == nil && len(objects) > entry.MaxRequestItems {
			return nil, errTooMany
		}
		if c.err != nil {
			return nil, &entry.ItemError{Item: len(objects), Err: c.err}
		}
	}
	if len(objects) == 0 {
		return nil, &entry.ItemError{Err: errors.New("the request holds no evidence")}
	}
	return objects, nil
}

// split divides body into chunks, the last of which holds any error of syntax.
func split(body []byte) []*chunk {
	last := new(chunk)
	chunks := []*chunk{last}
	text, err := textfile.Decode(body)
	if err != nil {
		return []*chunk{{err: err}}
	}
	count := 0
	for item, err := range canon.ItemsIn(text) {
		if count++; count > entry.MaxRequestItems {
			return []*chunk{{err: errTooMany}}
		}
		if last.err = err; err != nil {
			break
		}
		if len(last.items) == chunkItems || last.bytes > chunkBytes {
			last = new(chunk)
			chunks = append(chunks, last)
		}
		last.items, last.bytes = append(last.items, item), last.bytes+len(item)
	}
	return chunks
}

// checkChunks parses each chunk and checks its signatures. No chunk affects another's outcome.
func checkChunks(chunks ...*chunk) {
	var claims []edsig.Claim
	for _, c := range chunks {
		c.parse()
		claims = entry.AppendClaims(claims, c.objects)
	}
	results := edsig.VerifyAll(claims)
	for _, c := range chunks {
		own := results[:len(c.objects)]
		results = results[len(own):]
		if i := slices.IndexFunc(own, func(err error) bool { return err != nil }); i >= 0 {
			c.objects, c.err = c.objects[:i], own[i]
		}
		c.checked = true
	}
}

func (c *chunk) parse() {
	for _, item := range c.items {
		var err error
		if len(item) > maxValues && strings.Count(string(item), ",")+strings.Count(string(item), "[") > maxValues {
			err = fmt.Errorf("%w: it has more than %d JSON values", ErrTooLarge, maxValues)
		} else {
			c.objects, err = entry.AppendRaw(c.objects, item)
		}
		if err != nil {
			c.err = err
			break
		}
	}
	c.outgrown = len(c.objects) > len(c.items)
	if i := slices.IndexFunc(c.objects, func(o entry.Object) bool { return len(o.Canonical) > entry.MaxObjectBytes }); i >= 0 {
		c.objects, c.err = c.objects[:i], fmt.Errorf("%w: an object may have %d bytes", ErrTooLarge, entry.MaxObjectBytes)
	}
	c.items = nil
}
