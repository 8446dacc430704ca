package verify_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"slices"
	"testing"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
)

func TestInclusion(t *testing.T) {
	type receipts = []client.Receipt
	l := liar.New(t, afterLease).Anchor(wholeLease[0], wholeLease[1], otherBranch[3])
	misstated := leafOf(wholeLease[1])
	misstated.Position.Sequence++
	l.Add(misstated)
	first := l.Proof(0)
	second := func(edit func(*client.Receipt)) receipts {
		receipt := l.Proof(1)
		receipt.Leaf = bytes.Clone(receipt.Leaf)
		edit(&receipt)
		return receipts{first, receipt}
	}
	resigned := func(edit func(*checkpoint.Note)) receipts {
		return second(func(r *client.Receipt) {
			note := must.Get(checkpoint.ParseUnverified(r.Checkpoint))
			edit(&note)
			r.Checkpoint = note.Marshal()
		})
	}
	for name, c := range map[string]struct {
		receipts receipts
		want     verdict.Verdict
		text     string
	}{
		"both":                     {receipts{l.Proof(2), l.Proof(1), first}, verdict.Pass, "2 of 2"},
		"one twice":                {receipts{first, first}, verdict.Unknown, "no receipt is for record 1"},
		"a proof of another entry": {receipts{first, l.Proof(2)}, verdict.Unknown, "no receipt is for record 1"},
		"a misstated leaf":         {receipts{first, l.Proof(3)}, verdict.Fail, "misstates"},
		"another index":            {second(func(r *client.Receipt) { r.Index = 2 }), verdict.Fail, "does not place the leaf"},
		"another time":             {second(func(r *client.Receipt) { r.Leaf[9]++ }), verdict.Fail, "does not place the leaf"},
		"another digest":           {second(func(r *client.Receipt) { r.Leaf[80]++ }), verdict.Fail, "one is false"},
		"unsigned root":            {resigned(func(n *checkpoint.Note) { n.Signatures = n.Signatures[1:] }), verdict.Fail, "no signature"},
		"wrongly signed root":      {resigned(func(n *checkpoint.Note) { n.Signatures[0].Bytes[0]++ }), verdict.Fail, "is false"},
		"another origin":           {resigned(func(n *checkpoint.Note) { n.Text = append([]byte("x"), n.Text...) }), verdict.Fail, "another log"},
		"no quorum":                {resigned(func(n *checkpoint.Note) { n.Signatures = n.Signatures[:1] }), verdict.Unknown, "quorum"},
	} {
		t.Run(name, func(t *testing.T) {
			var file bytes.Buffer
			_ = client.WriteReceipts(&file, c.receipts)
			reported(t, c.want, c.text)(verify.Inclusion(jsonLines(wholeLease[:2]), &file, verify.InclusionOptions{Policy: l.Policy, Now: afterLease}))
		})
	}
	proof := checkpoint.Proof{Extra: first.Leaf, Hashes: first.Proof, Note: first.Checkpoint}.Marshal()
	check := func(evidence []byte, policy *checkpoint.Policy) (*verdict.Report, error) {
		return verify.Inclusion(bytes.NewReader(evidence), bytes.NewReader(proof), verify.InclusionOptions{Policy: policy, Now: afterLease})
	}
	reported(t, verdict.Pass, "1 of 1")(check(wholeLease[0], l.Policy))
	reported(t, verdict.Unknown, "--log-policy")(check(wholeLease[0], nil))
	reported(t, verdict.Fail, "signature does not verify")(check(bytes.Replace(wholeLease[0], []byte("adapter"), []byte("none"), 1), l.Policy))
	reported(t, verdict.Fail, "nothing that can be anchored")(check([]byte("[]"), l.Policy))
	for _, at := range []int{0, 1023, 1024, 2048, 2099} { // Signatures are checked a batch at a time, behind the reading.
		many := slices.Repeat(wholeLease[:1], 2100)
		many[at] = bytes.Replace(many[at], []byte("adapter"), []byte("none"), 1)
		reported(t, verdict.Fail, "signature does not verify")(check(bytes.Join(many, nil), l.Policy))
	}
}

func TestConsistency(t *testing.T) {
	one, other := liar.New(t, afterLease), liar.New(t, afterLease)
	for i := range uint64(300) {
		one.Add(memlog.Record(0, 0, i))
		other.Add(memlog.Record(0, 0, min(i, 2))) // They share the first three.
	}
	online, keyOnly := logOf(one), &verify.Log{Policy: one.Policy}
	for _, size := range []uint64{0, 1, 3, 4, 7, 255, 256, 257, 300} {
		proof := must.Get(online.Client.Consistency(t.Context(), size, 300))
		for _, old := range []*liar.Log{one, other} {
			want := verdict.Pass
			if old == other && size > 3 {
				want = verdict.Fail
			}
			report, fork := online.Consistency(t.Context(), old.Signed(size), one.Signed(300), nil, afterLease)
			byProof, _ := keyOnly.Consistency(t.Context(), old.Signed(size), one.Signed(300), proof, afterLease)
			if report.Verdict() != want || byProof.Verdict() != want || (fork != nil) != (want == verdict.Fail) {
				t.Fatalf("from size %d, want %s:\n%v\n%v", size, want, report, byProof)
			}
			if fork != nil {
				report, _ = keyOnly.Fork(t.Context(), must.Get(checkpoint.ParseFork(fork.Marshal())), afterLease)
				reported(t, verdict.Fail, "the log forked")(report, nil)
			}
		}
	}
	report, _ := keyOnly.Consistency(t.Context(), one.Signed(3), one.Signed(7), nil, afterLease)
	reported(t, verdict.Unknown, "--proof")(report, nil)
	report, _ = online.Consistency(t.Context(), one.Signed(7), one.Signed(3), nil, afterLease)
	reported(t, verdict.Fail, "wrong order")(report, nil)
	// Made-up evidence convicts nobody.
	report, _ = keyOnly.Fork(t.Context(), checkpoint.Fork{Old: one.Signed(3), New: one.Signed(7)}, afterLease)
	reported(t, verdict.Unknown, "")(report, nil)
	report, _ = keyOnly.Fork(t.Context(), checkpoint.Fork{Old: one.Signed(3), New: slices.Concat([]byte("x"), other.Signed(3))}, afterLease)
	reported(t, verdict.Unknown, "shows nothing")(report, nil)
}

func ExampleInclusion() {
	policy, err := verify.LoadPolicy("testdata/log/policy")
	if err != nil {
		log.Fatal(err)
	}
	lease, err := os.Open("../samples/lease.json")
	if err != nil {
		log.Fatal(err)
	}
	defer lease.Close()
	receipts, err := os.Open("testdata/log/receipts.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	defer receipts.Close()
	report, err := verify.Inclusion(lease, receipts, verify.InclusionOptions{Policy: policy})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict(), report.Reason())
	// Output: PASS the evidence is in the log
}
