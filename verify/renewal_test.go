package verify_test

import (
	"bytes"
	"fmt"
	"log"
	"path/filepath"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/samples"
	"github.com/anchord/anchord/verdict"
	"github.com/anchord/anchord/verify"
)

func TestRenewalOutcomesStayDistinct(t *testing.T) {
	a, ledger := leaseAttempt, filepath.Join(t.TempDir(), "spent")
	judge := func(failedGate string, change func(*verify.RenewalOptions)) (*verdict.Report, error) {
		decision, evidence := a.Renewal(1, failedGate)
		options := verify.RenewalOptions{
			Keys: verify.Keys{edsig.Public(a.BrokerKey)}, Weights: a.Weights, Manifest: a.Manifest,
			Evidence: bytes.NewReader(evidence), At: a.Start.Add(samples.Step), Cadence: time.Minute, Spent: ledger,
		}
		change(&options)
		return verify.Renewal(bytes.NewReader(decision), options)
	}
	_, otherEvidence := a.Renewal(2, "")
	for _, change := range []func(*verify.RenewalOptions){
		func(o *verify.RenewalOptions) { o.Keys = nil },
		func(o *verify.RenewalOptions) { o.Keys = leaseKeys },
		func(o *verify.RenewalOptions) { o.Weights = a.Manifest },
		func(o *verify.RenewalOptions) { o.Manifest = a.Weights },
		func(o *verify.RenewalOptions) { o.Evidence = bytes.NewReader(otherEvidence) },
		func(o *verify.RenewalOptions) { o.At = a.Start },
		func(o *verify.RenewalOptions) { o.At = a.Start.Add(time.Hour) },
	} {
		reported(t, verdict.Unknown, "inconclusive")(judge("", change))
		reported(t, verdict.Unknown, "inconclusive")(judge("serving_image", change))
	}
	same := func(*verify.RenewalOptions) {}
	reported(t, verdict.Fail, "(revocation-class); failed gates: [serving_image]")(judge("serving_image", same))
	reported(t, verdict.Fail, "(not revocation-class); failed gates: [gpu]")(judge("gpu", same))
	// None of the above has spent the grant.
	reported(t, verdict.Pass, "2026-11-02T09:01:40Z")(judge("", same))
	reported(t, verdict.Unknown, "applied before")(judge("", same))
}

func ExampleRenewal() {
	runtime := samples.NewAttempt("example", samples.Start)
	decision, evidence := runtime.Renewal(1, "attestation_revocation")

	trust, err := verify.LoadTrust("../samples/trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	report, err := verify.Renewal(bytes.NewReader(decision), verify.RenewalOptions{
		Keys: trust.BrokerKeys, Weights: runtime.Weights, Manifest: runtime.Manifest,
		Evidence: bytes.NewReader(evidence), At: runtime.Start.Add(time.Minute),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict(), report.Reason())
	// Output: FAIL the broker denied the renewal (revocation-class); failed gates: [attestation_revocation]
}
