package client

import (
	"context"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/log/checkpoint"
)

// FindFork compares two checkpoints that one log signed, in either order, by the
// tiles of the larger. It returns nil if one extends the other, and otherwise
// evidence that verifies offline. An error means that neither was shown.
func (c *Client) FindFork(ctx context.Context, a, b checkpoint.Verified) (*checkpoint.Fork, error) {
	if a.Size > b.Size {
		a, b = b, a
	}
	fork := &checkpoint.Fork{Old: a.Note, New: b.Note}
	switch {
	case a.Checkpoint == b.Checkpoint || (a.Size == 0 && a.Size != b.Size):
		return nil, nil
	case a.Size == b.Size:
		return fork, nil
	}
	var err error
	tree := c.Tree(ctx, b.Checkpoint)
	if fork.Prefix, err = tlog.TreeHash(int64(a.Size), tree); err != nil || fork.Prefix == a.Root {
		return nil, err
	}
	if fork.Proof, err = tlog.ProveTree(int64(b.Size), int64(a.Size), tree); err != nil {
		return nil, err
	}
	return fork, nil
}
