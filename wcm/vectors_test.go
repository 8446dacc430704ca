package wcm_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/wcm"
)

// The cases that no command covers, and what the commands' verdicts do not show.
func TestVectors(t *testing.T) {
	dir := sharedtest.Vectors(t, "wcm")
	var cases []struct {
		Name, File, Kind, Expected, Canonical string
		Identity                              string `json:"manifest_identity"`
		WholeHash                             string `json:"whole_manifest_hash"`
		RenewalID                             string `json:"renewal_id"`
	}
	if err := json.Unmarshal(must.Get(os.ReadFile(filepath.Join(dir, "cases.json"))), &cases); err != nil {
		t.Fatal(err)
	}
	ran := map[string]int{}
	for _, c := range cases {
		value, err := canon.Parse(must.Get(os.ReadFile(filepath.Join(dir, c.File))))
		switch ran[c.Kind]++; {
		case c.Kind == "canonical":
			var got []byte
			if err == nil {
				got, err = canon.WCM.Append(nil, value)
			}
			if (err == nil) != (c.Expected == "PASS") || err == nil && string(got) != c.Canonical {
				t.Errorf("%s: got %s, %v; want %s %s", c.Name, got, err, c.Expected, c.Canonical)
			}
		case c.Kind == "manifest_hash":
			if m := must.Get(wcm.ParseManifest(value)); m.Identity != c.Identity || m.WholeHash != c.WholeHash {
				t.Errorf("%s: got %+v", c.Name, m)
			}
		case c.Kind == "renewal" && c.RenewalID != "":
			if id := must.Get(wcm.ParseRenewal(value)).ID(); id != c.RenewalID {
				t.Errorf("%s: id %s, want %s", c.Name, id, c.RenewalID)
			}
		}
	}
	if ran["canonical"] == 0 || ran["manifest_hash"] == 0 || ran["renewal"] == 0 {
		t.Errorf("kinds of case are missing: %v", ran)
	}
}

func TestAsSavedIsWhatTheSDKWrote(t *testing.T) {
	for _, name := range []string{"lease/lapse.json", "lease/id-non-ascii-escaped.json", "sweep/clean.json"} {
		data := must.Get(os.ReadFile(filepath.Join(sharedtest.Vectors(t, "wcm"), "generated", name)))
		for item, err := range canon.Items(bytes.NewReader(data)) {
			var want bytes.Buffer
			if err != nil || json.Compact(&want, []byte(item)) != nil {
				t.Fatal(name, err)
			}
			if got := must.Get(wcm.AsSaved(must.Get(canon.WCM.Append(nil, must.Get(item.Parse()))))); !bytes.Equal(got, want.Bytes()) {
				t.Errorf("%s:\n got %s\nwant %s", name, got, &want)
			}
		}
	}
}
