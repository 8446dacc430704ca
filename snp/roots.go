package snp

import (
	"bytes"

	"github.com/google/go-sev-guest/verify/trust"
)

// AMDRoots returns AMD's ARK, ASK and ASVK for Milan, Genoa and Turin, as
// github.com/google/go-sev-guest ships them. Nothing trusts them by default.
func AMDRoots() File {
	return File{Name: "AMD's roots", Data: bytes.Join([][]byte{
		trust.AskArkMilanVcekBytes, trust.AskArkMilanVlekBytes,
		trust.AskArkGenoaVcekBytes, trust.AskArkGenoaVlekBytes,
		trust.AskArkTurinVcekBytes, trust.AskArkTurinVlekBytes,
	}, []byte("\n"))}
}
