package canon_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/sharedtest"
)

const refused = "refused"

func respell(spelling *canon.Spelling, text string) string {
	value, err := canon.Parse([]byte(text))
	if err != nil {
		return refused
	}
	out, err := spelling.Append(nil, value)
	if err != nil {
		return refused
	}
	return string(out)
}

func nested(depth int) string { return strings.Repeat("[", depth) + "0" + strings.Repeat("]", depth) }

func TestSpellings(t *testing.T) {
	for _, c := range []struct{ input, wcm, vstd, trace string }{
		{` { "b" : [ 1 , null ] , "a" : null } `, `{"b":[1,null]}`, `{"a":null,"b":[1,null]}`, `{"a":null,"b":[1,null]}`},
		{`"é😀\/<"`, `"é😀/<"`, `"\u00e9\ud83d\ude00/<"`, `"\u00e9\ud83d\ude00/<"`},
		{`"\u2028\u007f\u0001\n\"\\"`, `"\u2028\u007f\u0001\n\"\\"`, `"\u2028\u007f\u0001\n\"\\"`, `"\u2028\u007f\u0001\n\"\\"`},
		{`"e\u0301"`, refused, `"e\u0301"`, `"e\u0301"`},
		{`{"😀":1,"\uff5e":2}`, `{"～":2,"😀":1}`, `{"\uff5e":2,"\ud83d\ude00":1}`, `{"\uff5e":2,"\ud83d\ude00":1}`},
		{`[-0,18446744073709551617]`, `[0,18446744073709551617]`, `[0,18446744073709551617]`, `[-0,18446744073709551617]`},
		{`[1.0,0.50,1e15,1e16,0.00001]`, `[1,0.5,1000000000000000.0,1e+16,1e-05]`, refused, `[1.0,0.50,1e15,1e16,0.00001]`},
		{`1e999`, refused, refused, `1e999`},
		{nested(65), refused, nested(65), nested(65)},
	} {
		got := []string{respell(canon.WCM, c.input), respell(canon.VSTD, c.input), respell(canon.TRACE, c.input)}
		if want := []string{c.wcm, c.vstd, c.trace}; !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", c.input, got, want)
		}
	}
}

var ambiguous = map[string]string{
	``:                         "empty",
	`{"a":1,"\u0061":2}`:       `duplicate member "a"`,
	`[{"b":{"a":1,"a":1}}]`:    `duplicate member "a"`,
	`"\ud800"`:                 "not valid JSON",
	"\"\xff\"":                 "not valid JSON",
	`{} {}`:                    "more follows",
	`[1,]`:                     "not valid JSON at byte",
	`NaN`:                      "not valid JSON",
	`{"a":`:                    "not valid JSON",
	nested(canon.MaxDepth + 1): "nested more than",
}

