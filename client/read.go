package client

import (
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// Checkpoint fetches the log's newest signed checkpoint, unverified.
func (c *Client) Checkpoint(ctx context.Context) ([]byte, error) {
	return c.do(ctx, request{path: "/checkpoint", limit: checkpoint.MaxNoteSize})
}

// Receipt fetches an entry's leaf and a proof for it, unverified.
func (c *Client) Receipt(ctx context.Context, index uint64) (Receipt, error) {
	path := fmt.Sprintf("/v1/entries/%d", index)
	text, err := c.do(ctx, request{path: path + "/proof", limit: checkpoint.MaxNoteSize + maxReceiptSize})
	if err != nil {
		return Receipt{}, err
	}
	proof, err := checkpoint.ParseProof(text)
	if err != nil {
		return Receipt{}, err
	}
	var decoded struct {
		Leaf []byte `json:"leaf"`
	}
	err = c.getJSON(ctx, path, 1<<20, &decoded)
	return Receipt{Index: index, Leaf: decoded.Leaf, Proof: proof.Hashes, Checkpoint: proof.Note}, err
}

// Object fetches an entry's signed object from the archive with c.AuditToken,
// unverified. A [*Refusal] of status 410 means that the log no longer keeps it.
func (c *Client) Object(ctx context.Context, index uint64) ([]byte, error) {
	// Canonical JSON can be longer than what was submitted: it spells out escapes.
	return c.do(ctx, request{path: fmt.Sprintf("/v1/entries/%d/object", index), token: c.AuditToken, limit: 8 * entry.MaxObjectBytes})
}

// Consistency fetches the proof that one tree extends another, unverified.
func (c *Client) Consistency(ctx context.Context, oldSize, newSize uint64) ([]tlog.Hash, error) {
	if oldSize == 0 || oldSize == newSize {
		return nil, nil
	}
	var reply struct {
		Proof []textHash `json:"proof"`
	}
	err := c.getJSON(ctx, fmt.Sprintf("/v1/consistency?old=%d&new=%d", oldSize, newSize), 2*maxReceiptSize, &reply)
	return convertHashes[tlog.Hash](reply.Proof), err
}

func (c *Client) getJSON(ctx context.Context, path string, limit int64, into any) error {
	data, err := c.do(ctx, request{path: path, limit: limit})
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the answer is not an anchord log's: %w", err)
	}
	return nil
}
