package snp_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/snp"
	"github.com/anchord/anchord/snp/snptest"
)

var nonce, otherNonce, transportKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32), bytes.Repeat([]byte{3}, 32)

func TestNonceInABareReport(t *testing.T) {
	guest := snptest.Guest{ReportData: [64]byte(slices.Concat(nonce, otherNonce))}
	e := evidence(chip().Report(guest), chip().Chain)
	expect(t, "PASS", trusting(""), e, snp.Expected{Nonce: guest.ReportData[:]})
	expect(t, "PASS", trusting(""), e, snp.Expected{ReportData: &guest.ReportData})
	expect(t, "FAIL nonce", trusting(""), e, snp.Expected{ReportData: new([64]byte)})
	expect(t, "FAIL nonce", trusting(""), e, snp.Expected{Nonce: nonce})
	expect(t, "FAIL nonce", trusting(""), e, snp.Expected{Nonce: append(guest.ReportData[:], 0)})
}

func TestAzure(t *testing.T) {
	for name, c := range map[string]struct {
		want   string
		change func(*snp.Evidence)
	}{
		"unchanged":         {"PASS", func(*snp.Evidence) {}},
		"all 24 PCRs":       {"PASS", func(e *snp.Evidence) { e.Quote.PCRs = append(make([]byte, 23*32), e.Quote.PCRs...) }},
		"wrapped signature": {"PASS", func(e *snp.Evidence) { e.Quote.Signature = append([]byte{0, 0x14, 0, 0xb, 1, 0}, e.Quote.Signature...) }},
		"PSS":               {"UNKNOWN format", func(e *snp.Evidence) { e.Quote.Signature = append([]byte{0, 0x16, 0, 0xb, 1, 0}, e.Quote.Signature...) }},
		"no quote":          {"UNKNOWN evidence", func(e *snp.Evidence) { e.Quote = nil }},
		"other PCRs":        {"FAIL quote", func(e *snp.Evidence) { e.Quote.PCRs[0]++ }},
		"empty PCRs":        {"FAIL quote", func(e *snp.Evidence) { e.Quote.PCRs = []byte{} }},
		"changed quote":     {"FAIL quote", func(e *snp.Evidence) { e.Quote.Message[50]++ }},
		"changed key":       {"FAIL runtime data", func(e *snp.Evidence) { e.Data[1300]++ }},
		"cut short":         {"FAIL format", func(e *snp.Evidence) { e.Data = e.Data[:1300] }},
		"other nonce":       {"FAIL nonce", func(e *snp.Evidence) { _, e.Quote = chip().Azure(snptest.Guest{}, otherNonce, [32]byte{}) }},
		"not the paravisor": {"FAIL vmpl", func(e *snp.Evidence) { e.Data, _ = chip().Azure(snptest.Guest{VMPL: 2}, nonce, [32]byte{}) }},
	} {
		t.Run(name, func(t *testing.T) {
			var e snp.Evidence
			e.Data, e.Quote = chip().Azure(snptest.Guest{}, nonce, [32]byte{})
			c.change(&e)
			expect(t, c.want, trusting("", chip().Chain), e, snp.Expected{Nonce: nonce})
		})
	}
}

func TestWCMQuote(t *testing.T) {
	guest := snptest.Guest{ReportData: [64]byte{63: 9}}
	image := sha256.Sum256(guest.Measurement[:])
	for azure, quote := range map[bool][]byte{
		false: chip().WCMQuote(guest, nonce, transportKey),
		true:  chip().WCMAzureQuote(guest, nonce, transportKey, image),
	} {
		verifier := trusting("{}", chip().Chain)
		for _, given := range [][]byte{nonce, nil} {
			a := expect(t, "PASS", verifier, evidence(quote), snp.Expected{Nonce: given})
			if a.Azure != azure || a.Envelope != snp.KindWCM || !bytes.Equal(a.Nonce, nonce) || !bytes.Equal(a.TransportKey, transportKey) ||
				a.ServingImage != fmt.Sprintf("sha256:%x", image) || !azure && a.ReportData[63] != 9 {
				t.Errorf("%+v", a)
			}
		}
		edited := func(old, replacement string) snp.Evidence {
			return evidence(bytes.Replace(quote, []byte(old), []byte(replacement), 1))
		}
		echo, key := hex.EncodeToString(nonce), hex.EncodeToString(transportKey)
		for _, a := range []*snp.Attestation{
			expect(t, "FAIL nonce", verifier, evidence(quote), snp.Expected{Nonce: otherNonce}),
			expect(t, "FAIL nonce", verifier, edited(echo, hex.EncodeToString(otherNonce)), snp.Expected{}),
			expect(t, "FAIL nonce", verifier, edited(key, echo), snp.Expected{Nonce: nonce}),
		} {
			if a.Nonce != nil || a.TransportKey != nil {
				t.Errorf("an unproved nonce or key is returned: %+v", a)
			}
		}
		expect(t, "FAIL nonce", verifier, edited(echo, key), snp.Expected{Nonce: nonce})
		expect(t, "FAIL measurement", verifier, edited(hex.EncodeToString(image[:]), key), snp.Expected{})
		expect(t, "FAIL provider", verifier, edited("amd-sev-snp", "intel-tdx"), snp.Expected{})
		expect(t, "UNKNOWN format", trusting(""), edited("amd-sev-snp", "intel-tdx"), snp.Expected{})
		expect(t, "UNKNOWN evidence", verifier, edited("quote_b64", "unsigned"), snp.Expected{})

		// The same hash input, with the key moved into the nonce.
		moved := strings.NewReplacer(echo, echo+key, key, "").Replace(string(quote))
		expect(t, "FAIL format", verifier, evidence([]byte(moved)), snp.Expected{})
	}
}

