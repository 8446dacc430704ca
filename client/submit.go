package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// maxReceiptSize bounds one entry of an answer: a leaf and 63 hashes, in base64.
const maxReceiptSize = 4 << 10

// ErrUnproved means that the log has stored the entries, but its witnesses did
// not cosign in time. Submitting them again later gives their receipts.
var ErrUnproved = errors.New("the entries are stored, but not yet under a witnessed checkpoint")

// Submit anchors items in as few requests as the log's limits allow, and returns
// a receipt for each, in order. Every receipt has been checked: its leaf says what
// the item says, it is included under its checkpoint, and that meets c.Policy.
//
// With an error, the receipts are those of the first items, and sending the
// others again is always safe. A [*Refusal] names the item at fault, if any.
func (c *Client) Submit(ctx context.Context, items []*entry.Object) ([]Receipt, error) {
	receipts := make([]Receipt, 0, len(items))
	for limit := entry.MaxRequestItems; len(receipts) < len(items); {
		done := len(receipts)
		body, count := pack(items[done:min(done+limit, len(items))])
		if count == 0 {
			return receipts, &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("an item may have %d bytes at most", entry.MaxObjectBytes), done}
		}
		batch, err := c.submitBatch(ctx, body, items[done:done+count])
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			if refusal.Item >= 0 && refusal.Item < count {
				refusal.Item += done
			} else if refusal.Item = -1; refusal.Status == http.StatusRequestEntityTooLarge && count > 1 {
				limit = count / 2 // A proxy's limit, or the operator's, is lower than ours.
				continue
			}
		}
		if err != nil {
			return receipts, err
		}
		receipts = append(receipts, batch...)
	}
	return receipts, nil
}

// pack writes as many items as fit in one request.
func pack(items []*entry.Object) (body []byte, count int) {
	size := 0
	for _, item := range items {
		if len(item.Canonical) > entry.MaxObjectBytes || size+len(item.Canonical) >= entry.MaxRequestBytes {
			break
		}
		size, count = size+len(item.Canonical)+1, count+1
	}
	body = make([]byte, 0, size)
	for _, item := range items[:count] {
		body = append(append(body, item.Canonical...), '\n')
	}
	return body, count
}

func (c *Client) submitBatch(ctx context.Context, body []byte, items []*entry.Object) ([]Receipt, error) {
	limit := 2*checkpoint.MaxNoteSize + int64(len(items))*maxReceiptSize
	data, err := c.do(ctx, request{path: "/v1/entries", token: c.Token, body: body, limit: limit})
	if err != nil {
		return nil, err
	}
	var reply answer
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, fmt.Errorf("the answer is not an anchord log's: %w", err)
	}
	receipts, err := reply.receipts()
	if err != nil {
		return nil, falseAnswer("%w", err)
	}
	if len(receipts) != len(items) {
		return nil, falseAnswer("it has %d receipts for %d items", len(receipts), len(items))
	}
	tree, err := c.accept(receipts[0].Checkpoint)
	if err != nil {
		return nil, err
	}
	for i, receipt := range receipts {
		if _, err := receipt.Verify(tree, items[i]); err != nil {
			return nil, falseAnswer("the receipt for entry %d: %w", receipt.Index, err)
		}
	}
	return receipts, nil
}

// accept holds a signed checkpoint against the policy, if there is one.
func (c *Client) accept(signed []byte) (checkpoint.Checkpoint, error) {
	if c.Policy == nil {
		note, err := checkpoint.ParseUnverified(signed)
		return note.Checkpoint, err
	}
	verified, err := c.Policy.Verify(signed)
	if err != nil && !errors.Is(err, checkpoint.ErrNoQuorum) {
		err = falseAnswer("%w", err)
	}
	return verified.Checkpoint, err
}
