package cosign

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/log/checkpoint"
)

const (
	maxReply = 64 << 10
	// maxCorrections is how many 409s in a row are believed. One is normal after a restart.
	maxCorrections = 3
)

// A peer is one witness server, which may sign with several keys.
type peer struct {
	url  string
	keys []*key

	flight      *flight // Nil when idle.
	size        uint64  // Of the last checkpoint that it cosigned, if sizeKnown.
	sizeKnown   bool
	corrections int
	dispute     string // Its standing claim that this log has another history.
}

// A flight is one request to a peer. Its results may be read once done is closed.
type flight struct {
	checkpoint.Checkpoint
	done    chan struct{}
	results map[*key]result
}

type result struct {
	cosignature
	err error
}

type cosignature struct {
	checkpoint.Signature
	text []byte
	skew error // Set if its time is far from ours.
}

// otherSize asks for the update again, from the size that the witness is at.
type otherSize uint64

func (s otherSize) Error() string { return fmt.Sprintf("the witness is at size %d", uint64(s)) }

// ask returns k's cosignature, from whatever size it is at. If ctx ends first, a request once sent goes on.
func (c *Client) ask(ctx context.Context, k *key, update checkpoint.Update) (cosignature, error) {
	for tries := 1; ; tries++ {
		found, err := c.askAsIs(ctx, k, update)
		held, corrected := errors.AsType[otherSize](err)
		if !corrected || uint64(held) > update.Note.Size || tries > 2*maxCorrections {
			return found, err
		}
		if update, err = c.from(ctx, held, update); err != nil {
			return cosignature{}, err
		}
	}
}

// from returns the update for a witness that holds another size.
func (c *Client) from(ctx context.Context, held otherSize, update checkpoint.Update) (_ checkpoint.Update, err error) {
	update.OldSize = uint64(held)
	update.Proof, err = c.config.Tree.At(ctx, update.Note.Size).Consistency(update.OldSize)
	return update, err
}

func (c *Client) askAsIs(ctx context.Context, k *key, update checkpoint.Update) (cosignature, error) {
	for {
		f, err := c.board(k.peer, update)
		if err != nil {
			return cosignature{}, err
		}
		select {
		case <-ctx.Done():
			return cosignature{}, ctx.Err()
		case <-f.done:
		}
		if f.Checkpoint == update.Note.Checkpoint {
			return f.results[k].cosignature, f.results[k].err
		}
	}
}

// board returns the peer's flight, starting one for update if there is none.
func (c *Client) board(p *peer, update checkpoint.Update) (*flight, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.largest = max(c.largest, update.Note.Size)
	switch {
	case c.conflict != nil:
		return nil, c.conflict
	case c.ctx.Err() != nil:
		return nil, c.ctx.Err()
	case p.flight != nil:
		return p.flight, nil
	case p.sizeKnown && p.size != update.OldSize && p.size <= update.Note.Size:
		// Tessera guesses the published size anew in each round. A witness slower
		// than the quorum would spend every round on correcting it.
		return nil, otherSize(p.size)
	}
	f := &flight{Checkpoint: update.Note.Checkpoint, done: make(chan struct{}), results: map[*key]result{}}
	p.flight = f
	c.flights.Go(func() { c.fly(p, f, update) })
	return f, nil
}

func (c *Client) fly(p *peer, f *flight, update checkpoint.Update) {
	defer close(f.done)
	start := time.Now()
	signatures, err := c.submit(c.ctx, p, update)
	took := time.Since(start)
	for _, k := range p.keys {
		if f.results[k] = (result{err: err}); err == nil {
			f.results[k] = k.pick(update.Note, signatures)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.flight = nil
	for _, k := range p.keys {
		if c.ctx.Err() == nil {
			k.record(f.results[k], f.Size, took)
		}
	}
}

// pick finds and verifies k's cosignature in a reply.
func (k *key) pick(n checkpoint.Note, signatures []checkpoint.Signature) result {
	i := slices.IndexFunc(signatures, k.witness.Key.Matches)
	if i < 0 {
		return result{err: fmt.Errorf("it answered as %.60q with key ID %08x, not with the policy's key", signatures[0].Name, signatures[0].KeyID)}
	}
	unix, ok := k.witness.Key.Verify(n, signatures[i])
	if !ok || unix == 0 {
		return result{err: errors.New("its cosignature is false, or has no time")}
	}
	found := cosignature{Signature: signatures[i], text: n.Text}
	if skew := unix - time.Now().Unix(); max(skew, -skew) > int64(checkpoint.MaxClockSkew.Seconds()) {
		found.skew = fmt.Errorf("its clock differs from ours by %+d s", skew)
	}
	return result{cosignature: found}
}

// submit sends one update and learns from the reply where the peer stands.
func (c *Client) submit(ctx context.Context, p *peer, update checkpoint.Update) ([]checkpoint.Signature, error) {
	status, body, err := c.exchange(ctx, http.MethodPost, p.url+"/add-checkpoint", update.Marshal())
	if err != nil {
		return nil, err
	}
	size, sizeErr := checkpoint.ParseSize(strings.TrimSpace(string(body)))
	switch {
	case status == http.StatusOK:
		c.mu.Lock()
		p.size, p.sizeKnown, p.corrections, p.dispute = update.Note.Size, true, 0, ""
		c.mu.Unlock()
		return checkpoint.ParseSignatures(body)
	case status == http.StatusConflict && sizeErr == nil && size != update.OldSize:
		return nil, c.corrected(ctx, p, update, size)
	case status == http.StatusUnprocessableEntity, status == http.StatusConflict && sizeErr != nil && update.OldSize == update.Note.Size:
		return nil, c.refused(ctx, p, update) // Older witnesses answer another root with 409.
	case status == http.StatusNotFound, status == http.StatusForbidden:
		return nil, fmt.Errorf("it answered %d: check its URL, and that its operator has added this log's vkey", status)
	}
	return nil, fmt.Errorf("it answered %d %.100q", status, body)
}

func (c *Client) corrected(ctx context.Context, p *peer, update checkpoint.Update, size uint64) error {
	if size > update.Note.Size && c.beyond(ctx, size) {
		return c.ahead(ctx, p, size)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.size, p.sizeKnown, p.dispute = size, true, ""
	if p.corrections++; p.corrections > maxCorrections {
		return errors.New("it keeps answering 409 with another size")
	}
	return otherSize(size)
}

func (c *Client) exchange(ctx context.Context, method, url string, body []byte) (status int, reply []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header["Idempotency-Key"] = nil // Not sent; lets net/http retry on a connection that had been closed.
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if reply, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1)); len(reply) > maxReply {
		return 0, nil, fmt.Errorf("its reply is longer than %d bytes", maxReply)
	}
	return response.StatusCode, reply, err
}
