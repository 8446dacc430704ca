package snp

import (
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"math/big"
	"slices"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/verdict"
)

// vtpm is the part of Azure's evidence that leads from a nonce to the report:
// the nonce is in a quote, signed by a key, listed in runtime data, hashed in REPORT_DATA.
type vtpm struct {
	runtimeData []byte
	quote       *Quote
	// statedKey is the PEM that some envelopes carry. It is compared, never used.
	statedKey string
	// quoted is set once the quote has verified.
	quoted *quoted
}

const (
	hclMagic       = "HCLA"
	hclReport      = 32
	hclClaims      = hclReport + ReportSize
	hclRuntimeData = hclClaims + 20
)

// openHCL checks every length, since nothing but the report inside is signed.
func (x *exchange) openHCL(hcl []byte, quote *Quote) *problem {
	if len(hcl) < hclRuntimeData || string(hcl[:len(hclMagic)]) != hclMagic {
		return fail(checkFormat, "an HCL report starts with %s and has at least %d bytes; this has %d", hclMagic, hclRuntimeData, len(hcl))
	}
	field := func(offset int) uint64 { return uint64(binary.LittleEndian.Uint32(hcl[offset:])) }
	used, claimsSize, end := field(8), field(hclClaims), hclRuntimeData+field(hclClaims+16)
	switch version, reportType, hashType := field(hclClaims+4), field(hclClaims+8), field(hclClaims+12); {
	case reportType != 2:
		return unknown(checkFormat, "the HCL report has type %d (4 is Intel TDX); only 2, SEV-SNP, is supported", reportType)
	case version != 1 || hashType != 1:
		return unknown(checkFormat, "the HCL runtime data has version %d and hash type %d; only 1 and 1 (SHA-256) are supported", version, hashType)
	case max(used, end) > uint64(len(hcl)) || hclClaims+claimsSize != end:
		return fail(checkFormat, "the lengths in the HCL report do not fit each other and its %d bytes", len(hcl))
	}
	x.report, x.vtpm = hcl[hclReport:hclClaims], &vtpm{runtimeData: hcl[hclRuntimeData:end], quote: quote}
	return nil
}

func (x *exchange) openCMCPAzure(evidence canon.Value) *problem {
	if version, _ := evidence.Get("v").Uint(); version != 1 {
		return unknown(checkFormat, "only version 1 of cMCP's Azure evidence is supported")
	}
	f := fields{of: evidence}
	x.report = f.base64("snp_report")
	x.vtpm = &vtpm{runtimeData: f.base64("runtime_data"), statedKey: f.optional("ak_pub_pem")}
	if f.optional("quote_msg") != "" {
		x.vtpm.quote = &Quote{Message: f.base64("quote_msg"), Signature: f.base64("quote_sig")}
	}
	x.addBase64File(&f, "vcek_chain_pem")
	if x.nonce != nil {
		digest := sha256.Sum256(x.nonce)
		x.challenge, x.challengeIs = digest[:], "the SHA-256 of the nonce"
	}
	return f.problem
}

// addBase64File takes certificates from a member, if the envelope has it.
func (x *exchange) addBase64File(f *fields, path string) {
	if f.optional(path) != "" {
		x.files = append(x.files, File{path, f.base64(path)})
	}
}

// trusteeEvidence looks inside the {platform, evidence} wrapper that some attesters add.
func trusteeEvidence(v canon.Value) canon.Value {
	if has(v, "evidence.hcl_report") {
		return v.Get("evidence")
	}
	return v
}

func (x *exchange) openTrustee(evidence canon.Value) *problem {
	f := fields{of: trusteeEvidence(evidence)}
	var hcl []byte
	quoteName := "quote"
	if has(f.of, "hcl_report") {
		if version, _ := f.of.Get("version").Uint(); version != 1 && version != 2 {
			return unknown(checkFormat, "only versions 1 and 2 of Trustee's Azure evidence are supported")
		}
		hcl, quoteName = f.base64("hcl_report"), "tpm_quote"
		x.addBase64File(&f, "vcek")
	} else {
		hcl = f.octets(member(f.of, "report"))
		x.files = append(x.files, File{"vcek", []byte(f.text("vcek"))})
	}
	quote := &Quote{Message: f.octets(member(f.of, quoteName+".message")), Signature: f.octets(member(f.of, quoteName+".signature"))}
	for _, pcr := range f.list(quoteName + ".pcrs") {
		quote.PCRs = append(quote.PCRs, f.octets(pcr)...)
	}
	if f.problem != nil {
		return f.problem
	}
	x.challenge, x.challengeIs = x.nonce, "the nonce"
	return x.openHCL(hcl, quote)
}

// verify follows the links from an authentic REPORT_DATA to the quote.
func (t *vtpm) verify(reportData [64]byte, out *verdict.Report) *problem {
	if [32]byte(reportData[:]) != sha256.Sum256(t.runtimeData) || !allZero(reportData[32:]) {
		return fail(checkRuntimeData, "REPORT_DATA is not the hash of the runtime data, so nothing vouches for the vTPM's key")
	}
	key, p := attestationKey(t.runtimeData)
	if p != nil {
		return p
	}
	out.Pass(checkRuntimeData, "REPORT_DATA commits to the vTPM's attestation key")
	if t.statedKey != "" && !isKey(t.statedKey, key) {
		return fail(checkQuote, "the attestation key beside the evidence is not the one in the runtime data")
	}
	if t.quote == nil {
		return unknown(checkEvidence, "the TPM quote is missing: give it with --quote and --quote-signature")
	}
	if t.quoted, p = t.quote.verify(key); p != nil {
		return p
	}
	if t.quote.PCRs != nil {
		out.Pass(checkQuote, "that key signed the TPM quote, which covers the PCR values given")
	} else {
		out.Pass(checkQuote, "that key signed the TPM quote")
	}
	out.Skip("what the vTPM's PCRs say of how the workload booted")
	return nil
}

func attestationKey(runtimeData []byte) (*rsa.PublicKey, *problem) {
	data, err := canon.Parse(runtimeData)
	if err != nil {
		return nil, fail(checkRuntimeData, "the runtime data: %v", err)
	}
	keys := slices.DeleteFunc(data.Get("keys").Items, func(jwk canon.Value) bool { return jwk.Get("kid").Text != "HCLAkPub" })
	if len(keys) != 1 {
		return nil, fail(checkRuntimeData, "the runtime data has %d keys named HCLAkPub, not one", len(keys))
	}
	f := fields{of: keys[0]}
	n, e := new(big.Int).SetBytes(f.base64("n")), new(big.Int).SetBytes(f.base64("e"))
	if f.text("kty") != "RSA" || f.problem != nil || n.BitLen() < 2048 || n.BitLen() > 16384 || e.Cmp(big.NewInt(65537)) != 0 {
		return nil, fail(checkRuntimeData, "HCLAkPub is not an RSA key of 2048 to 16384 bits with exponent 65537")
	}
	return &rsa.PublicKey{N: n, E: 65537}, nil
}

func isKey(pem string, key *rsa.PublicKey) bool {
	blocks := keyfile.PEMBlocks([]byte(pem))
	if len(blocks) != 1 {
		return false
	}
	stated, err := x509.ParsePKIXPublicKey(blocks[0].Bytes)
	return err == nil && key.Equal(stated)
}