func TestParseRefusesWhatCouldBeReadTwoWays(t *testing.T) {
	for input, want := range ambiguous {
		if _, err := canon.Parse([]byte(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", input, err, want)
		}
	}
}

func TestItems(t *testing.T) {
	for input, want := range map[string]string{
		``:                       ``,
		`{"a":1}`:                `{"a":1}`,
		" [ {}, [1] ,2 ]\n":      `{}|[1]|2`,
		"{}\r\n\r\n{\"a\":[]}\n": `{}|{"a":[]}`,
		`[{},`:                   `{}|error`,
		`[{}`:                    `{}|error`,
		`{}]`:                    `{}|error`,
	} {
		var got []string
		for raw, err := range canon.Items(iotest.OneByteReader(strings.NewReader(input))) {
			if err != nil {
				raw = "error"
			}
			got = append(got, string(raw))
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%q: got %q, want %s", input, got, want)
		}
	}
	broken := errors.New("disk on fire")
	var last error
	for _, last = range canon.Items(iotest.ErrReader(broken)) {
	}
	if !errors.Is(last, broken) {
		t.Errorf("a read error came out as %v", last)
	}
}

func TestEditingLeavesTheOriginal(t *testing.T) {
	original := canon.NewObject(canon.NewUint(2).Named("b"), canon.NewArray(canon.NewBool(true), canon.NewNull()).Named("a"))
	for want, value := range map[string]canon.Value{
		`{"a":[true,null],"b":2}`:          original,
		`{"b":2}`:                          original.Without("a"),
		`{"a":"x","b":2}`:                  original.With("a", canon.NewString("x")),
		`{"a":[true,null],"aa":"x","b":2}`: original.With("aa", canon.NewString("x")),
	} {
		if got, err := canon.VSTD.Append(nil, value); string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
	if _, err := canon.VSTD.Append(nil, canon.NewObject(original.Get("c"))); err == nil {
		t.Error("a missing member was written")
	}
}

func TestAMemberOutlivesALentValue(t *testing.T) {
	var kept []canon.Value
	texts := []string{`{"a":[1,{"b":"x"}]}`, `{"c":[2,3]}`, `[4,5]`}
	for _, text := range texts {
		if err := canon.Raw(`{"z":0,"kept":` + text + `}`).Lend(func(v canon.Value) error {
			kept = append(kept, v.Get("kept"))
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	for i, value := range kept {
		if got, err := canon.VSTD.Append(nil, value); string(got) != texts[i] {
			t.Errorf("got %s (%v), want %s", got, err, texts[i])
		}
	}
}

func TestUint(t *testing.T) {
	for text, want := range map[string]bool{
		`0`: true, `-0`: true, `18446744073709551615`: true, `18446744073709551616`: false, `-1`: false, `1.0`: false, `1e0`: false, `"1"`: false,
	} {
		value, _ := canon.Parse([]byte(text))
		if n, ok := value.Uint(); ok != want || ok && fmt.Sprint(n) != strings.TrimPrefix(text, "-") {
			t.Errorf("%s: got %d, %v", text, n, ok)
		}
	}
}

func TestCursorBoundsAValue(t *testing.T) {
	for limit, want := range map[int]bool{3: false, 4: true} {
		cursor, _ := canon.NewCursor([]byte(`[1,[2]]`))
		if _, err := cursor.Value(limit); (err == nil) != want {
			t.Errorf("limit %d: got %v", limit, err)
		}
	}
}

func TestVSTDVectors(t *testing.T) {
	var cases []struct {
		Input, Canonical, SHA256 string
		Reject                   bool
	}
	text, err := os.ReadFile(filepath.Join(sharedtest.Vectors(t, "vstd3"), "canonical.json"))
	if err := errors.Join(err, json.Unmarshal(text, &cases)); err != nil || len(cases) == 0 {
		t.Fatal("no cases: ", err)
	}
	for _, c := range cases {
		got := respell(canon.VSTD, c.Input)
		if c.Reject != (got == refused) || !c.Reject && (got != c.Canonical || fmt.Sprintf("%x", sha256.Sum256([]byte(got))) != c.SHA256) {
			t.Errorf("%s: got %s, want %+v", c.Input, got, c)
		}
	}
}

// plain converts a value to what encoding/json makes of it, and returns its depth.
func plain(v canon.Value) (value any, depth int) {
	items, members := []any{}, map[string]any{}
	for _, item := range v.Items {
		inner, below := plain(item)
		items, members[item.Name], depth = append(items, inner), inner, max(depth, below+1)
	}
	return map[canon.Kind]any{
		canon.Bool: v.Text == "true", canon.Number: json.Number(v.Text), canon.String: v.Text, canon.Array: items, canon.Object: members,
	}[v.Kind], depth
}

func standard(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("encoding/json refuses %q: %v", text, err)
	}
	return value
}

// FuzzAgainstOtherReaders holds what is accepted against jsontext's strict mode,
// what is read against encoding/json, and the cursor against the tree.
func FuzzAgainstOtherReaders(f *testing.F) {
	for input := range ambiguous {
		f.Add([]byte(input))
	}
	f.Add([]byte(` {"z":[1.5e3,-0,true,null,{},[]], "\\\"":"\ud83d\ude00é\\", "":"]}"} `))
	f.Fuzz(func(t *testing.T, data []byte) {
		cursor, cursorErr := canon.NewCursor(data)
		for skipper := cursor; cursorErr == nil && skipper.Peek() != canon.Absent; {
			skipper.Skip()
		}
		value, err := canon.Parse(data)
		if valid := jsontext.Value(data).IsValid(); valid != (err == nil) && (!valid || !strings.Contains(err.Error(), "nested")) {
			t.Fatalf("jsontext says valid is %v, and Parse says %v", valid, err)
		}
		if err != nil {
			return
		}
		got, depth := plain(value)
		if want := standard(t, data); !reflect.DeepEqual(got, want) || depth > canon.MaxDepth {
			t.Fatalf("got %#v at depth %d, want %#v", got, depth, want)
		}
		if written := respell(canon.TRACE, string(data)); !reflect.DeepEqual(standard(t, []byte(written)), got) {
			t.Fatalf("%s does not read back as %#v", written, got)
		}
		for _, spelling := range []*canon.Spelling{canon.WCM, canon.VSTD, canon.TRACE} {
			if once := respell(spelling, string(data)); once != refused && respell(spelling, once) != once {
				t.Fatalf("%s is not a fixed point", once)
			}
		}
		if value.Kind == canon.Array || value.Kind == canon.Object {
			again, err := cursor.Value(len(data))
			if read, _ := plain(again); err != nil || cursorErr != nil || !reflect.DeepEqual(read, got) {
				t.Fatalf("the cursor read %v (%v, %v)", again, cursorErr, err)
			}
		}
	})
}

func BenchmarkReadAndRespell(b *testing.B) {
	lease, err := os.ReadFile(filepath.Join(sharedtest.Root(), "samples", "lease.json"))
	if err != nil {
		b.Fatal(err)
	}
	b.SetBytes(int64(len(lease)))
	b.ReportAllocs()
	out := make([]byte, 0, len(lease))
	for b.Loop() {
		for raw, err := range canon.Items(bytes.NewReader(lease)) {
			value, parseErr := raw.Parse()
			if _, writeErr := canon.WCM.Append(out, value); err != nil || parseErr != nil || writeErr != nil {
				b.Fatal(err, parseErr, writeErr)
			}
		}
	}
}
