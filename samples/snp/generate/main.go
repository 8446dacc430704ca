// Command generate writes the SEV-SNP samples, under a new throw-away root, into
// the folder above this one. No hardware made them.
package main

//go:generate go run .

import (
	"log"
	"os"
	"path/filepath"

	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
)

func main() {
	pki := snptest.New("Milan")
	chip := pki.NewChip(snp.VCEK, snp.TCB{Bootloader: 4, SNP: 24, Microcode: 219})
	nonce := []byte{0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef}
	guest := snptest.Guest{PlatformInfo: 0x25, Policy: 1 << 16}
	copy(guest.ReportData[:], nonce)
	copy(guest.Measurement[:], "a sample guest")
	hcl, quote := chip.Azure(guest, nonce, [32]byte{})
	for name, data := range map[string][]byte{
		"root.pem": pki.Root, "chain.pem": chip.Chain, "root.crl": pki.CRL(snptest.NotAfter), "report.bin": chip.Report(guest),
		"azure-hcl.bin": hcl, "azure-quote.msg": quote.Message, "azure-quote.sig": quote.Signature, "azure-pcrs.bin": quote.PCRs,
	} {
		if err := os.WriteFile(filepath.Join("..", name), data, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
