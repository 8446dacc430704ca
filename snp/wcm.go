package snp

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/anchord/anchord/internal/canon"
)

// servingImagePCR is the register that WCM's Azure runtime extends, once, with its image.
const servingImagePCR = 23

// cpuQuote finds the quote in WCM's composite evidence, or returns a quote that stands alone.
func cpuQuote(v canon.Value) canon.Value {
	if has(v, "cpu") {
		return v.Get("cpu")
	}
	return v
}

// A wcmQuote holds the unsigned members of a WCM quote.
type wcmQuote struct {
	nonceEcho, transportKey []byte
	servingImage            string
}

func (x *exchange) openWCM(evidence canon.Value) *problem {
	f := fields{of: cpuQuote(evidence)}
	if platform := f.text("platform"); f.problem == nil && platform != "amd-sev-snp" {
		return x.otherProvider(platform)
	}
	q := wcmQuote{nonceEcho: f.hex("nonce_echo"), servingImage: f.text("serving_image_measurement")}
	if f.optional("transport_public_key") != "" {
		q.transportKey = f.hex("transport_public_key")
	}
	if x.nonce == nil {
		// Only fixed lengths say where the nonce ends and the key begins.
		if x.nonce = q.nonceEcho; len(x.nonce) != 32 {
			f.bad("nonce_echo", "not 32 bytes")
		}
	}
	if f.optional("quote_b64") == "" && f.problem == nil {
		return unknown(checkEvidence, "the WCM quote has no quote_b64, and nothing else in it is signed")
	}
	raw := f.base64("quote_b64")
	if f.problem != nil {
		return f.problem
	}
	if q.transportKey != nil && len(q.transportKey) != 32 {
		return unknown(checkFormat, "transport_public_key has %d bytes; only a 32-byte X25519 key is supported", len(q.transportKey))
	}
	digest := sha256.Sum256(slices.Concat(x.nonce, q.transportKey))
	x.challenge, x.challengeIs = digest[:], "the SHA-256 of the nonce"
	if q.transportKey != nil {
		x.challengeIs += " and the transport key"
	}
	x.checkEnvelope = func(a *Attestation) { x.checkWCM(q, a) }
	if has(evidence, "gpu") {
		x.out.Skip("the GPU's evidence")
	}
	if bytes.HasPrefix(bytes.TrimSpace(raw), []byte("{")) && !looksLikeReport(raw) {
		return x.openWCMAzure(raw)
	}
	return x.splitExtended(raw)
}

func (x *exchange) openWCMAzure(raw []byte) *problem {
	bundle, err := canon.Parse(raw)
	if err != nil {
		return fail(checkFormat, "quote_b64: %v", err)
	}
	f := fields{of: bundle}
	hcl, key := f.base64("hcl_b64"), f.optional("ak_pem")
	quote := &Quote{Message: f.base64("tpm_quote_b64"), Signature: f.base64("tpm_signature_b64")}
	x.files = append(x.files, File{"vcek_pem", []byte(f.optional("vcek_pem"))})
	if has(bundle, "intermediates_pem") {
		for _, pem := range f.list("intermediates_pem") {
			x.files = append(x.files, File{pem.Name, []byte(f.typed(pem, canon.String).Text)})
		}
	}
	if f.problem != nil {
		return f.problem
	}
	if p := x.openHCL(hcl, quote); p != nil {
		return p
	}
	x.vtpm.statedKey = key
	return nil
}

func (x *exchange) checkWCM(q wcmQuote, a *Attestation) {
	if a.Nonce != nil && !bytes.Equal(q.nonceEcho, a.Nonce) {
		x.out.Fail(checkNonce, "nonce_echo is not the nonce that the hardware answered")
	}
	if a.Nonce != nil {
		a.TransportKey = q.transportKey
	}
	digits, prefixed := strings.CutPrefix(q.servingImage, "sha256:")
	image, err := hex.DecodeString(digits)
	if !prefixed || err != nil || len(image) != sha256.Size {
		x.out.Fail(checkMeasurement, "serving_image_measurement %.80q is not sha256: and 64 hex digits", q.servingImage)
		return
	}
	source, holds := "the SHA-256 of MEASUREMENT", [32]byte(image) == sha256.Sum256(a.Measurement[:])
	if a.Azure {
		source, holds = "what the quote has in PCR 23", x.vtpm.quoted.coversOnly(servingImagePCR, image)
	}
	if !holds {
		x.out.Fail(checkMeasurement, "serving_image_measurement is not %s", source)
		return
	}
	x.out.Pass(checkMeasurement, "serving_image_measurement is %s", source)
	a.ServingImage = q.servingImage
	x.out.Note("serving image", "%s", a.ServingImage)
}

// coversOnly reports whether the quote is of one register, extended once from zero with digest.
func (q *quoted) coversOnly(pcr int, digest []byte) bool {
	value := sha256.Sum256(append(make([]byte, sha256.Size), digest...))
	want := sha256.Sum256(value[:])
	return !q.otherBank && slices.Equal(q.pcrs, []int{pcr}) && bytes.Equal(q.pcrDigest, want[:])
}
