package cosign

import (
	"context"
	"errors"
	"sync"

	"github.com/anchord/anchord/log/checkpoint"
)

// Confirm asks the witnesses to cosign again a checkpoint that the log signed
// before, and returns it with a fresh quorum. That shows that those witnesses have
// seen nothing later.
func (c *Client) Confirm(ctx context.Context, earlier []byte) ([]byte, error) {
	policy := c.config.Policy
	signed, err := policy.VerifyLog(earlier)
	if err != nil {
		return nil, err
	}
	signed.Signatures, _ = signed.LogSignatures(policy.Logs) // Verified just now.
	fresh := signed
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, p := range c.peers {
		asking.Go(func() {
			update := checkpoint.Update{OldSize: signed.Size, Note: signed}
			signatures, err := c.submit(ctx, p, update)
			if held, ok := errors.AsType[otherSize](err); ok && uint64(held) < signed.Size {
				if update, err = c.from(ctx, held, update); err == nil {
					signatures, _ = c.submit(ctx, p, update) // A witness that fails does not count.
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for _, signature := range signatures {
				for _, k := range p.keys {
					if _, ok := k.witness.Key.Verify(signed, signature); ok && k.witness.Key.Matches(signature) {
						fresh.Signatures = append(fresh.Signatures[:len(fresh.Signatures):len(fresh.Signatures)], signature)
					}
				}
			}
		})
	}
	asking.Wait()
	verified, err := policy.Verify(fresh.Marshal())
	return verified.Note, err
}
