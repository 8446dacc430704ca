package samples

import (
	"encoding/hex"
	"fmt"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
	"github.com/anchord/anchord/wcm"
)

// Measurement is the launch measurement of the sample guest.
var Measurement = [48]byte([]byte("the launch measurement of anchord's sample guest"))

// RunOn has chip sign the attempt's quotes, which then attest its record and sweep keys.
func (a *Attempt) RunOn(chip *snptest.Chip) {
	guest := snptest.Guest{Measurement: Measurement}
	binding := wcm.KeyBinding(edsig.Public(a.RecordKey), edsig.Public(a.SweepKey))
	copy(guest.ReportData[len(binding):], binding[:])
	a.Quote = func(nonce string) []byte {
		transportKey := sum("transport " + nonce)
		return chip.WCMQuote(guest, must.Get(hex.DecodeString(nonce)), transportKey[:])
	}
}

// Case runs the attempt on a chip under a new throw-away root. It returns a whole
// case in the folder "case", and "case-trust.yaml", which pins no key of the runtime's.
func (a *Attempt) Case() Files {
	pki := snptest.New("Milan")
	chip := pki.NewChip(snp.VCEK, snp.TCB{Bootloader: 4, SNP: 24, Microcode: 219})
	a.RunOn(chip)
	const renewals = 2
	files := Files{
		"case/release-evidence.json": indented(a.Evidence(a.Nonce)),
		"case/chain.pem":             chip.Chain,
		"case/lease.json":            indented(Array(a.Lease(renewals, wcm.RevocationDetected))),
		"case-root.pem":              pki.Root,
		"case-trust.yaml": fmt.Appendf(nil, `# A throw-away root, for the samples alone. For real hardware write "roots: amd".
snp:
  roots: case-root.pem
  policy:
    measurements: [%x]
broker_keys: [%s]
wcm:
  weights: %s
  max_stop_delay: 5s
  time_floor: sound
  stop_floor: adapter
`, Measurement, edsig.Public(a.BrokerKey), a.Weights),
	}
	for i, failedGate := range [renewals + 1]string{renewals: "serving_image"} {
		decision, evidence := a.Renewal(i+1, failedGate)
		files[fmt.Sprintf("case/renewal-%d.json", i+1)] = indented(decision)
		files[fmt.Sprintf("case/renewal-%d-evidence.json", i+1)] = indented(evidence)
	}
	return files
}
