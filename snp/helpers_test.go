package snp_test

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
	"github.com/anchord/anchord/verdict"
)

var (
	now   = time.Date(2026, 9, 1, 12, 0, 0, 0, time.UTC)
	level = snp.TCB{Bootloader: 4, TEE: 1, SNP: 24, Microcode: 219}
	milan = sync.OnceValue(func() *snptest.PKI { return snptest.New("Milan") })
	chip  = sync.OnceValue(func() *snptest.Chip { return milan().NewChip(snp.VCEK, level) })
)

func read(path string) []byte { return must.Get(os.ReadFile(path)) }

func files(contents ...[]byte) (all []snp.File) {
	for _, data := range contents {
		all = append(all, snp.File{Name: "a file", Data: data})
	}
	return all
}

// trusting pins the test root. An empty policy text is no policy.
func trusting(policy string, held ...[]byte) *snp.Verifier {
	config := snp.Config{Roots: files(milan().Root), Endorsements: files(held...)}
	if policy != "" {
		config.Policy = must.Get(snp.ParsePolicy([]byte(policy)))
	}
	return must.Get(snp.NewVerifier(config))
}

func evidence(data []byte, endorsements ...[]byte) snp.Evidence {
	return snp.Evidence{Data: data, Endorsements: files(endorsements...)}
}

// outcome is PASS, or the verdict and the names of the checks that decided it.
func outcome(report *verdict.Report) string {
	text, seen := report.Verdict().String(), []string{}
	for _, check := range report.Checks {
		if check.Verdict == report.Verdict() && check.Verdict != verdict.Pass && !slices.Contains(seen, check.Name) {
			text, seen = text+" "+check.Name, append(seen, check.Name)
		}
	}
	return text
}

func expect(t *testing.T, want string, v *snp.Verifier, e snp.Evidence, expected snp.Expected) *snp.Attestation {
	t.Helper()
	if expected.At.IsZero() {
		expected.At = now
	}
	report, attestation, err := v.Verify(e, expected)
	if err != nil {
		t.Fatal(err)
	}
	if got := outcome(report); got != want {
		t.Errorf("got %s, want %s\n%s", got, want, report)
	}
	return attestation
}
