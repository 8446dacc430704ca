package verify_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
)

func TestAnyAttemptSpendsTheNonce(t *testing.T) {
	a := leaseAttempt
	clean := a.Sweep(a.Nonce, false)
	for first, want := range map[string]verdict.Verdict{
		string(clean): verdict.Pass, string(a.Sweep(a.Nonce, true)): verdict.Fail, string(a.Sweep(samples.Nonce("old"), false)): verdict.Fail, "junk": verdict.Fail,
	} {
		options := verify.SweepOptions{Keys: verify.Keys{edsig.Public(a.SweepKey)}, Nonce: a.Nonce, Spent: filepath.Join(t.TempDir(), "spent")}
		reported(t, want, "is now spent")(verify.Sweep(t.Context(), strings.NewReader(first), options))
		options.Nonce = strings.ToUpper(a.Nonce)
		reported(t, verdict.Fail, "already spent")(verify.Sweep(t.Context(), bytes.NewReader(clean), options))
	}
}

func ExampleSweep() {
	runtime := samples.NewAttempt("example", samples.Start)
	transcript := runtime.Sweep(runtime.Nonce, true)

	trust, err := verify.LoadTrust("../samples/trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	report, err := verify.Sweep(context.Background(), bytes.NewReader(transcript), verify.SweepOptions{Keys: trust.SweepKeys, Nonce: runtime.Nonce})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict(), report.Reason())
	// Output: FAIL the sweep detected memory aliasing
}
