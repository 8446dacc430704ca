package vstd_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
)

type vector struct {
	ID, File, Kind, Anchors, Prior string
	Expected                       verdict.Verdict
	Keys                           map[string]string
	Owners                         map[string]string `json:"key_owners"`
	ClaimID                        string            `json:"claim_id"`
	StrictRule                     string            `json:"strict_rule"`
	Claims                         []verdict.Verdict `json:"reference_claims"`
	Totals                         [][4]string       `json:"reference_totals"`
	VerifiedEvents                 *int              `json:"reference_verified_events"`
	Gaps                           [][3]any          `json:"reference_gaps"`
}

// TestVectors holds the verdicts against the threat model's, and the details against the Python reference's.
func TestVectors(t *testing.T) {
	dir := sharedtest.Vectors(t, "vstd3")
	read := func(name string) []byte { return must.Get(os.ReadFile(filepath.Join(dir, name))) }
	var cases []vector
	decoder := json.NewDecoder(bytes.NewReader(read("cases.json")))
	decoder.UseNumber()
	if err := decoder.Decode(&cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases: ", err)
	}
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			evidence, err := vstd.Parse(read(c.File))
			if err != nil {
				if c.Expected != verdict.Fail {
					t.Fatal(err)
				}
				return
			}
			verifier := vstd.Verifier{Keys: vstd.HMACKeys{}}
			for id, secret := range c.Keys {
				verifier.Keys[id] = vstd.HMACKey{Secret: must.Get(hex.DecodeString(secret)), Owner: c.Owners[id]}
			}
			if c.Anchors != "" {
				verifier.Anchors = must.Get(vstd.Parse(read(c.Anchors))).Anchors
			}
			if c.Prior != "" {
				verifier.Prior = must.Get(vstd.Parse(read(c.Prior)))
			}
			result := verifier.Verify(evidence)
			if got := c.verdict(t, evidence, result); got != c.Expected {
				t.Errorf("got %s, want %s: %v", got, c.Expected, result.Problems)
			}
			if c.StrictRule == "" {
				c.compareWithReference(t, result)
			}
		})
	}
}

func (c vector) verdict(t *testing.T, evidence *vstd.Evidence, result *vstd.Result) verdict.Verdict {
	switch c.Kind {
	case "claim":
		return result.Claims[slices.IndexFunc(result.Claims, func(claim vstd.Recomputed) bool { return claim.ID == c.ClaimID })].Verdict
	case "aggregate":
		totals, problems := evidence.Receipt.Totals()
		same := func(got vstd.Total, want [4]string) bool {
			return [4]string{got.Device, got.Name, got.Unit, string(got.Value)} == want
		}
		if len(problems) == 0 && !slices.EqualFunc(totals, c.Totals, same) {
			t.Errorf("got the totals %v, want %v", totals, c.Totals)
		}
		return problems.Verdict()
	}
	return result.Verdict()
}

func (c vector) compareWithReference(t *testing.T, result *vstd.Result) {
	if c.Expected == verdict.Fail {
		return // What else is made of broken evidence is no part of the format.
	}
	if c.VerifiedEvents != nil && result.Records[0].VerifiedEvents != *c.VerifiedEvents {
		t.Errorf("%d events verified, want %d", result.Records[0].VerifiedEvents, *c.VerifiedEvents)
	}
	for i, want := range c.Claims {
		if got := result.Claims[i]; got.Verdict != want && !strings.Contains(got.Reason, "no continuity record that passes") {
			t.Errorf("%s is %s (%s), want %s", got.Kind, got.Verdict, got.Reason, want)
		}
	}
	for _, gap := range c.Gaps {
		all := fmt.Sprint(result.Problems)
		if !strings.Contains(all, fmt.Sprint(gap[0])) || gap[1] != nil && !strings.Contains(all, fmt.Sprint(gap[1], " to ", gap[2])) {
			t.Errorf("the gap %v is not among %s", gap, all)
		}
	}
}
