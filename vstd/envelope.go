package vstd

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
)

// HMACAlgorithm is the one algorithm that VSTD-3 defines.
const HMACAlgorithm = "HMAC-SHA256-TEST-ONLY"

// An Envelope is a signature over the hex digits of a digest.
type Envelope struct {
	Algorithm    string `vstd:"algorithm"`
	KeyID        string `vstd:"key_id"`
	SignedDigest Digest `vstd:"signed_digest"`
	Signature    string `vstd:"signature_b64"`
}

// An HMACKey is a shared secret and the one device or provider that may sign with it.
type HMACKey struct {
	Secret []byte
	Owner  string
}

// HMACKeys maps key ids to keys.
type HMACKeys map[string]HMACKey

// Sign returns the envelope that this key, known as keyID, puts on a digest.
func (k HMACKey) Sign(keyID string, digest Digest) *Envelope {
	tag := k.newMAC().sum(digest)
	return &Envelope{HMACAlgorithm, keyID, digest, base64.StdEncoding.EncodeToString(tag)}
}

// A mac keeps a key's hash state and buffers between envelopes.
type mac struct {
	owner     string
	state     hash.Hash
	message   [2 * sha256.Size]byte
	tag, seen [sha256.Size + 1]byte
}

func (k HMACKey) newMAC() *mac { return &mac{owner: k.Owner, state: hmac.New(sha256.New, k.Secret)} }

func (m *mac) sum(digest Digest) []byte {
	hex.Encode(m.message[:], digest[:])
	m.state.Reset()
	m.state.Write(m.message[:])
	return m.state.Sum(m.tag[:0])
}

// A judgement is what became of an envelope.
type judgement uint8

const (
	verified judgement = iota
	noKey
	unknownAlgorithm
	unsigned
	otherDigest
	otherOwner
	badMAC
)

// skipped reports whether only the verifier's own lack kept the envelope from being checked.
func (j judgement) skipped() bool { return j == noKey || j == unknownAlgorithm }

// A keyring judges envelopes for one verification.
type keyring struct {
	keys     HMACKeys
	macs     map[string]*mac
	verified int
}

// judge checks that an envelope covers digest and that an owner who may sign it did.
func (k *keyring) judge(envelope *Envelope, digest Digest, maySign func(owner string) bool) judgement {
	if envelope == nil {
		return unsigned
	}
	if envelope.SignedDigest != digest {
		return otherDigest
	}
	m := k.macs[envelope.KeyID]
	if m == nil {
		key, known := k.keys[envelope.KeyID]
		if !known {
			return noKey
		}
		m = key.newMAC()
		k.macs[envelope.KeyID] = m
	}
	if !maySign(m.owner) {
		return otherOwner
	}
	if envelope.Algorithm != HMACAlgorithm {
		return unknownAlgorithm
	}
	if tag, ok := appendBase64(m.seen[:0], envelope.Signature); !ok || !hmac.Equal(tag, m.sum(digest)) {
		return badMAC
	}
	k.verified++
	return verified
}

func only(signer string) func(string) bool { return func(owner string) bool { return owner == signer } }

// explain records why an envelope is not verified: a warning if nothing contradicts it.
func (c *checker) explain(rule Rule, j judgement, signed fmt.Stringer, envelope *Envelope) {
	switch j {
	case noKey:
		c.warn(rule, "no HMAC key %.100q was given, so %s is unverified", envelope.KeyID, signed)
	case unknownAlgorithm:
		c.warn(rule, "%s is signed with the unknown algorithm %.64q", signed, envelope.Algorithm)
	case unsigned:
		c.warn(rule, "%s is not signed", signed)
	case otherDigest:
		c.fail(rule, "the signature on %s covers something else", signed)
	case otherOwner:
		c.fail(S3, "%s is signed with key %.100q, which belongs to %.100q", signed, envelope.KeyID, c.Keys[envelope.KeyID].Owner)
	case badMAC:
		c.fail(rule, "the HMAC on %s does not verify", signed)
	}
}
