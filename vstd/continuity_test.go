package vstd_test

import (
	"math"
	"slices"
	"testing"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
)

// A forger holds the device's key, so it can break one rule and leave the chain sound.
type forger struct {
	*vstd.Record
	keys vstd.HMACKeys
}

// resign links and signs the last epoch again, and drops the anchor that no longer fits.
func (f forger) resign() {
	f.Anchors = f.Anchors[:1]
	previous := f.Resets[1].GenesisRoot()
	for i := 4; i < len(f.Events); i++ {
		event := &f.Events[i]
		event.PreviousRoot = previous
		event.RollingRoot = event.ComputeRoot()
		event.Signature, previous = f.keys["key:a"].Sign("key:a", event.RollingRoot), event.RollingRoot
	}
}

func (f forger) moveEpoch(epoch vstd.Epoch) {
	f.Resets[1].Epoch = epoch
	for i := 4; i < len(f.Events); i++ {
		f.Events[i].Epoch = epoch
	}
	f.resign()
}

func TestContinuityRules(t *testing.T) {
	for _, c := range []struct {
		name, want string
		edit       func(forger)
	}{
		{"honest", "PASS", func(forger) {}},
		{"an epoch beyond 64 bits", "PASS", func(f forger) { f.moveEpoch("100000000000000000000") }},
		{"an epoch with no events yet", "PASS", func(f forger) { f.Events = f.Events[:4]; f.resign() }},
		{"the clock goes back across a reset", "PASS", func(f forger) { f.Events[4].Timestamp = "2001-01-01T00:00:00Z"; f.resign() }},
		{"a reset of another device", "FAIL C1", func(f forger) { f.Resets[1].Device = "b"; f.resign() }},
		{"an anchor of another device", "FAIL C1", func(f forger) { f.Anchors[0].Device = "b" }},
		{"an epoch declared twice", "FAIL C2", func(f forger) { f.Resets = append(f.Resets, f.Resets[1]) }},
		{"an epoch not declared", "FAIL C2", func(f forger) { f.Resets = f.Resets[:1] }},
		{"an id reused", "FAIL C3", func(f forger) { f.Events[7].ID = f.Events[0].ID }},
		{"a position reused", "FAIL C3 C8", func(f forger) { f.Events[7].Sequence--; f.resign() }},
		{"epochs swapped", "FAIL C4", func(f forger) { f.Events = slices.Concat(f.Events[4:], f.Events[:4]) }},
		{"the clock goes back", "FAIL C5", func(f forger) { f.Events[7].Timestamp = f.Events[5].Timestamp; f.resign() }},
		{"no offset", "FAIL C5", func(f forger) { f.Events[7].Timestamp = "2030-01-01T00:00:00"; f.resign() }},
		{"no opener", "FAIL C6", func(f forger) { f.Events[4].Type = "ANCHOR"; f.resign() }},
		{"no events", "UNKNOWN C6", func(f forger) { f.Events, f.Anchors, f.Resets = nil, nil, f.Resets[:1] }},
		{"a late first number", "UNKNOWN C7", func(f forger) { f.Events = f.Events[:5]; f.Events[4].Sequence = 1; f.resign() }},
		{"numbers skipped", "UNKNOWN C8", func(f forger) { f.Events[7].Sequence = math.MaxUint64; f.resign() }},
		{"numbers wrap", "FAIL C8", func(f forger) { f.Events[6].Sequence = math.MaxUint64; f.resign() }},
		{"an event deleted", "FAIL C9", func(f forger) { f.Events = slices.Delete(f.Events, 1, 2) }},
		{"an event edited", "FAIL C9", func(f forger) { f.Events[1].PayloadDigest[0]++ }},
		{"a reset edited", "FAIL C9", func(f forger) { f.Resets[0].BootID = "other" }},
		{"another event's signature", "FAIL C10", func(f forger) { f.Events[1].Signature = f.Events[2].Signature }},
		{"a wrong key", "FAIL C10", func(f forger) { f.keys["key:a"].Secret[0]++ }},
		{"a line break in an HMAC", "FAIL C10", func(f forger) { f.Events[1].Signature.Signature += "\n" }},
		{"no signature", "UNKNOWN C10", func(f forger) { f.Events[1].Signature = nil }},
		{"no key", "UNKNOWN C10", func(f forger) { delete(f.keys, "key:a") }},
		{"an unknown algorithm", "UNKNOWN C10", func(f forger) { f.Anchors[0].Signature.Algorithm = "Ed25519" }},
		{"the first epoch deleted", "FAIL C11", func(f forger) { f.Events, f.Resets, f.Anchors = f.Events[4:], f.Resets[1:], f.Anchors[1:] }},
		{"a wrong prior epoch", "FAIL C11", func(f forger) { f.Resets[1].PriorEpoch = new(vstd.EpochOf(7)); f.resign() }},
		{"a reset from an earlier root", "FAIL C11 C14", func(f forger) { f.Resets[1].PriorRoot = f.Events[2].RollingRoot.Optional(); f.resign() }},
		{"the tail cut behind an anchor", "FAIL C12", func(f forger) { f.Events = f.Events[:7] }},
		{"an anchor moved", "FAIL C12", func(f forger) { f.Anchors[1].Sequence-- }},
		{"an anchor twice", "FAIL C12", func(f forger) { f.Anchors = append(f.Anchors, f.Anchors[1]) }},
		{"an unanchored reset", "UNKNOWN C13", func(f forger) { f.Resets[1].AnchorID = ""; f.resign() }},
		{"a reset's anchor dropped", "FAIL C14", func(f forger) { f.Anchors = f.Anchors[1:] }},
		{"an event's envelope as anchor", "FAIL S3", func(f forger) { f.Anchors[0].Signature = *f.Events[3].Signature }},
		{"an anchor's envelope on an event", "FAIL S3", func(f forger) { f.Events[3].Signature = &f.Anchors[0].Signature }},
	} {
		t.Run(c.name, func(t *testing.T) {
			device := twoEpochs("a")
			f := forger{device.Record(), emulator.Keys(device)}
			c.edit(f)
			result := (&vstd.Verifier{Keys: f.keys}).Verify(parsed(*f.Record))
			expect(t, result.Problems, c.want)
			if result.Records[0].Verdict != result.Verdict() {
				t.Errorf("the record's own verdict is %s", result.Records[0].Verdict)
			}
		})
	}
}

