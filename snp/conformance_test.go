package snp_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/snp"
)

type vector struct {
	ID, Kind, Root, Expected, Reason, Nonce string
	Files                                   struct {
		Report, Extended, HCL, Evidence, Claim, CRL, Quote, Signature, PCRs string
		CPUQuote                                                            string `json:"cpu_quote"`
		CertTable                                                           string `json:"cert_table"`
		Certs                                                               []string
	}
	Policy       json.RawMessage
	ReportData   string    `json:"report_data"`
	At           time.Time `json:"verify_at"`
	PlatformInfo string    `json:"platform_info"`

	dir string
}

func vectors(t *testing.T) (all []vector) {
	dir := sharedtest.Vectors(t, "snp")
	if err := json.Unmarshal(read(filepath.Join(dir, "cases.json")), &all); err != nil || len(all) == 0 {
		t.Fatal(len(all), err)
	}
	for i := range all {
		all[i].dir = dir
	}
	return all
}

// captures returns one passing case for each real capture.
func captures(t *testing.T) map[string]vector {
	byFolder := map[string]vector{}
	for _, c := range vectors(t) {
		if folder := filepath.Base(filepath.Dir(c.file())); c.ID == "real-"+folder {
			byFolder[folder] = c
		}
	}
	if len(byFolder) < 12 {
		t.Fatalf("found only %d real captures", len(byFolder))
	}
	return byFolder
}

func (c vector) read(name string) []byte { return read(filepath.Join(c.dir, name)) }

func (c vector) file() string {
	return cmp.Or(c.Files.Report, c.Files.Extended, c.Files.HCL, c.Files.Evidence, c.Files.Claim, c.Files.CPUQuote)
}

func (c vector) inputs() (snp.Evidence, snp.Expected) {
	e, want := evidence(c.read(c.file())), snp.Expected{At: c.At}
	for _, name := range append(c.Files.Certs, c.Files.CertTable, c.Files.CRL) {
		if name != "" {
			e.Endorsements = append(e.Endorsements, snp.File{Name: name, Data: c.read(name)})
		}
	}
	if c.Files.Quote != "" {
		e.Quote = &snp.Quote{Message: c.read(c.Files.Quote), Signature: c.read(c.Files.Signature), PCRs: c.read(c.Files.PCRs)}
	}
	if c.Nonce != "" {
		want.Nonce = must.Get(hex.DecodeString(c.Nonce))
	}
	if c.ReportData != "" {
		want.ReportData = (*[64]byte)(must.Get(hex.DecodeString(c.ReportData)))
	}
	return e, want
}

// checkNames has the reasons whose check is not named by replacing "_" with a space.
var checkNames = map[string]string{
	"malformed": "format", "unsupported": "format", "missing_evidence": "evidence", "no_root": "root",
	"certificate_time": "validity", "revoked": "revocation", "crl": "revocation", "report_signature": "signature", "stale": "claim age",
}

func TestVectorsGetTheirVerdictForTheirReason(t *testing.T) {
	for _, c := range vectors(t) {
		t.Run(c.ID, func(t *testing.T) {
			var config snp.Config
			var err error
			if string(c.Policy) != "null" {
				config.Policy, err = snp.ParsePolicy(c.Policy)
			}
			if (err != nil) != (c.Expected == "CONFIG_ERROR") {
				t.Fatalf("want %s, and the policy gave error %v", c.Expected, err)
			} else if err != nil {
				return
			}
			if c.Root != "" {
				config.Roots = files(c.read(c.Root))
			}
			verifier := must.Get(snp.NewVerifier(config))
			e, expected := c.inputs()
			want := strings.TrimSpace(c.Expected + " " + cmp.Or(checkNames[c.Reason], strings.ReplaceAll(c.Reason, "_", " ")))
			for range 2 { // The second time, from the cache.
				word := ""
				if a := expect(t, want, verifier, e, expected); a != nil {
					word = fmt.Sprintf("%#x", a.PlatformInfo)
				}
				if word != c.PlatformInfo {
					t.Errorf("authenticated PLATFORM_INFO %q, want %q", word, c.PlatformInfo)
				}
			}
			if c.Reason != "malformed" && !snp.Recognise(e.Data).IsEvidence() {
				t.Error("the evidence is not recognised")
			}
			for _, file := range e.Endorsements {
				if !snp.Recognise(file.Data).IsEndorsement() {
					t.Errorf("%s is not recognised", file.Name)
				}
			}
		})
	}
}

func TestDocumentedPolicyOnRealHardware(t *testing.T) {
	policy := read("../samples/snp/policy.yaml")
	if !strings.Contains(string(read("../docs/snp.md")), "```yaml\n"+string(policy)+"```") {
		t.Error("docs/snp.md does not show the sample policy")
	}
	verifier := must.Get(snp.NewVerifier(snp.Config{Roots: []snp.File{snp.AMDRoots()}, Policy: must.Get(snp.ParsePolicy(policy))}))
	for name, c := range captures(t) {
		e, expected := c.inputs()
		report, a, err := verifier.Verify(e, expected)
		if err != nil || a == nil {
			t.Fatal(name, err, report)
		}
		if passed := outcome(report) == "PASS"; passed != (a.Version >= 3) || strings.Contains(report.Headline(), "not AMD's") {
			t.Errorf("%s, version %d:\n%s", name, a.Version, report)
		}
	}
}

func TestTrusteeEvidence(t *testing.T) {
	verifier := must.Get(snp.NewVerifier(snp.Config{Roots: []snp.File{snp.AMDRoots()}}))
	all := captures(t)
	for _, name := range []string{"azure-milan-v2", "azure-milan-v3", "azure-genoa-v3"} {
		c := all[name]
		_, expected := c.inputs()
		e := evidence(c.read("real/" + name + "/original.json"))
		if a := expect(t, "PASS", verifier, e, expected); a == nil || a.Envelope != snp.KindTrusteeAzure {
			t.Errorf("%s: %+v", name, a)
		}
		expected.Nonce[0]++
		expect(t, "FAIL nonce", verifier, e, expected)
	}
}
