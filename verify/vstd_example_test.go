package verify_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/anchord/anchord/verify"
)

func ExampleVSTD() {
	trust, err := verify.LoadTrust("../samples/vstd/trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	receipt, err := os.ReadFile("../samples/vstd/receipt.json")
	if err != nil {
		log.Fatal(err)
	}
	report, err := verify.VSTD(context.Background(), trust, receipt, verify.VSTDOptions{
		Claim:  "claim:gpu-0:complete_mediation",
		Nonces: []string{"c2FtcGxlIG5vbmNl"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict(), report.Reason())
	// Output: PASS the receipt proves COMPLETE_MEDIATION for "physical:gpu-0"
}
