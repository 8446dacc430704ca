package testlog

import (
	"bytes"
	"sync"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/maintain"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/s3"
)

// An Auditor remembers all that a log promised during a scenario, and then holds
// the log to it. It is safe for concurrent use.
type Auditor struct {
	// Storage is where the log is kept, if not in its directory.
	Storage s3.Config

	mu          sync.Mutex
	leaves      map[uint64][]byte
	checkpoints map[string]bool
	broken      []uint64
}

// Remember takes note of receipts.
func (a *Auditor) Remember(receipts ...client.Receipt) {
	for _, receipt := range receipts {
		a.RememberCheckpoint(receipt.Checkpoint)
		a.mu.Lock()
		if earlier, ok := a.leaves[receipt.Index]; ok && !bytes.Equal(earlier, receipt.Leaf) {
			a.broken = append(a.broken, receipt.Index)
		}
		a.leaves[receipt.Index] = receipt.Leaf
		a.mu.Unlock()
	}
}

// RememberCheckpoint takes note of a signed checkpoint.
func (a *Auditor) RememberCheckpoint(signed []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.leaves == nil {
		a.leaves, a.checkpoints = map[uint64][]byte{}, map[string]bool{}
	}
	a.checkpoints[string(signed)] = true
}

// Promises counts the entries that were acknowledged.
func (a *Auditor) Promises() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.leaves)
}

// Audit demands of the running log in dir that every checkpoint seen lies on its
// one history, that every acknowledged entry keeps its index and bytes, that no
// object is there twice, that its time never goes back, and that fsck finds nothing.
func (a *Auditor) Audit(t testing.TB, c *client.Client, dir string) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.broken) > 0 {
		t.Fatalf("these indices were each given to two entries: %v", a.broken)
	}
	signed, err := c.Checkpoint(t.Context())
	head, verifyErr := c.Policy.Verify(signed)
	if err != nil || verifyErr != nil {
		t.Fatalf("the log's checkpoint: %v, %v", err, verifyErr)
	}
	tree := c.Tree(t.Context(), head.Checkpoint)
	for signed := range a.checkpoints {
		old, _ := checkpoint.ParseUnverified([]byte(signed))
		if old.Size > head.Size {
			t.Fatalf("the log went back from %d entries to %d", old.Size, head.Size)
		}
		if root, err := tlog.TreeHash(int64(old.Size), tree); err != nil || root != old.Root {
			t.Fatalf("the checkpoint of size %d is not on the log's history: %v", old.Size, err)
		}
	}
	a.auditEntries(t, tree)
	config := server.Defaults()
	config.Data, config.S3 = dir, a.Storage
	if _, err := maintain.Fsck(t.Context(), &config, func(uint64) func(int) { return func(int) {} }); err != nil {
		t.Fatalf("fsck: %v", err)
	}
}

func (a *Auditor) auditEntries(t testing.TB, tree *client.Tree) {
	t.Helper()
	var previous entry.Leaf
	objects := map[entry.Hash]bool{}
	for bundle, err := range tree.Bundles(0) {
		if err != nil {
			t.Fatal(err)
		}
		for i, data := range bundle.Leaves {
			index := bundle.Start + uint64(i)
			leaf, err := entry.Parse(data)
			switch promised, ok := a.leaves[index]; {
			case err != nil || ok && !bytes.Equal(promised, data):
				t.Fatalf("entry %d is not the one that was acknowledged: %v", index, err)
			case leaf.Kind != entry.Seal && objects[leaf.Object]:
				t.Fatalf("entry %d repeats an earlier one", index)
			case leaf.LoggedAt.Before(previous.LoggedAt):
				t.Fatalf("the log's time goes back at entry %d", index)
			}
			previous, objects[leaf.Object] = leaf, true
		}
	}
}
