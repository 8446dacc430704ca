package verify_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/verify"
)

func ExampleSNP() {
	trust, err := verify.LoadTrust("../samples/snp/trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	evidence, err := os.ReadFile("../samples/snp/report.bin")
	if err != nil {
		log.Fatal(err)
	}
	challenge := []byte{0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef}
	report, attestation, err := verify.SNP(trust, snp.Evidence{Data: evidence}, snp.Expected{At: time.Now(), Nonce: challenge})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict())
	fmt.Printf("%s, PLATFORM_INFO %#x, %s\n", attestation.Product, attestation.PlatformInfo, attestation.TCB)
	// Output:
	// PASS
	// Milan, PLATFORM_INFO 0x25, bootloader 4, tee 0, snp 24, microcode 219
}
