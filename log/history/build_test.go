package history

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/entry"
)

// TestIDsWithLongCommonPrefixes makes the deep branches that no real key reaches.
func TestIDsWithLongCommonPrefixes(t *testing.T) {
	r, m := rand.New(rand.NewPCG(1, 2)), NewMap(0)
	ids := []entry.Hash{{}}
	for _, bit := range r.Perm(idBits) {
		id := ids[r.IntN(len(ids))]
		id[bit/8] ^= 0x80 >> (bit % 8)
		ids = append(ids, id)
	}
	for _, id := range ids {
		m.extend(&recentKey{id: id}, new(tlog.Hash))
		m.size++
	}
	var saved bytes.Buffer
	if err := m.Save(&saved); err != nil {
		t.Fatal(err)
	}
	view := must.Get(must.Get(LoadMap(&saved)).View(m.size))
	for _, id := range ids {
		var proof MapProof
		view.prove(view.m.top, &id, &proof)
		if err := proof.verify(id, must.Get(m.RootAt(m.size))); err != nil || proof.ID != id {
			t.Fatalf("%s leads to %s: %v", id, proof.ID, err)
		}
	}
}
