package snptest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
)

var attestationKey = sync.OnceValue(func() *rsa.PrivateKey { return must.Get(rsa.GenerateKey(rand.Reader, 2048)) })

// Azure returns an HCL report, whose REPORT_DATA it chooses as the paravisor does,
// and a quote over extraData and PCR 23, extended once with image.
func (c *Chip) Azure(g Guest, extraData []byte, image [32]byte) (hcl []byte, quote *snp.Quote) {
	key := attestationKey()
	runtimeData := fmt.Appendf(nil, `{"keys":[{"kid":"HCLAkPub","kty":"RSA","e":"AQAB","n":%q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	commitment := sha256.Sum256(runtimeData)
	g.ReportData = [64]byte(append(commitment[:], make([]byte, 32)...))
	size := uint32(len(runtimeData))
	hcl = must.Get(binary.Append([]byte("HCLA"), binary.LittleEndian, [7]uint32{2, 1236 + size, 2}))
	hcl = must.Get(binary.Append(append(hcl, c.Report(g)...), binary.LittleEndian, [5]uint32{20 + size, 1, 2, 1, size}))

	pcr := sha256.Sum256(append(make([]byte, 32), image[:]...))
	pcrDigest := sha256.Sum256(pcr[:])
	message := slices.Concat(
		[]byte("\xffTCG\x80\x18\x00\x00"), // A quote, by a signer with no name.
		[]byte{0, byte(len(extraData))}, extraData,
		make([]byte, 17+8),                         // Clock and firmware.
		[]byte{0, 0, 0, 1, 0, 0x0b, 3, 0, 0, 0x80}, // One bank, SHA-256, PCR 23.
		[]byte{0, 32}, pcrDigest[:])
	digest := sha256.Sum256(message)
	signature := must.Get(rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:]))
	return append(hcl, runtimeData...), &snp.Quote{Message: message, Signature: signature, PCRs: pcr[:]}
}

// WCMQuote returns WCM's native CPU quote in JSON. It sets the first half of
// REPORT_DATA from the nonce and the transport key, which may be nil, and keeps
// g's second half. The chip's Chain travels apart.
func (c *Chip) WCMQuote(g Guest, nonce, transportKey []byte) []byte {
	binding := sha256.Sum256(slices.Concat(nonce, transportKey))
	copy(g.ReportData[:], binding[:])
	return cpuQuote(c.Report(g), nonce, transportKey, sha256.Sum256(g.Measurement[:]))
}

// WCMAzureQuote returns WCM's Azure CPU quote in JSON, certificates included.
func (c *Chip) WCMAzureQuote(g Guest, nonce, transportKey []byte, image [32]byte) []byte {
	binding := sha256.Sum256(slices.Concat(nonce, transportKey))
	hcl, quote := c.Azure(g, binding[:], image)
	return cpuQuote(must.Get(json.Marshal(struct {
		HCL       []byte `json:"hcl_b64"`
		Quote     []byte `json:"tpm_quote_b64"`
		Signature []byte `json:"tpm_signature_b64"`
		Chain     string `json:"vcek_pem"`
	}{hcl, quote.Message, quote.Signature, string(c.Chain)})), nonce, transportKey, image)
}

func cpuQuote(quote, nonce, transportKey []byte, image [32]byte) []byte {
	return must.Get(json.MarshalIndent(struct {
		Platform     string `json:"platform"`
		Tier         string `json:"assurance_tier"`
		Image        string `json:"serving_image_measurement"`
		Nonce        string `json:"nonce_echo"`
		KeyID        string `json:"attestation_key_id"`
		CacheAge     int    `json:"attestation_key_cache_age_seconds"`
		Quote        []byte `json:"quote_b64"`
		TransportKey string `json:"transport_public_key,omitempty"`
	}{"amd-sev-snp", "hardware-attested", fmt.Sprintf("sha256:%x", image), hex.EncodeToString(nonce), "vcek:test", 0, quote, hex.EncodeToString(transportKey)}, "", "  "))
}
