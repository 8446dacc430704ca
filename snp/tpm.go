package snp

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"

	"golang.org/x/crypto/cryptobyte"
)

// A Quote is a TPM quote, as tpm2_quote writes it.
type Quote struct {
	// Message is the TPMS_ATTEST structure.
	Message []byte
	// Signature is bare, or a TPMT_SIGNATURE.
	Signature []byte
	// PCRs, unless nil, are SHA-256 values end to end: all 24, or just the quoted ones.
	PCRs []byte
}

const (
	tpmGenerated   = 0xFF544347
	tpmAttestQuote = 0x8018
	tpmRSASSA      = 0x0014
	tpmSHA256      = 0x000B
	pcrCount       = 24
)

// quoted is what a quote says.
type quoted struct {
	extraData []byte
	pcrs      []int // The selected registers of the SHA-256 bank, in the order hashed.
	otherBank bool
	pcrDigest []byte
}

func (q *Quote) verify(key *rsa.PublicKey) (*quoted, *problem) {
	signature := cryptobyte.String(q.Signature)
	if len(signature) != key.Size() {
		var scheme, hash uint16
		wrapped := signature
		if !wrapped.ReadUint16(&scheme) || !wrapped.ReadUint16(&hash) || !wrapped.ReadUint16LengthPrefixed(&signature) || !wrapped.Empty() {
			return nil, fail(checkQuote, "the quote's signature is neither %d bare bytes nor a TPMT_SIGNATURE", key.Size())
		}
		if scheme != tpmRSASSA || hash != tpmSHA256 {
			return nil, unknown(checkFormat, "the quote is signed with TPM scheme %#x and hash %#x; only RSASSA with SHA-256 is supported", scheme, hash)
		}
	}
	digest := sha256.Sum256(q.Message)
	if rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], signature) != nil {
		return nil, fail(checkQuote, "this VM's attestation key did not sign the quote")
	}
	said, p := parseQuote(q.Message)
	if p == nil && q.PCRs != nil {
		p = said.checkPCRs(q.PCRs)
	}
	return said, p
}

func parseQuote(s cryptobyte.String) (*quoted, *problem) {
	const clockAndFirmware = 17 + 8
	var (
		magic, banks              uint32
		kind                      uint16
		signer, extraData, digest cryptobyte.String
	)
	// The key also signs data for its owner, but never any that starts with the magic.
	if !s.ReadUint32(&magic) || !s.ReadUint16(&kind) || magic != tpmGenerated || kind != tpmAttestQuote {
		return nil, fail(checkQuote, "the signed message is not a quote made by the TPM")
	}
	ok := s.ReadUint16LengthPrefixed(&signer) && s.ReadUint16LengthPrefixed(&extraData) && s.Skip(clockAndFirmware) && s.ReadUint32(&banks)
	q := &quoted{extraData: extraData}
	for ; ok && banks > 0; banks-- {
		var hash uint16
		var bitmap cryptobyte.String
		ok = s.ReadUint16(&hash) && s.ReadUint8LengthPrefixed(&bitmap)
		for pcr := range 8 * len(bitmap) {
			if bitmap[pcr/8]>>(pcr%8)&1 == 1 {
				q.pcrs, q.otherBank = append(q.pcrs, pcr), q.otherBank || hash != tpmSHA256
			}
		}
		ok = ok && len(q.pcrs) <= 8*pcrCount
	}
	if !ok || !s.ReadUint16LengthPrefixed(&digest) || !s.Empty() {
		return nil, fail(checkQuote, "the quote's lengths do not add up")
	}
	q.pcrDigest = digest
	return q, nil
}

func (q *quoted) checkPCRs(values []byte) *problem {
	if q.otherBank {
		return unknown(checkFormat, "the quote covers PCRs outside the SHA-256 bank, whose values cannot be checked")
	}
	selected := values
	if len(values) != len(q.pcrs)*sha256.Size {
		selected = nil
		for _, pcr := range q.pcrs {
			if len(values) != pcrCount*sha256.Size || pcr >= pcrCount {
				return fail(checkQuote, "the PCR values have %d bytes; want 32 for each of the %d quoted, or for all %d", len(values), len(q.pcrs), pcrCount)
			}
			selected = append(selected, values[pcr*sha256.Size:][:sha256.Size]...)
		}
	}
	if digest := sha256.Sum256(selected); !bytes.Equal(digest[:], q.pcrDigest) {
		return fail(checkQuote, "the PCR values are not the ones that were quoted")
	}
	return nil
}