// A claim is the parts of a TRACE claim that tests change.
type claim struct {
	key                             ed25519.PrivateKey
	nonce, raw                      []byte
	platform, measurement, auditTop string
	made                            time.Time
}

var (
	b64             = base64.RawURLEncoding.EncodeToString
	bundle, catalog = strings.Repeat("aa", 32), strings.Repeat("bb", 48)
)

func newClaim(azure bool) *claim {
	c := &claim{key: ed25519.NewKeyFromSeed(nonce), platform: "amd-sev-snp", auditTop: "sha256:0102", made: now.Add(-time.Hour)}
	thumbprint := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + b64(c.key[32:]) + `"}`))
	audit := sha256.Sum256([]byte{1, 2})
	c.nonce, c.measurement = slices.Concat(thumbprint[:], audit[:]), fmt.Sprintf("sha384:%x", sha512.Sum384(make([]byte, 48)))
	c.raw = chip().Report(snptest.Guest{ReportData: [64]byte(c.nonce)})
	if azure {
		extraData := sha256.Sum256(c.nonce)
		hcl, quote := chip().Azure(snptest.Guest{}, extraData[:], [32]byte{})
		c.platform, c.raw = "azure-cvm-sev-snp", must.Get(json.Marshal(map[string]any{
			"v": 1, "snp_report": hcl[32:1216], "runtime_data": hcl[1236:], "quote_msg": quote.Message, "quote_sig": quote.Signature, "vcek_chain_pem": chip().Chain}))
	}
	return c
}

func (c *claim) sign() []byte {
	body := fmt.Sprintf(`"cmcp_version":"1.0","gateway":{"attestation_evidence":{"cert_chain":%q,"raw_evidence":%q},"attestation_generated_at":%q,`+
		`"audit_chain":{"length":1,"root":%q,"tip":"03"},"catalog":{"hash":"sha384:%s"}},`+
		`"trace":{"cnf":{"jwk":{"x":%q}},"policy":{"bundle_hash":"sha256:%s"},"runtime":{"measurement":%q,"nonce":%q,"platform":%q}}}`,
		b64(chip().Chain), b64(c.raw), c.made.Format(time.RFC3339), c.auditTop, catalog, b64(c.key[32:]), bundle, c.measurement, b64(c.nonce), c.platform)
	return fmt.Appendf(nil, `{"signature":%q,%s`, b64(ed25519.Sign(c.key, []byte("{"+body))), body)
}

func TestTRACEClaim(t *testing.T) {
	for _, azure := range []bool{false, true} {
		for _, c := range []struct {
			want   string
			change func(*claim)
		}{
			{"PASS", func(c *claim) { c.made = now.Add(-24 * time.Hour) }},
			{"FAIL claim age", func(c *claim) { c.made = now.Add(-24*time.Hour - time.Second) }},
			{"FAIL claim age", func(c *claim) { c.made = now.Add(time.Hour) }},
			{"FAIL key binding", func(c *claim) { c.key = ed25519.NewKeyFromSeed(otherNonce) }},
			{"FAIL audit binding", func(c *claim) { c.auditTop = "0103" }},
			{"FAIL nonce", func(c *claim) { digest := sha256.Sum256([]byte{4}); c.auditTop = "04"; copy(c.nonce[32:], digest[:]) }},
			{"FAIL measurement", func(c *claim) { c.measurement = "" }},
			{"FAIL provider", func(c *claim) { c.platform = "software-only" }},
			{"FAIL format", func(c *claim) { c.raw = newClaim(!azure).raw }},
			{"UNKNOWN evidence", func(c *claim) { c.raw = nil }},
		} {
			made := newClaim(azure)
			c.change(made)
			expect(t, c.want, trusting("{}"), evidence(made.sign()), snp.Expected{})
		}
		good := newClaim(azure)
		expect(t, "PASS", trusting(""), evidence(good.sign()), snp.Expected{Nonce: good.nonce})
		expect(t, "FAIL nonce", trusting(""), evidence(good.sign()), snp.Expected{Nonce: nonce})
		expect(t, "FAIL claim signature", trusting(""), evidence(bytes.Replace(good.sign(), []byte(`"1.0"`), []byte(`"1.1"`), 1)), snp.Expected{})
	}
}

func TestApprovedHashes(t *testing.T) {
	approving := func(bundle, catalog string) (*snp.Verifier, error) {
		return snp.NewVerifier(snp.Config{Roots: files(milan().Root), ApprovedBundles: []string{bundle}, ApprovedCatalogs: []string{catalog}})
	}
	c := newClaim(false)
	expect(t, "PASS", must.Get(approving("sha256:"+bundle, strings.ToUpper(catalog))), evidence(c.sign()), snp.Expected{})
	expect(t, "FAIL approval", must.Get(approving(catalog, catalog)), evidence(c.sign()), snp.Expected{})
	expect(t, "FAIL approval", must.Get(approving(bundle, bundle)), evidence(c.sign()), snp.Expected{})
	// Taking the report out of its claim must not get round the list.
	expect(t, "UNKNOWN approval", must.Get(approving(bundle, bundle)), evidence(c.raw, chip().Chain), snp.Expected{})
	for _, bad := range []string{"", "aa", "sha384:" + bundle, "md5:" + bundle} {
		if _, err := approving(bad, catalog); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
