package snp

import (
	"bytes"
	"encoding/hex"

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

// isAMDRoot knows AMD's ARKs by their SHA-256. It only words the report: a pinned
// root is trusted whoever made it.
func (c *certificate) isAMDRoot() bool {
	switch hex.EncodeToString(c.id[:]) {
	case "69d063b45344d26a2e94e1f4210de49ef555308287d4c174445c95639a540bcd", // Milan
		"4c6598d19c18719c5dfd4a7d335f674e5bfe1d8f800cea2cf270c10d103db2f1", // Genoa
		"1f084161a44bb6d93778a904877d4819cafa5d05ef4193b2ded9dd9c73dd3f6a": // Turin
		return true
	}
	return false
}
