package cosign

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/anchord/anchord/log/checkpoint"
)

// A Conflict means that this log's key has signed a history that its storage
// does not hold: it was restored from an old copy, or runs twice.
//
// One witness's word is not enough, or a single liar could halt the log. It
// takes proof, which is a checkpoint with the log's own signature, or the word
// of so many witnesses that the others could not make a quorum. A lesser claim
// only marks its witness as failing.
type Conflict struct {
	Witness string
	Claim   string
	Proof   []byte // The log's own signed checkpoint, if the witness serves it.
}

func (c *Conflict) Error() string {
	grounds := "no quorum is left without the witnesses that say so"
	if c.Proof != nil {
		grounds = "it shows this log's own signature"
	}
	return fmt.Sprintf("witness %q %s, and %s: the log was restored from an old copy, or its key is in use elsewhere", c.Witness, c.Claim, grounds)
}

// Probe asks the witnesses what they last cosigned, before the log signs
// anything. head is what the log's storage holds. earlier is any checkpoint that
// it signed before, or nil; witnesses with no monitoring route can be asked only
// with one. The error is a *Conflict, or says that earlier is malformed: a
// witness that cannot be reached is no error.
func (c *Client) Probe(ctx context.Context, head checkpoint.Checkpoint, earlier []byte) error {
	signed, err := c.config.Policy.VerifyLog(earlier)
	if earlier != nil && err != nil {
		return fmt.Errorf("the log's last checkpoint: %w", err)
	}
	signed.Signatures, _ = signed.LogSignatures(c.config.Policy.Logs)
	c.mu.Lock()
	c.largest = max(c.largest, head.Size)
	c.mu.Unlock()
	var probes sync.WaitGroup
	for _, p := range c.peers {
		probes.Go(func() {
			switch held, proof := c.latest(ctx, p); {
			case proof != nil && held.Size > head.Size && c.beyond(ctx, held.Size):
				_ = c.dispute(p, aheadClaim(held.Size), proof)
			case proof != nil && held.Size == head.Size && held.Root != head.Root:
				_ = c.dispute(p, forkClaim(held.Size), proof)
			case earlier != nil:
				_, _ = c.submit(ctx, p, checkpoint.Update{Note: signed}) // It records a dispute; the first round reports the rest.
			}
		})
	}
	probes.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conflict != nil {
		return c.conflict
	}
	return nil
}

func aheadClaim(size uint64) string {
	return fmt.Sprintf("is ahead of this log, at size %d", size)
}

func forkClaim(size uint64) string {
	return fmt.Sprintf("holds another root than this log's at size %d", size)
}

// beyond reports whether the log is known not to have reached size.
func (c *Client) beyond(ctx context.Context, size uint64) bool {
	if c.config.TreeSize != nil {
		if present, err := c.config.TreeSize(ctx); err != nil || size <= present {
			return false
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return size > c.largest
}

// ahead handles a witness that claims a size which the log has not reached.
func (c *Client) ahead(ctx context.Context, p *peer, size uint64) error {
	if held, proof := c.latest(ctx, p); proof != nil && c.beyond(ctx, held.Size) {
		return c.dispute(p, aheadClaim(held.Size), proof)
	}
	return c.dispute(p, aheadClaim(size), nil)
}

// refused handles a witness that says an update does not extend what it holds.
func (c *Client) refused(ctx context.Context, p *peer, update checkpoint.Update) error {
	held, proof := c.latest(ctx, p)
	if update.OldSize == 0 || (proof != nil && held.Size == update.OldSize && update.Note.VerifyConsistency(held, update.Proof) == nil) {
		return errors.New("it refuses a correct consistency proof")
	}
	if held.Size != update.OldSize {
		proof = nil
	}
	return c.dispute(p, forkClaim(update.OldSize), proof)
}

// latest returns what a peer's monitoring route serves, if this log signed it.
func (c *Client) latest(ctx context.Context, p *peer) (held checkpoint.Checkpoint, signed []byte) {
	policy := c.config.Policy
	status, signed, err := c.exchange(ctx, http.MethodGet, p.url+checkpoint.MonitoringPath(policy.Logs[0].Origin), nil)
	if err == nil && status == http.StatusOK {
		if n, err := policy.VerifyLog(signed); err == nil {
			return n.Checkpoint, signed
		}
	}
	return held, nil
}

// dispute records a peer's claim, and raises a Conflict if it is proved or widely shared.
func (c *Client) dispute(p *peer, claim string, proof []byte) error {
	c.mu.Lock()
	p.dispute = claim
	quorumLeft := c.config.Policy.SatisfiedBy(func(w checkpoint.Witness) bool {
		return slices.ContainsFunc(c.peers, func(p *peer) bool {
			return p.dispute == "" && slices.ContainsFunc(p.keys, func(k *key) bool { return k.witness == w })
		})
	})
	var raised *Conflict
	if c.conflict == nil && (proof != nil || !quorumLeft) {
		raised = &Conflict{p.keys[0].witness.Name, claim, proof}
		c.conflict = raised
	}
	c.mu.Unlock()
	if raised != nil && c.config.OnConflict != nil {
		c.config.OnConflict(raised)
	}
	return errors.New("it " + claim)
}
