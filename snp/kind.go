package snp

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/textfile"
)

// A Kind is what a file holds.
type Kind uint8

// The kinds. Those from KindReport to KindWCM go in [Evidence.Data], and those
// after them in [Evidence.Endorsements].
const (
	KindOther        Kind = iota // Nothing that this package reads.
	KindReport                   // A bare report.
	KindExtended                 // A report followed by a certificate table.
	KindHCL                      // Azure's HCL report, whose TPM quote comes apart.
	KindCMCPAzure                // cMCP's JSON of an Azure report and quote.
	KindTrusteeAzure             // Trustee's JSON of an Azure report and quote.
	KindTRACE                    // A cMCP TRACE claim, native or Azure.
	KindWCM                      // WCM's CPU quote, alone or inside composite evidence, native or Azure.
	KindCertificates
	KindCertificateTable
	KindCRL
)

func (k Kind) String() string {
	return [...]string{"something else", "a bare report", "an extended report", "an Azure HCL report", "cMCP's Azure evidence",
		"Trustee's Azure evidence", "a TRACE claim", "a WCM quote", "certificates", "a certificate table", "a CRL"}[k]
}

// IsEvidence reports whether the kind carries a report.
func (k Kind) IsEvidence() bool { return k >= KindReport && k <= KindWCM }

// IsEndorsement reports whether the kind carries certificates or CRLs, and no report.
func (k Kind) IsEndorsement() bool { return k > KindWCM }

// Recognise tells from a file's bytes, as saved, what it holds. It verifies nothing.
func Recognise(data []byte) Kind {
	if len(data) > MaxSize {
		return KindOther
	}
	c, err := readContent(data)
	if err == nil && (c.json.Kind == canon.Object || c.kind == KindHCL || looksLikeReport(c.binary)) {
		return c.kind
	}
	if bodies, err := tableBodies(data); !errors.Is(err, errNotTable) && (err != nil || len(bodies) > 0) {
		return KindCertificateTable
	}
	if !bytes.HasPrefix(data, []byte(derStart)) && !bytes.Contains(bytes.ReplaceAll(data, []byte{0}, nil), []byte("-----BEGIN")) {
		return KindOther // Without the cost of searching a long file of records for PEM.
	}
	switch e, err := parseEndorsements(data); {
	case err != nil || e.count() == 0:
		return KindOther
	case e.count() == len(e.crls):
		return KindCRL
	default:
		return KindCertificates
	}
}

func looksLikeReport(data []byte) bool {
	if len(data) < ReportSize {
		return false
	}
	version := binary.LittleEndian.Uint32(data)
	return version > 0 && version < 256
}

// content is evidence with its outermost encoding taken off.
type content struct {
	kind   Kind
	binary []byte
	json   canon.Value
}

// readContent takes whatever is not text for a report, so that a damaged one is
// judged as a report.
func readContent(data []byte) (c content, err error) {
	if text, err := textfile.Decode(data); err == nil && len(data) > 0 && !bytes.Contains(text, []byte{0}) {
		if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
			c.json, err = canon.Parse(text)
			c.kind = kindOfJSON(c.json)
			return c, err
		}
		if data = decodeDump(text); len(data) < ReportSize {
			return c, nil
		}
	}
	switch c.binary = data; {
	case bytes.HasPrefix(data, []byte(hclMagic)):
		c.kind = KindHCL
	case len(data) > ReportSize:
		c.kind = KindExtended
	default:
		c.kind = KindReport
	}
	return c, nil
}

// decodeDump reads bytes that were saved as hex or base64, or returns nil.
func decodeDump(text []byte) []byte {
	digits := strings.Join(strings.Fields(string(text)), "")
	data, err := hex.DecodeString(digits)
	if err != nil {
		if data, err = decodeBase64(digits); err != nil {
			return nil
		}
	}
	return data
}

func kindOfJSON(v canon.Value) Kind {
	switch {
	case has(v, "cmcp_version") || has(v, "trace") && has(v, "gateway"):
		return KindTRACE
	case has(cpuQuote(v), "serving_image_measurement") && has(cpuQuote(v), "nonce_echo"):
		return KindWCM
	case has(v, "snp_report"):
		return KindCMCPAzure
	case has(trusteeEvidence(v), "hcl_report") || has(v, "report") && has(v, "quote") && has(v, "vcek"):
		return KindTrusteeAzure
	default:
		return KindOther
	}
}
