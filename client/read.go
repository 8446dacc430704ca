package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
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
	text, err := c.do(ctx, request{path: fmt.Sprintf("/v1/entries/%d/proof", index), limit: maxProofSize})
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := parseProof(text)
	if err == nil && receipt.Index != index {
		return Receipt{}, falseAnswer("asked for entry %d, it gave a proof of entry %d", index, receipt.Index)
	}
	return receipt, err
}

// Object fetches an entry's signed object from the archive with c.AuditToken,
// unverified. A [*Refusal] of status 410 means that the log no longer keeps it.
func (c *Client) Object(ctx context.Context, index uint64) ([]byte, error) {
	return c.do(ctx, request{path: fmt.Sprintf("/v1/entries/%d/object", index), token: c.AuditToken, limit: maxObjectsSize})
}

// maxObjectsSize is well above the largest object together with all that an answer may hold before it.
const maxObjectsSize = 8 * entry.MaxObjectBytes

// Objects is Object for the first of many entries, as many as the log gives at
// once and at least one. An object that the log no longer keeps is nil.
func (c *Client) Objects(ctx context.Context, indices []uint64) (objects [][]byte, _ error) {
	indices = indices[:min(len(indices), entry.MaxFetchItems)]
	list := make([]string, len(indices))
	for i, index := range indices {
		list[i] = strconv.FormatUint(index, 10)
	}
	data, err := c.do(ctx, request{path: "/v1/objects?index=" + strings.Join(list, ","), token: c.AuditToken, limit: maxObjectsSize})
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(data, []byte("\n")) || bytes.Count(data, []byte("\n")) > len(indices) {
		return nil, errors.New("it is not an answer of /v1/objects")
	}
	for object := range bytes.SplitSeq(data[:len(data)-1], []byte("\n")) {
		if string(object) == "null" {
			object = nil
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// Consistency fetches the proof that one tree extends another, unverified.
func (c *Client) Consistency(ctx context.Context, oldSize, newSize uint64) ([]tlog.Hash, error) {
	if oldSize == 0 || oldSize == newSize {
		return nil, nil
	}
	data, err := c.do(ctx, request{path: fmt.Sprintf("/v1/consistency?old=%d&new=%d", oldSize, newSize), limit: 2 * maxReceiptSize})
	if err != nil {
		return nil, err
	}
	return ParseConsistency(data)
}

// ParseConsistency reads an answer of GET /v1/consistency.
func ParseConsistency(data []byte) ([]tlog.Hash, error) {
	var reply struct {
		New   *uint64    `json:"new"`
		Proof []textHash `json:"proof"`
	}
	if err := json.Unmarshal(data, &reply); err != nil || reply.New == nil {
		return nil, errors.Join(errors.New("it is not an answer of /v1/consistency"), err)
	}
	return convertHashes[tlog.Hash](reply.Proof), nil
}
