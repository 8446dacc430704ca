package edsig

import (
	"crypto/ed25519"
	"errors"

	"filippo.io/edwards25519"
)

// The ways in which Verify fails.
var (
	ErrNotAKey      = errors.New("the public key is not a point on the curve")
	ErrSmallOrder   = errors.New("the public key has small order, so anyone could sign for it")
	ErrBadSignature = errors.New("the signature does not verify")
)

// Verify checks a signature. It is safe for concurrent use.
func Verify(key PublicKey, message []byte, signature Signature) error {
	point, err := new(edwards25519.Point).SetBytes(key[:])
	if err != nil {
		return ErrNotAKey
	}
	if point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return ErrSmallOrder
	}
	if !ed25519.Verify(key[:], message, signature[:]) {
		return ErrBadSignature
	}
	return nil
}
