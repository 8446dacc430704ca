package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/index"
	"github.com/anchord/anchord/log/store"
)

const (
	typeJSON      = "application/json"
	typeJSONLines = "application/jsonl"
	typeText      = "text/plain; charset=utf-8"
	typeBinary    = "application/octet-stream"
)

// Values of Cache-Control.
const (
	immutable  = "public, max-age=31536000, immutable"
	revalidate = "no-cache"
	neverStore = "no-store"
)

func respond(w http.ResponseWriter, status int, contentType, caching string, body []byte) error {
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["Cache-Control"] = []string{caching}
	header["X-Content-Type-Options"] = []string{"nosniff"}
	if caching != neverStore {
		header["Access-Control-Allow-Origin"] = []string{"*"} // Whatever may be cached is public.
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // The client has gone, and there is nobody to tell.
	return nil
}

func respondJSON[T any](w http.ResponseWriter, caching string, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return respond(w, http.StatusOK, typeJSON, caching, append(body, '\n'))
}

// A problem is an RFC 9457 problem document.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Item   *int   `json:"item,omitempty"`

	retryAfter int // Seconds.
}

func (p *problem) Error() string { return p.Detail }

func problemf(status int, format string, args ...any) *problem {
	return &problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

// explain is the one place where an error becomes a status. The causes of the
// server's own failures name files and hosts, and go only to its log.
func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return new(*p)
	}
	p := &problem{Detail: err.Error()}
	if item, ok := errors.AsType[*entry.ItemError](err); ok {
		p.Status, p.Item = http.StatusBadRequest, &item.Item
	}
	slowDown, isSlowDown := errors.AsType[*ingest.SlowDown](err)
	switch {
	case isSlowDown:
		p.Status, p.retryAfter = http.StatusTooManyRequests, int(math.Ceil(slowDown.After.Seconds()))
	case errors.Is(err, ingest.ErrNoToken):
		p.Status = http.StatusUnauthorized
	case errors.Is(err, ingest.ErrForbidden):
		p.Status = http.StatusForbidden
	case errors.Is(err, ingest.ErrTooLarge):
		p.Status = http.StatusRequestEntityTooLarge
	case p.Item != nil:
	case errors.Is(err, store.ErrNotFound):
		p.Status = http.StatusNotFound
	case errors.Is(err, index.ErrBadQuery):
		p.Status = http.StatusBadRequest
	case errors.Is(err, index.ErrSealExpired):
		p.Status = http.StatusGone
	case errors.Is(err, log.ErrHalted):
		p.Status, p.Detail, p.retryAfter = http.StatusServiceUnavailable, log.ErrHalted.Error()+" until its operator acts", 30
	case errors.Is(err, ingest.ErrOverloaded), errors.Is(err, log.ErrUnpublished), errors.Is(err, log.ErrLagging), errors.Is(err, index.ErrNoSeal):
		p.Status = http.StatusServiceUnavailable
	default:
		return nil
	}
	return p
}

// refuse answers with a problem document, and returns its status.
func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) int {
	p := explain(err)
	if p == nil {
		p = problemf(http.StatusServiceUnavailable, "the log's storage or index is unavailable")
		if !errors.Is(err, context.Canceled) {
			s.failures.Do(func() { s.Logger.Error("a request failed", "route", r.Pattern, "error", err) })
		}
	}
	switch p.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", strconv.Itoa(max(1, p.retryAfter)))
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	p.Title = http.StatusText(p.Status)
	body, _ := json.Marshal(p) // Strings and numbers always marshal.
	_ = respond(w, p.Status, "application/problem+json", neverStore, append(body, '\n'))
	return p.Status
}
