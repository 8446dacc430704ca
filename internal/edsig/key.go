// Package edsig checks Ed25519 signatures. It accepts exactly what
// crypto/ed25519 accepts, less small-order keys, for which anyone can sign.
//
// It evaluates the same equation, one signature at a time, but from tables of
// multiples of the base point and of each key (comb.go). They are built on first
// use and grow for keys that recur (cache.go). Nothing here is constant-time,
// since verification handles no secret; signing is left to crypto/ed25519.
package edsig

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
)

// A PublicKey is an encoded Ed25519 point. Verify judges whether it is usable.
type PublicKey [ed25519.PublicKeySize]byte

// Among returns a test for being one of the keys, whose cost does not grow with
// them: a fleet has a key for each lease.
func Among(keys []PublicKey) func(PublicKey) bool {
	set := make(map[PublicKey]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return func(key PublicKey) bool { return set[key] }
}

// A Signature is an Ed25519 signature.
type Signature [ed25519.SignatureSize]byte

var spelling = base64.RawURLEncoding.Strict()

// Public returns the public half of a private key.
func Public(private ed25519.PrivateKey) PublicKey { return PublicKey(private[ed25519.SeedSize:]) }

// Sign signs message.
func Sign(private ed25519.PrivateKey, message []byte) Signature {
	return Signature(ed25519.Sign(private, message))
}

func (k PublicKey) String() string { return spelling.EncodeToString(k[:]) }
func (s Signature) String() string { return spelling.EncodeToString(s[:]) }

// MarshalText writes the key as evidence spells it.
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// ParsePublicKey reads a key as evidence spells it: unpadded URL-safe base64.
func ParsePublicKey(text string) (key PublicKey, err error) {
	err = decode(key[:], text)
	return key, err
}

// ParseSignature reads a signature as evidence spells it: unpadded URL-safe base64.
func ParseSignature(text string) (signature Signature, err error) {
	err = decode(signature[:], text)
	return signature, err
}

// decode accepts one spelling: with the length fixed, a skipped line break leaves it short.
func decode(dst []byte, text string) error {
	want := spelling.EncodedLen(len(dst))
	if len(text) == want {
		if n, err := spelling.Decode(dst, []byte(text)); err == nil && n == len(dst) {
			return nil
		}
	}
	return fmt.Errorf("not %d characters of canonical, unpadded URL-safe base64", want)
}
