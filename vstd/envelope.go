package vstd

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"runtime"
	"sync"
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
	noKey judgement = iota
	verified
	unknownAlgorithm
	unsigned
	otherDigest
	otherOwner
	badMAC
	otherRoot // The event does not hash to the root that it states.
)

// skipped reports whether only the verifier's own lack kept the envelope from being checked.
func (j judgement) skipped() bool { return j == noKey || j == unknownAlgorithm }

// A keyring judges envelopes for one goroutine.
type keyring struct {
	keys HMACKeys
	macs map[string]*mac
}

func newKeyring(keys HMACKeys) keyring { return keyring{keys, map[string]*mac{}} }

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
	return verified
}

// eventsPerCore is the least work that pays for a goroutine.
const eventsPerCore = 2048

// judgeEvents starts hashing events and checking their HMACs, on every core if
// there are many. The function that it returns waits for the judgements.
func (k *keyring) judgeEvents(events []Event) func() []judgement {
	judgements := make([]judgement, len(events))
	judge := func(k keyring, from, to int) {
		for i := from; i < to; i++ {
			if event := &events[i]; event.ComputeRoot() != event.RollingRoot {
				judgements[i] = otherRoot
			} else {
				judgements[i] = k.judge(event.Signature, event.RollingRoot, only(event.Device))
			}
		}
	}
	var workers sync.WaitGroup
	cores := min(runtime.GOMAXPROCS(0), len(events)/eventsPerCore)
	for core := range cores {
		workers.Go(func() { judge(newKeyring(k.keys), len(events)*core/cores, len(events)*(core+1)/cores) })
	}
	if cores == 0 {
		judge(*k, 0, len(events))
	}
	return func() []judgement {
		workers.Wait()
		return judgements
	}
}

func (k *keyring) judgeAnchor(anchor *Anchor) judgement {
	return k.judge(&anchor.Signature, anchor.RollingRoot, only(anchor.ProviderID))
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
	case otherRoot:
		c.fail(C9, "%s was edited: its members do not give its rolling root", signed)
	case badMAC:
		c.fail(rule, "the HMAC on %s does not verify", signed)
	}
}
