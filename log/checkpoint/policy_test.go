package checkpoint_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/witness/witnesstest"
)

func TestPolicyErrors(t *testing.T) {
	alias := must.Get(checkpoint.NewCosigner("alias", checkpoint.Ed25519Cosignature, [32]byte{1})).Key.String()
	same := must.Get(checkpoint.NewCosigner("same", checkpoint.Ed25519Cosignature, [32]byte{1})).Key.String()
	for rules, want := range map[string]string{
		"# nothing":                    "no quorum line",
		"quorum a; quorum a":           "line 9: want exactly one",
		"quorum q; group q any a":      "line 8: no earlier line",
		"group q 0 a b":                "from 1 to 2",
		"group q 3 a b":                "from 1 to 2",
		"group q 2 a a2":               "count as one",
		"group q 2 a a":                "count twice",
		"group x any a; group y any a": "line 9: \"a\" is already",
		"group q any none":             "no earlier line",
		"group none any a":             "is taken",
		"group a any b":                "is taken",
		"group q any":                  "want `group",
		"witness x " + alias + "; witness y " + same: "same public key",
		"witness x z" + alias:                        "damaged",
		"witness x " + alias + " example.org":        "not a URL",
		"witness x PRIVATE+KEY+x+00000000+AAAA":      "private key",
		"log " + alias:                               "a witness's",
		"log " + witnesstest.NewLog(origin).VKey:     "same public key",
		"Quorum a":                                   "not log, witness",
		"quorum\x00a":                                "control character",
	} {
		if _, err := checkpoint.ParsePolicy([]byte(policyText(rules))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", rules, err, want)
		}
	}
}

func TestPolicyAsPeopleSaveIt(t *testing.T) {
	clean := policyText("group q 2 a b c; quorum q")
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"loose":        strings.NewReplacer("\n", " \n\n  # remark\n\t", " ", " \t").Replace(clean),
		"no last LF":   strings.TrimSpace(clean),
	} {
		if p, err := checkpoint.ParsePolicy([]byte(text)); err != nil || string(p.Marshal()) != clean {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWithLog(t *testing.T) {
	other := witnesstest.NewLog("example.com/other")
	p := must.Get(policy("quorum a").WithLog(other.VKey, "http://127.0.0.1:1"))
	if len(p.Logs) != 1 || p.Logs[0].Origin != other.Origin || p.Logs[0].URL != "http://127.0.0.1:1" || !p.HasQuorum() {
		t.Errorf("got %s", p.Marshal())
	}
	if _, err := p.WithLog(other.VKey, "http://x\nlog "+witnesstest.NewLog(origin).VKey); err == nil {
		t.Error("a URL added a line")
	}
}

// Random nested policies, against trying every way to split the witnesses in two.
func TestDisjointQuorums(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 200 {
		free, rules := strings.Fields("a b c d e"), ""
		for i := 0; len(free) > 1; i++ {
			random.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
			n := 2 + random.IntN(len(free)-1)
			rules += fmt.Sprintf("group g%d %d %s; ", i, 1+random.IntN(n), strings.Join(free[:n], " "))
			free = append(free[n:], fmt.Sprint("g", i))
		}
		p, want := policy(rules+"quorum "+free[0]), false
		for split := range 32 {
			side := func(bit int) bool {
				return p.SatisfiedBy(func(w checkpoint.Witness) bool { return split>>(w.Name[0]-'a')&1 == bit })
			}
			want = want || side(0) && side(1)
		}
		if seen[want]++; p.HasDisjointQuorums() != want {
			t.Errorf("%s: want %v", rules, want)
		}
	}
	if seen[true] == 0 || seen[false] == 0 || policy("group q any a a2; quorum q").HasDisjointQuorums() {
		t.Errorf("cases %v, or one witness's two keys were taken for two quorums", seen)
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add(fmt.Appendf(nil, "witness a %s\nwitness b %s http://b\ngroup x any a\ngroup q 2 x b\nquorum q", cosigner("a").Key, cosigner("b").Key))
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := checkpoint.ParsePolicy(text)
		if err != nil {
			return
		}
		if again := must.Get(checkpoint.ParsePolicy(p.Marshal())); !bytes.Equal(again.Marshal(), p.Marshal()) {
			t.Error("it changed when written and read")
		}
		if p.SatisfiedBy(func(checkpoint.Witness) bool { return false }) == p.HasQuorum() {
			t.Error("a quorum is met by nobody")
		}
	})
}
