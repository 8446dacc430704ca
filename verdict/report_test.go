package verdict

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestWorstCheckDecides(t *testing.T) {
	var r Report
	if r.Verdict() != Unknown {
		t.Fatalf("an empty report is %s", r.Verdict())
	}
	for _, step := range []struct {
		add, want Verdict
		exit      int
	}{{Pass, Pass, 0}, {Unsupported, Unsupported, 4}, {Unknown, Unknown, 3}, {Pass, Unknown, 3}, {Fail, Fail, 1}, {Unknown, Fail, 1}} {
		r.Add(step.add, "check", "detail")
		if got := r.Verdict(); got != step.want || got.ExitStatus() != step.exit {
			t.Errorf("after %s: %s, exit %d", step.add, got, got.ExitStatus())
		}
	}
}

func TestEvidenceCannotForgeALine(t *testing.T) {
	var r Report
	r.Fail("lease", "id %s", "x\nPASS: fine\x1b[2K\u202e")
	text := r.String()
	if strings.Contains(text, "\nPASS") || strings.ContainsAny(text, "\x1b\u202e") {
		t.Errorf("raw control text in %q", text)
	}
}

func TestJSONShape(t *testing.T) {
	r := Report{Claim: "authentic"}
	r.Pass("signature", "verifies")
	r.Caveat("completeness was not checked")
	got, err := json.Marshal(&r)
	want := `{"verdict":"PASS","headline":"authentic (completeness was not checked)","caveats":["completeness was not checked"],` +
		`"checks":[{"name":"signature","verdict":"PASS","detail":"verifies"}],"not_checked":[]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