func TestWhatIsKnownFromOutside(t *testing.T) {
	device := twoEpochs("a")
	whole := *device.Record()
	cut, lastEpochGone, backdated := whole, whole, slices.Clone(whole.Anchors)
	cut.Events, cut.Anchors = whole.Events[:6], whole.Anchors[:1]
	lastEpochGone.Events, lastEpochGone.Anchors, lastEpochGone.Resets = whole.Events[:4], whole.Anchors[:1], whole.Resets[:1]
	backdated[0].AnchoredAt = "2001-01-01T00:00:00Z"
	branch := emulator.New("test", "a", start)
	branch.Run("another")
	forkedAnchor := branch.Anchor()
	other := twoEpochs("b")

	for name, c := range map[string]struct {
		evidence *vstd.Evidence
		verifier vstd.Verifier
		want     string
	}{
		"whole":                     {parsed(whole), vstd.Verifier{Anchors: whole.Anchors, Prior: parsed(cut)}, "PASS"},
		"cut, alone":                {parsed(cut), vstd.Verifier{}, "PASS"},
		"cut":                       {parsed(cut), vstd.Verifier{Anchors: whole.Anchors}, "FAIL S1"},
		"cut, as a prefix":          {parsed(cut), vstd.Verifier{Anchors: whole.Anchors, Prefix: true}, "UNKNOWN S1"},
		"last epoch gone":           {parsed(lastEpochGone), vstd.Verifier{Anchors: whole.Anchors}, "FAIL S1"},
		"fork, as a prefix":         {parsed(*branch.Record()), vstd.Verifier{Anchors: whole.Anchors, Prefix: true}, "FAIL S1"},
		"anchor backdated":          {parsed(whole), vstd.Verifier{Anchors: backdated}, "FAIL S1"},
		"another device's anchors":  {parsed(cut), vstd.Verifier{Anchors: other.Record().Anchors}, "PASS"},
		"anchor file":               {parsed(slices.Repeat(whole.Anchors, 2)...), vstd.Verifier{}, "PASS"},
		"forked anchor file":        {parsed(whole.Anchors[0], forkedAnchor), vstd.Verifier{}, "FAIL S1"},
		"anchor file shrinks":       {parsed(whole.Anchors[0]), vstd.Verifier{Prior: parsed(whole.Anchors...)}, "FAIL S2"},
		"rolled back":               {parsed(cut), vstd.Verifier{Prior: parsed(whole), Prefix: true}, "FAIL S2"},
		"replaced":                  {parsed(whole), vstd.Verifier{Prior: parsed(*branch.Record())}, "FAIL S2"},
		"prior of another device":   {parsed(whole), vstd.Verifier{Prior: parsed(*other.Record())}, "UNKNOWN S2"},
		"prior of another kind":     {parsed(whole), vstd.Verifier{Prior: parsed(whole.Anchors...)}, "UNKNOWN S2"},
		"a record answers no nonce": {parsed(whole), vstd.Verifier{Nonces: []vstd.Nonce{"nonce of a"}}, "UNKNOWN nonce"},
	} {
		t.Run(name, func(t *testing.T) {
			c.verifier.Keys = emulator.Keys(device, other)
			expect(t, c.verifier.Verify(c.evidence).Problems, c.want)
		})
	}
}

func TestProblemsAreCountedNotListed(t *testing.T) {
	result := new(vstd.Verifier).Verify(parsed(*twoEpochs("a").Record()))
	if n := len(result.Problems); n != 3 || result.Problems[2].More != 8+2-3 {
		t.Errorf("got %v", result.Problems)
	}
}

func TestEveryShareOfALongRecordIsChecked(t *testing.T) {
	device := emulator.New("test", "a", start)
	for range 1366 {
		device.Run("job")
	}
	record := device.Record()
	n := len(record.Events)
	edited := []int{0, n/2 - 1, n / 2, n - 1}
	for _, i := range edited {
		record.Events[i].PayloadDigest[0]++
	}
	result := (&vstd.Verifier{Keys: emulator.Keys(device)}).Verify(parsed(*record))
	if expect(t, result.Problems, "FAIL C9"); result.Records[0].VerifiedEvents != n-len(edited) {
		t.Errorf("%d of %d events verified", result.Records[0].VerifiedEvents, n)
	}
}

func BenchmarkRecord(b *testing.B) {
	device := emulator.New("test", "a", start)
	for range 33_333 {
		device.Run("job")
	}
	for name, file := range map[string][]byte{"record": emulator.File(*device.Record()), "receipt": emulator.File(*emulator.Receipt("r", device))} {
		b.Run(name, func(b *testing.B) {
			verifier := vstd.Verifier{Keys: emulator.Keys(device)}
			b.SetBytes(int64(len(file)))
			b.ReportAllocs()
			for b.Loop() {
				if result := verifier.Verify(must.Get(vstd.Parse(file))); len(result.Problems) > 0 {
					b.Fatal(result.Problems)
				}
			}
			b.ReportMetric(100_000*float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
