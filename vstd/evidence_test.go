package vstd_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
)

func richReceipt() editor {
	e := newEditor()
	e.fleet()
	e.provider()
	e.Gaps = []vstd.Gap{{ID: "é\n😀", FirstSequence: new(vstd.Integer("-18446744073709551617"))}}
	e.CanonicalDigest = e.Digest().String()
	return e
}

func TestMalformedInputNamesItsPlace(t *testing.T) {
	file := string(emulator.File(*richReceipt().Receipt))
	for _, c := range []struct{ old, edited, want string }{
		{`"boot_id"`, `"boot":1,"boot_id"`, `continuity_records[0].reset_epochs[0]: unknown member "boot"`},
		{`"boot_id"`, `"epoch":0,"boot_id"`, `reset_epochs[0]: duplicate member "epoch"`},
		{`"reason":"first boot"`, `"reason":null`, `reason: it is null, not a string`},
		{`,"reason":"first boot"`, ``, `the member "reason" is missing`},
		{`"epoch":0`, `"epoch":0.0`, `epoch: 0.0 is not an integer`},
		{`"epoch":0`, `"epoch":-1`, `epoch: -1 is not an integer from 0`},
		{`"prior_epoch":null`, `"prior_epoch":"0"`, `prior_epoch: it is a string, not a number`},
		{`"sequence":0`, `"sequence":18446744073709551616`, `not an integer from 0 to 2^64-1`},
		{`"signed_digest":"`, `"signed_digest":"0`, `not 64 lower-case hex digits`},
		{`"container_image_digest":""`, `"container_image_digest":"sha256:"`, `not 64 lower-case hex digits`},
		{`"serial_commitment":""`, `"serial_commitment":"` + strings.Repeat("A", 64) + `"`, `not 64 lower-case hex digits`},
		{`"EXEC_END"`, `"exec_end"`, `"exec_end" is not one of`},
		{`_ppm":1000000`, `_ppm":0`, `0 is not from 1 to 1000000`},
		{`_device_ids":["physical:a"]`, `_device_ids":[]`, `is empty`},
		{`"capabilities":[`, `"capabilities":["FIRMWARE_ATTESTED",`, `listed twice`},
		{`"value":"`, `"value":"-`, `not a finite decimal`},
		{`"value":"`, `"value":"NaN`, `not a finite decimal`},
		{`"FIRMWARE_COUNTER"`, `"MODEL_ESTIMATE"`, `MODEL_ESTIMATE cannot be EXACT`},
		{`{"chips":4}`, `{"chips":4.5}`, `provider_evidence[0].claims: the number 4.5`},
		{`{"chips":4}`, `{"chips":4,"chips":4}`, `duplicate member "chips"`},
		{`"VSTD-3.0"`, `"VSTD-4","a_new_list":[]`, `schema_version: "VSTD-4" is not one of`},
		{`{"accounting_observations"`, `{"schema":1,"accounting_observations"`, `unknown member "schema"`},
		{"}\n", "}{}", `more follows`},
		{"}\n", "", `not valid JSON`},
		{file, ` `, `empty`},
		{file, `"text"`, `a string, not an object`},
		{file, `[[{"anchor_id":""}]]`, `not a VSTD-3`},
		{file, `{"lease_id":{"events":[]}}`, `not a VSTD-3`},
	} {
		if _, err := vstd.Parse([]byte(strings.Replace(file, c.old, c.edited, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.edited, err, c.want)
		}
	}
}

func TestLayoutAndDefaultsLeaveTheDigest(t *testing.T) {
	e := richReceipt()
	e.Sources[1].State = "NOT_VERIFIED"
	file := emulator.File(*e.Receipt)
	var indented bytes.Buffer
	must.Get(0, json.Indent(&indented, file, "", "\t"))
	omitted := strings.NewReplacer(`"attributes":{},`, ``, `,"status":"ENROLLED"`, ``, `,"verification_state":"NOT_VERIFIED"`, ``,
		`"last_sequence":null,`, ``, `"epoch":0`, `"epoch":-0`, `\u00e9`, `é`).Replace(string(file))
	for _, variant := range []string{"\ufeff" + strings.ReplaceAll(indented.String(), "\n", "\r\n"), omitted} {
		if got := must.Get(vstd.Parse([]byte(variant))).Receipt; got.Digest() != e.Digest() {
			t.Errorf("another digest for %.80q", variant)
		}
	}
}

// edits yields v with one scalar changed or one array item removed, and the path to it.
func edits(v canon.Value, path string, yield func(path string, edited canon.Value)) {
	if v.Kind == canon.String && v.Text != "" || v.Kind == canon.Number {
		edited := v
		edited.Text = map[bool]string{true: "2", false: "1"}[v.Text[0] == '1'] + v.Text[1:]
		yield(path, edited)
	}
	for i, item := range v.Items {
		edited := v
		if v.Kind == canon.Array {
			edited.Items = slices.Delete(slices.Clone(v.Items), i, i+1)
			yield(path, edited)
		}
		edits(item, path+"/"+item.Name, func(path string, inner canon.Value) {
			edited.Items = slices.Clone(v.Items)
			edited.Items[i] = inner
			yield(path, edited)
		})
	}
}

// The members that may change are exactly those that the format leaves unsigned.
func TestEveryEditOfARecordIsSeen(t *testing.T) {
	device := twoEpochs("a")
	verifier := vstd.Verifier{Keys: emulator.Keys(device)}
	var unseen []string
	edits(must.Get(canon.Parse(emulator.File(*device.Record()))), "", func(path string, edited canon.Value) {
		evidence, err := vstd.Parse(must.Get(canon.TRACE.Append(nil, edited)))
		if err == nil && verifier.Verify(evidence).Verdict() == verdict.Pass {
			unseen = append(unseen, path)
		}
	})
	slices.Sort(unseen)
	want := []string{"/anchors", "/anchors//anchor_id", "/anchors//anchored_at", "/events//event_id", "/reset_epochs//reason"}
	if unseen = slices.Compact(unseen); !slices.Equal(unseen, want) {
		t.Errorf("edits to %q pass, want %q", unseen, want)
	}
}

func TestRecognizeAgreesWithParse(t *testing.T) {
	device := twoEpochs("a")
	for want, file := range map[vstd.Kind][]byte{
		vstd.ReceiptFile: emulator.File(*emulator.Receipt("r", device)),
		vstd.RecordFile:  emulator.File(*device.Record()),
		vstd.AnchorFile:  emulator.File(device.Anchor()),
	} {
		if got, parsed := vstd.Recognize(must.Get(canon.Parse(file))), must.Get(vstd.Parse(file)).Kind; got != want || parsed != want {
			t.Errorf("a %s is recognised as %s and parsed as %s", want, got, parsed)
		}
	}
}

func TestRoots(t *testing.T) {
	device := twoEpochs("a")
	device.Run("unanchored")
	record := device.Record()
	for want, evidence := range map[string]*vstd.Evidence{
		"a 0 3, a 1 3, a 1 6, b 0 3, b 1 3": parsed(*emulator.Receipt("r", device, twoEpochs("b"))),
		"a 0 3, a 1 3, a 1 6":               parsed(*record),
		"a 1 3, a 0 3":                      parsed(record.Anchors[1], record.Anchors[0], record.Anchors[1]),
	} {
		var got []string
		for _, root := range must.Get(evidence.Roots()) {
			got = append(got, fmt.Sprintln(strings.TrimPrefix(root.Device, "physical:"), root.Epoch, root.Sequence)[:5])
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	record.Anchors[0].Epoch = "18446744073709551616"
	if _, err := parsed(*record).Roots(); err == nil {
		t.Error("an epoch beyond 64 bits was given a root")
	}
}

func TestSignedRoot(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signed := must.Get(vstd.Root{Device: "gpu é", Epoch: 1, Sequence: 1<<64 - 1, RollingRoot: vstd.Digest{0xab}}.Sign(key, "fleet"))
	object := must.Get(canon.Parse(signed.Canonical))
	if again := must.Get(vstd.ParseSignedRoot(object)); !vstd.IsSignedRoot(object) || !reflect.DeepEqual(again, signed) || again.Verify() != nil {
		t.Fatalf("%s does not read back", signed.Canonical)
	}
	message := `{"device_identity_id":"gpu \u00e9","epoch":1,"kind":"anchord-vstd3-root/v1","namespace":"fleet","public_key_b64url":"` +
		signed.Key.String() + `","rolling_root":"ab` + strings.Repeat("0", 62) + `","sequence":18446744073709551615}`
	if want := base64.RawURLEncoding.EncodeToString(ed25519.Sign(key, []byte(message))); object.Get("signature_b64url").Text != want {
		t.Errorf("the signature is not over %s", message)
	}
	refuse := func(path string, edited canon.Value) {
		if root, err := vstd.ParseSignedRoot(edited); err == nil && root.Verify() == nil {
			t.Errorf("an edit to %s verifies", path)
		}
	}
	edits(object, "", refuse)
	refuse("an extra member", object.With("note", canon.NewString("")))
	for _, member := range object.Items {
		refuse("a missing "+member.Name, object.Without(member.Name))
	}
}

func TestTimes(t *testing.T) {
	for text, want := range map[vstd.Timestamp]string{
		"2026-01-01T10:20:30Z": "2026-01-01T10:20:30Z", "2026-01-01T10:20:30.1234569+05:30": "2026-01-01T04:50:30.123456Z",
		"20260101T102030Z": "2026-01-01T10:20:30Z", "2026-01-01 10-0030": "2026-01-01T10:30:00Z",
		"2026-W01-4T10:20+05": "2026-01-01T05:20:00Z", "2026W53t1020Z": "2026-12-28T10:20:00Z", "2026-01-01T10:20:30,5Z": "2026-01-01T10:20:30.5Z",
		"2026-01-01T10:20:30": "", "2026-01-01T10:20:30z": "", "2026-01-01T10:20:60Z": "", "2026-01-01T24:00:00Z": "", "0000-01-01T00:00:00Z": "",
		"2026-01-01T1:20:30Z": "", "2026-01-01T10:20:30+24:00": "", "2026-02-30T00:00:00Z": "", "2025-W53-1T00:00Z": "", "2026-01-01": "", "": "",
	} {
		if got, ok := text.Time(); ok != (want != "") || ok && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%s: got %v, %v; want %s", text, got, ok, want)
		}
	}
}

// FuzzParse demands that what parses is written back as the same evidence, and that no rule panics on it.
func FuzzParse(f *testing.F) {
	e := richReceipt()
	f.Add(emulator.File(*e.Receipt))
	f.Add(emulator.File(e.Records[0]))
	f.Add(emulator.File(e.Records[0].Anchors...))
	f.Fuzz(func(t *testing.T, data []byte) {
		evidence, err := vstd.Parse(data)
		if err != nil || evidence.Kind == vstd.AnchorFile && len(evidence.Anchors) == 0 {
			return
		}
		(&vstd.Verifier{Keys: e.v.Keys, Prior: evidence, Anchors: e.Records[0].Anchors}).Verify(evidence)
		written := slices.Concat(emulator.File(evidence.Records...), emulator.File(evidence.Anchors...))
		if evidence.Receipt != nil {
			evidence.Receipt.Totals()
			written = emulator.File(*evidence.Receipt)
		}
		for line := range bytes.Lines(written) {
			if canonical := must.Get(canon.VSTD.Append(nil, must.Get(canon.Parse(line)))); !bytes.Equal(append(canonical, '\n'), line) {
				t.Fatalf("%s is not canonical", line)
			}
		}
		if again := must.Get(vstd.Parse(written)); again.Receipt == nil && !reflect.DeepEqual(again, evidence) ||
			again.Receipt != nil && again.Receipt.Digest() != evidence.Receipt.Digest() {
			t.Fatalf("%s reads back differently", written)
		}
	})
}

func FuzzScalars(f *testing.F) {
	f.Add("2026-W01-4T10:20+05")
	f.Add("+1_0.5e-3")
	f.Fuzz(func(t *testing.T, text string) {
		if instant, ok := vstd.Timestamp(text).Time(); ok && instant.Nanosecond()%1000 != 0 {
			t.Errorf("%q is finer than a microsecond", text)
		}
		receipt := vstd.Receipt{Accounting: []vstd.Accounting{{ScopeIDs: []string{"a"}, Quantities: []vstd.Quantity{{Value: vstd.Decimal(text)}}}}}
		if totals, _ := receipt.Totals(); totals != nil {
			receipt.Accounting[0].Quantities[0].Value = totals[0].Value
			if again, _ := receipt.Totals(); !slices.Equal(again, totals) {
				t.Errorf("%q totals %v, and then %v", text, totals, again)
			}
		}
	})
}
