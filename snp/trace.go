package snp

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchord/anchord/internal/canon"
	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/verdict"
)

const (
	maxClaimAge = 24 * time.Hour
	// maxClockSkew bounds a time in the future, which would otherwise never grow old.
	maxClockSkew = 5 * time.Minute
)

func (x *exchange) openTRACE(claim canon.Value) *problem {
	f := fields{of: claim}
	key, p := verifyClaimSignature(&f)
	if p != nil {
		return p
	}
	platform := f.text("trace.runtime.platform")
	azure := platform == "azure-cvm-sev-snp"
	if f.problem == nil && !azure && platform != "amd-sev-snp" {
		return x.otherProvider(platform)
	}
	if x.nonce, p = claimNonce(&f, key); p != nil {
		return p
	}
	if p := checkAge(&f, x.want.At); p != nil {
		return p
	}
	x.out.Pass(checkClaimSignature, "the key %s signed the claim, and the claim's nonce commits to that key and the audit chain", key)
	x.checkEnvelope = func(a *Attestation) { x.checkTRACE(claim, a) }

	const rawPath = "gateway.attestation_evidence.raw_evidence"
	if f.optional(rawPath) == "" && f.problem == nil {
		return unknown(checkEvidence, "the claim names SEV-SNP but carries no report")
	}
	raw := f.base64(rawPath)
	x.addBase64File(&f, "gateway.attestation_evidence.cert_chain")
	if f.problem != nil {
		return f.problem
	}
	if !azure {
		x.challenge, x.challengeIs = x.nonce, "the claim's nonce"
		return x.splitExtended(raw)
	}
	evidence, err := canon.Parse(raw)
	if err != nil {
		return fail(checkFormat, "%s: %v", rawPath, err)
	}
	return x.openCMCPAzure(evidence)
}

func verifyClaimSignature(f *fields) (key edsig.PublicKey, p *problem) {
	keyText, signatureText := f.text("trace.cnf.jwk.x"), f.text("signature")
	if f.problem != nil {
		return key, f.problem
	}
	key, err := edsig.ParsePublicKey(keyText)
	if err != nil {
		return key, fail(checkClaimSignature, "the claim's key is %v", err)
	}
	signature, err := edsig.ParseSignature(signatureText)
	if err != nil {
		return key, fail(checkClaimSignature, "the claim's signature is %v", err)
	}
	signed, err := canon.TRACE.Append(nil, f.of.Without("signature"))
	if err == nil {
		err = edsig.Verify(key, signed, signature)
	}
	if err != nil {
		return key, fail(checkClaimSignature, "the claim is not as its key signed it: %v", err)
	}
	return key, nil
}

// claimNonce returns the nonce that the hardware must have signed, having checked
// that its halves name the claim's key and audit chain.
func claimNonce(f *fields, key edsig.PublicKey) ([]byte, *problem) {
	text, root := f.text("trace.runtime.nonce"), f.text("gateway.audit_chain.root")
	if f.problem != nil {
		return nil, f.problem
	}
	nonce, _ := base64.RawURLEncoding.DecodeString(text)
	if len(nonce) != 64 || base64.RawURLEncoding.EncodeToString(nonce) != text {
		return nil, fail(checkKeyBinding, "the claim's nonce is not 64 bytes in unpadded URL-safe base64")
	}
	if [32]byte(nonce) != sha256.Sum256(fmt.Appendf(nil, `{"crv":"Ed25519","kty":"OKP","x":"%s"}`, key)) {
		return nil, fail(checkKeyBinding, "the claim's nonce was made for another key than the one that signed it")
	}
	tip, length := member(f.of, "gateway.audit_chain.tip"), member(f.of, "gateway.audit_chain.length")
	if entries, ok := length.Uint(); !ok || entries == 0 || tip.Kind != canon.String || tip.Text == "" {
		return nil, fail(checkAuditBinding, "the claim's audit chain has no tip or no entries")
	}
	digest, err := hex.DecodeString(strings.TrimPrefix(strings.TrimPrefix(root, "sha256:"), "sha384:"))
	if err != nil || len(digest) == 0 || [32]byte(nonce[32:]) != sha256.Sum256(digest) {
		return nil, fail(checkAuditBinding, "the claim's nonce does not commit to the root of its audit chain")
	}
	return nonce, nil
}

func checkAge(f *fields, at time.Time) *problem {
	const path = "gateway.attestation_generated_at"
	made, err := time.Parse(time.RFC3339Nano, f.text(path))
	if err != nil {
		f.bad(path, "not an RFC 3339 time")
		return f.problem
	}
	switch age := at.Sub(made); {
	case age > maxClaimAge:
		return fail(checkClaimAge, "the attestation is dated %s, more than 24 hours before %s", stamp(made), stamp(at))
	case age < -maxClockSkew:
		return fail(checkClaimAge, "the attestation is dated %s, which is after %s", stamp(made), stamp(at))
	}
	return nil
}

func (x *exchange) checkTRACE(claim canon.Value, a *Attestation) {
	if x.want.Nonce != nil && !bytes.Equal(x.want.Nonce, x.nonce) {
		x.out.Fail(checkNonce, "the claim's nonce is %x, not the expected one", x.nonce)
		a.Nonce = nil
	}
	if member(claim, "trace.runtime.measurement").Text == fmt.Sprintf("sha384:%x", sha512.Sum384(a.Measurement[:])) {
		x.out.Pass(checkMeasurement, "the claim's measurement is the SHA-384 of MEASUREMENT")
	} else {
		x.out.Fail(checkMeasurement, "the claim's measurement is not the SHA-384 of MEASUREMENT")
	}
	x.verifier.bundles.check(member(claim, "trace.policy.bundle_hash").Text, x.out)
	x.verifier.catalogs.check(member(claim, "gateway.catalog.hash").Text, x.out)
	x.out.Skip("the claim's audit entries and call summary, and its time, which is the gateway's own word")
}

// approved lists the hashes that one thing in a TRACE claim may have. Nil allows any.
type approved struct {
	what   string
	hashes []string
}

// normalHash spells a SHA-256 or SHA-384 digest one way, given with or without its prefix.
func normalHash(text string) (string, bool) {
	text = strings.ToLower(text)
	digest, err := hex.DecodeString(text[strings.IndexByte(text, ':')+1:])
	normal := fmt.Sprintf("sha%d:%x", 8*len(digest), digest)
	rightSize := len(digest) == sha256.Size || len(digest) == sha512.Size384
	return normal, err == nil && rightSize && (text == normal || !strings.Contains(text, ":"))
}

func parseApproved(what string, hashes []string) (approved, error) {
	a := approved{what: what}
	if hashes != nil && len(hashes) == 0 {
		return a, fmt.Errorf("the list of approved %s hashes is empty", what)
	}
	for _, text := range hashes {
		hash, ok := normalHash(text)
		if !ok {
			return a, fmt.Errorf("the approved %s hash %.110q is not a SHA-256 or SHA-384 digest in hex", what, text)
		}
		a.hashes = append(a.hashes, hash)
	}
	return a, nil
}

func (a approved) check(stated string, out *verdict.Report) {
	switch hash, ok := normalHash(stated); {
	case a.hashes == nil:
		out.Skip("the claim's " + a.what + " (no approved hash was given)")
	case ok && slices.Contains(a.hashes, hash):
		out.Pass(checkApproval, "the %s %s is approved", a.what, hash)
	default:
		out.Fail(checkApproval, "the %s %.110q is not approved", a.what, stated)
	}
}
