package vstd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/vstd"
	"github.com/anchord/anchord/vstd/emulator"
)

var start = time.Date(2026, time.November, 2, 9, 0, 0, 0, time.UTC)

// twoEpochs has four events in each epoch, and an anchor at the end of each.
func twoEpochs(name string) *emulator.Device {
	d := emulator.New("test", name, start)
	d.Attest([]byte("nonce of " + name))
	d.Run("first")
	d.Reset("power cycle")
	d.Run("second")
	d.Anchor()
	return d
}

// parsed passes evidence through its file, as every verifier gets it.
func parsed[T vstd.Receipt | vstd.Record | vstd.Anchor](items ...T) *vstd.Evidence {
	return must.Get(vstd.Parse(emulator.File(items...)))
}

// expect demands the verdict and exactly the rules in want, such as "FAIL C8 C9".
func expect(t *testing.T, problems vstd.Problems, want string) {
	t.Helper()
	got := []string{problems.Verdict().String()}
	for _, problem := range problems {
		if number := strings.Fields(string(problem.Rule))[0]; problem.Verdict == problems.Verdict() && !slices.Contains(got, number) {
			got = append(got, number)
		}
		if problem.Verdict == verdict.Pass || strings.Contains(problem.Detail, "%!") {
			t.Errorf("malformed problem %v", problem)
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s\n%s", got, want, fmt.Sprint(problems))
	}
}
