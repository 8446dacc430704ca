package wcm_test

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/wcm"
)

var attempt = samples.NewAttempt("test", samples.Start)

// authentic parses and verifies any signed object.
func authentic(data []byte) (*wcm.Signed, error) {
	value, err := canon.Parse(data)
	if err != nil {
		return nil, err
	}
	if record, err := wcm.ParseRecord(value); err == nil {
		return &record.Signed, record.Verify()
	}
	if sweep, err := wcm.ParseSweep(value); err == nil {
		return &sweep.Signed, sweep.Verify()
	}
	renewal, err := wcm.ParseRenewal(value)
	if err != nil {
		return nil, err
	}
	return &renewal.Signed, renewal.Verify()
}

func signedObjects() [][]byte {
	decision, _ := attempt.Renewal(1, "")
	return append(attempt.Lease(0, wcm.LapseDetected)[:2], attempt.Sweep(attempt.Nonce, true), decision)
}

func TestNoEditMakesAnotherAuthenticObject(t *testing.T) {
	for _, object := range signedObjects() {
		original := must.Get(authentic(object))
		for i := range object {
			edited := bytes.Clone(object)
			edited[i] ^= 1 << (i % 7)
			if signed, err := authentic(edited); err == nil && signed.Hash != original.Hash {
				t.Errorf("accepted %s", edited)
			}
		}
	}
}

func TestTextThatImitatesTheSignatureMember(t *testing.T) {
	imitation := `,"signature_b64url":"` + strings.Repeat("A", 86) + `"`
	writer := wcm.LeaseWriter{Key: attempt.RecordKey, WeightsHash: imitation, LeaseID: imitation}
	if _, err := authentic(must.Get(writer.Next(wcm.LeaseStarted, samples.Start, `{"a":1`+imitation+`}`))); err != nil {
		t.Error(err)
	}
	if new(wcm.Record).Verify() == nil {
		t.Error("a record that was never parsed verifies")
	}
}

func TestStatedCadence(t *testing.T) {
	for detail, want := range map[string]time.Duration{
		`{"cadence_seconds":60}`: time.Minute, `{"cadence_seconds":6e1}`: time.Minute, `{"cadence_seconds":0.5}`: time.Second,
		`{"cadence_seconds":1e300}`: wcm.MaxCadence, `{"cadence_seconds":-1}`: 0, `{"cadence_seconds":"60"}`: 0, `{}`: 0,
		`{"cadence":" 2 h "}`: 2 * time.Hour, `{"cadence":"1d","cadence_seconds":null}`: 24 * time.Hour, `{"cadence":"m"}`: 0, `{"cadence":5}`: 0,
	} {
		saved := must.Get(attempt.Writer().Next(wcm.LeaseStarted, samples.Start, detail))
		if got := must.Get(wcm.ParseRecord(must.Get(canon.Parse(saved)))).Cadence; got != want {
			t.Errorf("%s: got %s, want %s", detail, got, want)
		}
	}
}

func TestParseTime(t *testing.T) {
	for _, text := range []string{"2026-11-02T09:00:00Z", "2026-11-02 09:00:00.000000000Z", "2026-11-02T09:00:00+00:00Z", "2026-11-02T03:30:00-05:30"} {
		if at, err := wcm.ParseTime(text); err != nil || !at.Equal(samples.Start) {
			t.Errorf("%s: got %s, %v", text, at, err)
		}
	}
	for _, text := range []string{
		"", "Z", "2026-11-02T09:00:00", "2026-11-02T9:00:00Z", "2026-02-30T09:00:00Z", "2026-11-02T09:00:00,5Z", "2026-11-02T09:00:00.Z",
		"2026-11-02T09:00:00.0000000000Z", "2026-11-02T09:00:00+24:00", "2026-11-02T09:00:00+00:60", "2026-11-02T09:00:00+01:00Z", "0000-01-01T00:00:00Z",
	} {
		if at, err := wcm.ParseTime(text); err == nil {
			t.Errorf("%q was read as %s", text, at)
		}
	}
}

