package checkpoint_test

import (
	"bytes"
	"errors"
	"math/bits"
	"slices"
	"strings"
	"testing"

	fproof "github.com/transparency-dev/formats/proof"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness/witnesstest"
)

func sampleProof() checkpoint.Proof {
	log := witnesstest.NewLog(origin)
	return checkpoint.Proof{Extra: []byte("x"), Index: 5, Hashes: must.Get(tlog.ProveRecord(7, 5, log)), Note: log.Signed(7)}
}

func TestOneSpelling(t *testing.T) {
	p := sampleProof()
	text, root := string(p.Marshal()), witnesstest.NewLog(origin).Checkpoint(7).Root.String()
	var foreign fproof.TLogProof
	if err := foreign.Unmarshal([]byte(text)); err != nil || string(foreign.Marshal()) != text {
		t.Errorf("another implementation reads it differently: %v", err)
	}
	line := text[strings.Index(text, "—"):]
	for _, change := range [][2]string{
		{"\n7\n", "\n07\n"}, {"\n7\n", "\n+7\n"}, {"\n7\n", "\n7 \n"}, {"\n7\n", "\n4611686018427387904\n"},
		{root, root[:43]}, {root, "AAAA"}, {root, root[:42] + "B="}, {root, root + "\n\nmore"},
		{"\n" + origin, "\n"}, {origin, "a\tb"}, {origin, "a\xffb"}, {"\n", "\r\n"},
		{"— ", "- "}, {line, ""}, {line, line + "\n"}, {line, strings.TrimSpace(line)}, {line, strings.Repeat(line, 101)},
		{"@v1", "@v2"}, {"index 5", "index 05"}, {"index 5\n", ""}, {"eA==", "eA"}, {string(p.Note), ""},
		{"index 5\n", "index 5\n" + strings.Repeat(root+"\n", 61)},
	} {
		if _, err := checkpoint.ParseProof([]byte(strings.Replace(text, change[0], change[1], 1))); !errors.Is(err, checkpoint.ErrMalformed) {
			t.Errorf("%.50q for %.50q: %v", change[1], change[0], err)
		}
	}
}

// damaged returns each proof with one hash changed, dropped or added.
func damaged(proof []tlog.Hash) [][]tlog.Hash {
	all := [][]tlog.Hash{append(slices.Clone(proof), tlog.Hash{})}
	for i := range proof {
		changed := slices.Clone(proof)
		changed[i][0] ^= 1
		all = append(all, changed, slices.Delete(slices.Clone(proof), i, i+1))
	}
	return all
}

func TestProofs(t *testing.T) {
	log := witnesstest.NewLog(origin)
	for size := range uint64(20) {
		c := log.Checkpoint(size)
		for old := range size + 1 {
			for i, proof := range append([][]tlog.Hash{log.Consistency(old, size)}, damaged(log.Consistency(old, size))...) {
				if err := c.VerifyConsistency(log.Checkpoint(old), proof); (err == nil) != (i == 0) {
					t.Fatalf("consistency of %d with %d, proof %d: %v", old, size, i, err)
				}
			}
		}
		for index := range size {
			good := must.Get(tlog.ProveRecord(int64(size), int64(index), log))
			for i, proof := range append([][]tlog.Hash{good}, damaged(good)...) {
				if err := c.VerifyInclusion(index, tlog.RecordHash(log.Entry(index)), proof); (err == nil) != (i == 0) {
					t.Fatalf("inclusion of %d in %d, proof %d: %v", index, size, i, err)
				}
			}
		}
	}
	one, falseEmpty := log.Checkpoint(1), checkpoint.Checkpoint{Origin: origin}
	for i, pair := range [][2]checkpoint.Checkpoint{
		{log.Checkpoint(0), falseEmpty}, {falseEmpty, one}, {log.Checkpoint(2), one}, {one, log.ForkAt(0).Checkpoint(1)},
		{one, witnesstest.NewLog("other").Checkpoint(1)}, {one, {Origin: origin, Size: 1<<63 - 1}},
	} {
		if err := pair[1].VerifyConsistency(pair[0], nil); !errors.Is(err, checkpoint.ErrProof) {
			t.Errorf("pair %d: %v", i, err)
		}
	}
}

func TestForkEvidence(t *testing.T) {
	log := witnesstest.NewLog(origin)
	proves := func(f checkpoint.Fork) bool {
		_, _, err := must.Get(checkpoint.ParseFork(f.Marshal())).Verify(log.Trusted())
		return err == nil
	}
	for old := uint64(1); old < 18; old++ {
		other, held := log.ForkAt(old-1), log.Signed(old)
		for size := old; size < 22; size++ {
			fork := checkpoint.NewFork(held, other.Signed(size), old, size, other.Consistency(old, size))
			if want := old == size || bits.OnesCount64(old) > 1; proves(fork) != want {
				t.Fatalf("from %d to %d: proved is not %v", old, size, want)
			}
			if fork.Prefix = other.Checkpoint(old).Root; !proves(fork) {
				t.Fatalf("from %d to %d: not proved with the prefix", old, size)
			}
			honest := log.Signed(size)
			for _, proof := range append(damaged(log.Consistency(old, size)), log.Consistency(old, size), fork.Proof) {
				framed := checkpoint.NewFork(held, honest, old, size, proof)
				if framed.Separates(log.Checkpoint(old), log.Checkpoint(size)) {
					t.Fatalf("from %d to %d: an honest log was framed", old, size)
				}
			}
		}
	}
	forged := witnesstest.NewLog("other").Sign(string(log.ForkAt(0).Checkpoint(3).Marshal()))
	if proves(checkpoint.Fork{Old: log.Signed(3), New: forged}) || proves(checkpoint.Fork{Old: forged, New: log.Signed(3)}) {
		t.Error("proved with a checkpoint that the log did not sign")
	}
}

func FuzzParsers(f *testing.F) {
	log := witnesstest.NewLog(origin)
	f.Add(cosigned("a@1"))
	f.Add(sampleProof().Marshal())
	f.Add(log.Update(3, 7))
	f.Add(checkpoint.NewFork(log.Signed(3), log.Signed(7), 3, 7, log.Consistency(3, 7)).Marshal())
	p := policy("quorum a")
	f.Fuzz(func(t *testing.T, text []byte) {
		same := func(value interface{ Marshal() []byte }, err error) {
			if err == nil && !bytes.Equal(value.Marshal(), text) {
				t.Errorf("%T has a second spelling", value)
			}
		}
		same(checkpoint.ParseUnverified(text))
		same(checkpoint.ParseProof(text))
		same(checkpoint.ParseUpdate(text))
		same(checkpoint.ParseFork(text))
		if v, err := p.Verify(text); err == nil && v.Checkpoint != log.Checkpoint(7) {
			t.Errorf("verified %v", v.Checkpoint)
		}
	})
}
