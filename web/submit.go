package web

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/entry"
)

// storeTimeout is how long a request waits for the disk before it is told to try again.
const storeTimeout = 10 * time.Second

var errBodyTooLarge = fmt.Errorf("%w: a request may have %d bytes", ingest.ErrTooLarge, entry.MaxRequestBytes)

// buffers hold first a request's body and then its response.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func (s *server) submit(w http.ResponseWriter, r *http.Request) error {
	wantProofs := true
	if r.URL.RawQuery != "" {
		wait := r.URL.Query().Get("wait")
		if wantProofs = wait == ""; !wantProofs && wait != "durable" {
			return problemf(http.StatusBadRequest, "wait may only be durable")
		}
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	ticket, err := s.Gate.Enter(r.Context(), bearerToken(r), address, r.ContentLength)
	if err != nil {
		return err
	}
	defer ticket.Release()
	buffer := buffers.Get().(*[]byte)
	defer func() {
		if cap(*buffer) <= 1<<20 {
			buffers.Put(buffer)
		}
	}()
	if *buffer, err = readBody((*buffer)[:0], r, ticket); err != nil {
		return err
	}
	// A client that hangs up does not stop its evidence from being anchored.
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout+s.WitnessWait)
	defer cancel()
	placements, err := ticket.Submit(ctx, *buffer)
	if err != nil {
		return err
	}
	if wantProofs {
		published, err := s.Log.Cover(ctx, s.WitnessWait, placements)
		if err == nil {
			if *buffer, err = s.appendReceipts(ctx, (*buffer)[:0], published, placements); err == nil {
				return respond(w, http.StatusOK, typeJSON, neverStore, *buffer)
			}
		}
		if !errors.Is(err, log.ErrUnpublished) {
			return err
		}
	}
	*buffer = appendEntries(append((*buffer)[:0], '{'), placements, func(b []byte, _ log.Placement) []byte { return b })
	return respond(w, http.StatusAccepted, typeJSON, neverStore, *buffer)
}

// readBody takes room at the gate before it takes memory.
func readBody(body []byte, r *http.Request, ticket *ingest.Ticket) ([]byte, error) {
	if r.ContentLength > entry.MaxRequestBytes {
		return body, errBodyTooLarge
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return body, problemf(http.StatusUnsupportedMediaType, "the body must not be compressed")
	}
	for {
		step := r.ContentLength
		if step < 0 {
			step = 64 << 10
		}
		if err := ticket.Reserve(step); err != nil {
			return body, err
		}
		received := bytes.NewBuffer(slices.Grow(body, int(step)+bytes.MinRead))
		_, err := io.CopyN(received, r.Body, step)
		switch body = received.Bytes(); {
		case len(body) > entry.MaxRequestBytes:
			return body, errBodyTooLarge
		case errors.Is(err, io.EOF), err == nil && r.ContentLength >= 0:
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return body, problemf(http.StatusRequestTimeout, "the body did not arrive in time")
		case err != nil:
			return body, problemf(http.StatusBadRequest, "the body was cut short")
		}
	}
}

// appendReceipts writes the JSON itself: under load this is most of what the server sends.
func (s *server) appendReceipts(ctx context.Context, b []byte, published log.Published, placements []log.Placement) (_ []byte, err error) {
	if b, err = jsontext.AppendQuote(append(b, `{"checkpoint":`...), published.Note); err != nil {
		return b, err
	}
	const entrySize, hashSize = 400, 47
	b = slices.Grow(b, len(placements)*(entrySize+hashSize*bits.Len64(published.Size)))
	view := s.Log.At(ctx, published.Size)
	depth := bits.Len64(published.Size)
	room := make([]tlog.Hash, 2*depth)
	proof, spelled := room[:0:depth], speller{previous: room[depth:depth]}
	b = appendEntries(append(b, ','), placements, func(b []byte, p log.Placement) []byte {
		if err == nil {
			proof, err = view.Inclusion(proof[:0], p.Index)
		}
		b = base64.StdEncoding.AppendEncode(append(b, `,"leaf":"`...), p.Leaf)
		return append(spelled.append(append(b, `","proof":[`...), proof), ']')
	})
	return b, err
}

func appendEntries(b []byte, placements []log.Placement, appendRest func([]byte, log.Placement) []byte) []byte {
	b = append(b, `"entries":[`...)
	for i, p := range placements {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendUint(append(b, `{"index":`...), p.Index, 10)
		b = strconv.AppendBool(append(b, `,"duplicate":`...), p.Duplicate)
		b = append(appendRest(b, p), '}')
	}
	return append(b, "]}\n"...)
}

// A speller writes proofs as JSON strings. Neighbours' proofs differ in about
// two hashes, so it copies the rest from the proof before.
type speller struct {
	previous []tlog.Hash
	start    int
}

func (s *speller) append(b []byte, proof []tlog.Hash) []byte {
	const width = len(`"",`) + 44
	start := len(b)
	for i := range proof {
		if i < len(s.previous) && proof[i] == s.previous[i] {
			b = append(append(b, b[s.start+i*width:][:width-1]...), ',')
		} else {
			b = append(base64.StdEncoding.AppendEncode(append(b, '"'), proof[i][:]), '"', ',')
		}
	}
	s.previous, s.start = append(s.previous[:0], proof...), start
	return b[:max(start, len(b)-1)]
}
