package web

import (
	"context"
	"net/http"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/anchord/anchord/ingest"
)

const (
	// smallResponse is about what a socket takes at once, however slow its reader.
	smallResponse   = 64 << 10
	maxBytesToWrite = 96 << 20
)

// largeResponses bounds the memory of answers that can be large. Readers who stall
// can use up the room for long ones, but never hold up a short one.
type largeResponses struct{ builders, writing *semaphore.Weighted }

func newLargeResponses() largeResponses {
	return largeResponses{semaphore.NewWeighted(int64(8 * runtime.GOMAXPROCS(0))), semaphore.NewWeighted(maxBytesToWrite)}
}

func (l largeResponses) respond(w http.ResponseWriter, r *http.Request, contentType, caching string, build func() ([]byte, error)) error {
	body, err := l.build(r.Context(), build)
	if err != nil {
		return err
	}
	if size := int64(len(body)); size > smallResponse {
		if !l.writing.TryAcquire(size) {
			return ingest.ErrOverloaded
		}
		defer l.writing.Release(size)
	}
	return respond(w, http.StatusOK, contentType, caching, body)
}

func (l largeResponses) build(ctx context.Context, build func() ([]byte, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if l.builders.Acquire(ctx, 1) != nil {
		return nil, ingest.ErrOverloaded
	}
	defer l.builders.Release(1)
	return build()
}