func TestOrderAgreesWithTheGrammar(t *testing.T) {
	prefixes := regexp.MustCompile(`^12*([34](5(67?)?)?)?$`)
	var extend func(events string, last wcm.Event)
	extend = func(events string, last wcm.Event) {
		for next := range wcm.ProcessTerminated + 2 {
			longer := fmt.Sprint(events, uint8(next))
			if next.MayFollow(last) != prefixes.MatchString(longer) {
				t.Errorf("MayFollow is wrong at the end of %s", longer)
			} else if next.MayFollow(last) && len(longer) < 9 {
				extend(longer, next)
			}
		}
	}
	extend("", 0)
}

func TestDeadlines(t *testing.T) {
	start, limit := samples.Start, samples.Start.Add(65*time.Second)
	if wcm.Overdue(start, time.Minute, limit) || !wcm.Overdue(start, time.Minute, limit.Add(1)) || wcm.Overdue(start, 0, limit) {
		t.Error("the grace does not end 5 s after the deadline")
	}
	if wcm.StopDelay(start, time.Minute, limit) != 5*time.Second || wcm.StopDelay(start, time.Hour, limit) != 0 || wcm.StopDelay(start, 0, limit) != 0 {
		t.Error("the stop delay is not the time past the deadline")
	}
}

func TestRanges(t *testing.T) {
	var top wcm.Range
	if err := top.UnmarshalText([]byte("0xFFFFFFFFFFFFF000:04096")); err != nil || top != (wcm.Range{Start: math.MaxUint64 - 4095, Length: 4096}) {
		t.Fatal(top, err)
	}
	for inner, want := range map[wcm.Range]bool{
		top: true, {Start: math.MaxUint64, Length: 1}: true, {Start: math.MaxUint64, Length: 2}: false,
		{Start: 0, Length: 1}: false, {Start: top.Start + 1, Length: math.MaxUint64}: false,
	} {
		if top.Contains(inner) != want {
			t.Errorf("Contains(%s) is not %v", inner, want)
		}
	}
}

// The value is what the Python in docs/check.md gives for the sample keys.
func TestKeyBindingIsAsDocumented(t *testing.T) {
	const want = "a3a73183bde30f574738a0393ca8483f91560c2df77002f1f50610e2397bc5c7"
	if got := fmt.Sprintf("%x", wcm.KeyBinding(edsig.Public(attempt.RecordKey), edsig.Public(attempt.SweepKey))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, object := range signedObjects() {
		f.Add(object)
	}
	f.Add([]byte(`{"weights_hash":"","release_policy":{"platform_integrity":{}},"signatures":[{}],"custody_chain":{"records":[1]}}`))
	f.Add([]byte(`{"cpu":{"nonce_echo":""},"memory_fingerprint":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if value, err := canon.Parse(data); err == nil {
			_, _, _ = wcm.Unwrap(value)
			_, _ = wcm.ParseEvidence(value)
			_, _ = wcm.ParseManifest(value)
		}
		if signed, _ := authentic(data); signed != nil {
			if again, _ := authentic(signed.Canonical); again == nil || again.Hash != signed.Hash {
				t.Errorf("the canonical bytes are another object: %s", signed.Canonical)
			}
		}
	})
}

func FuzzParseTime(f *testing.F) {
	grammar := regexp.MustCompile(`^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d|\+00:00Z)$`)
	f.Add("2026-11-02 09:00:00.25+00:00Z")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := wcm.ParseTime(text); err == nil && !grammar.MatchString(text) {
			t.Errorf("accepted %q", text)
		}
	})
}

func BenchmarkParseRecord(b *testing.B) {
	value := must.Get(canon.Parse(attempt.Lease(1, wcm.LapseDetected)[1]))
	b.ReportAllocs()
	for b.Loop() {
		must.Get(wcm.ParseRecord(value)).Claim()
	}
}

func ExampleLeaseWriter() {
	_, key, _ := ed25519.GenerateKey(nil)
	writer := wcm.LeaseWriter{Key: key, WeightsHash: "sha256:…", ManifestHash: "sha256:…", LeaseID: wcm.LeaseID("the broker's nonce")}
	record, err := writer.Next(wcm.LeaseStarted, time.Now(), `{"cadence_seconds":60}`)
	fmt.Printf("%.90s %v\n", record, err)
	// Output: {"kind":"wcm-runtime-record/v1","algorithm":"Ed25519","sequence":0,"event":"lease_started" <nil>
}
