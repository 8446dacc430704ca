package sqlite

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSeenFindsEveryEntryAsItGrows(t *testing.T) {
	const entries = 200_000
	s, random := newSeen(0), rand.New(rand.NewPCG(3, 4))
	prints := make([]fingerprint, entries)
	for i := range prints {
		if prints[i] = fingerprint(random.Uint64()); i%1000 == 999 {
			prints[i] = prints[i-500]
		}
		s.add(prints[i], uint64(i))
	}
	strangers := 0
	for i, f := range prints {
		if !slices.Contains(s.candidates(f), uint64(i)) {
			t.Fatalf("entry %d is lost", i)
		}
		strangers += len(s.candidates(fingerprint(random.Uint64())))
	}
	if strangers > 10 {
		t.Errorf("%d unknown digests cost a read", strangers)
	}
}
