package edsig

import (
	"crypto/sha512"
	"errors"

	"filippo.io/edwards25519"
	fp "github.com/cloudflare/circl/math/fp25519"
)

// The ways in which Verify fails.
var (
	ErrNotAKey      = errors.New("the public key is not a point on the curve")
	ErrSmallOrder   = errors.New("the public key has small order, so anyone could sign for it")
	ErrBadSignature = errors.New("the signature does not verify")
)

// A Claim says that Key signed Message followed by Tail. Tail spares a copy
// where the signature was cut out of the middle of what it signs.
type Claim struct {
	Key           PublicKey
	Message, Tail []byte
	Signature     Signature
}

var shared = newCache()

// Verify checks a signature. It is safe for concurrent use.
func Verify(key PublicKey, message []byte, signature Signature) error {
	return shared.verify(&Claim{Key: key, Message: message, Signature: signature})
}

// Verify checks the claim. It is safe for concurrent use.
func (c *Claim) Verify() error { return shared.verify(c) }

// VerifyAll returns for each claim exactly what Verify would, and sooner: the
// claims share one field inversion, and a run under one key shares a look-up. No
// claim affects another's result. It is safe for concurrent use, and runs on the
// caller's goroutine; slices of a few dozen claims already get the whole gain.
func VerifyAll(claims []Claim) []error { return shared.verifyAll(claims) }

func (c *cache) verify(claim *Claim) error {
	key, err := c.negatedKey(claim.Key, 1)
	if err != nil {
		return err
	}
	var r point
	if err := claim.commitment(&r, c.base(1), key); err != nil {
		return err
	}
	return claim.compare(&r, r.inverseZ())
}

// groupSize is how many claims share an inversion. It also bounds the number of
// combs that one call keeps alive.
const groupSize = 64

func (c *cache) verifyAll(claims []Claim) []error {
	results := make([]error, len(claims))
	if len(claims) == 1 {
		results[0] = c.verify(&claims[0])
		return results
	}
	for at := 0; at < len(claims); at += groupSize {
		c.verifyGroup(claims[at:min(at+groupSize, len(claims))], results[at:])
	}
	return results
}

func (c *cache) verifyGroup(claims []Claim, results []error) {
	var (
		commitments [groupSize]point
		zs          [groupSize]fp.Elt
		key         *comb
		keyErr      error
	)
	base := c.base(uint64(len(claims)))
	for i := range claims {
		if i == 0 || claims[i].Key != claims[i-1].Key {
			run := 1
			for i+run < len(claims) && claims[i+run].Key == claims[i].Key {
				run++
			}
			key, keyErr = c.negatedKey(claims[i].Key, uint64(run))
		}
		if results[i] = keyErr; keyErr == nil {
			results[i] = claims[i].commitment(&commitments[i], base, key)
		}
		if zs[i] = commitments[i].z; results[i] != nil {
			zs[i] = one // a zero would spoil every inverse
		}
	}
	invertAll(zs[:len(claims)])
	for i := range claims {
		if results[i] == nil {
			results[i] = claims[i].compare(&commitments[i], &zs[i])
		}
	}
}

// commitment sets r to [S]B - [k]A, which a valid signature's R encodes (RFC 8032,
// section 5.1.7, without the cofactor).
func (c *Claim) commitment(r *point, base, negatedKey *comb) error {
	var s, k edwards25519.Scalar
	if _, err := s.SetCanonicalBytes(c.Signature[32:]); err != nil {
		return ErrBadSignature
	}
	hash := sha512.New()
	hash.Write(c.Signature[:32])
	hash.Write(c.Key[:])
	hash.Write(c.Message)
	hash.Write(c.Tail)
	if _, err := k.SetUniformBytes(hash.Sum(make([]byte, 0, sha512.Size))); err != nil {
		return err
	}
	var terms [2]term
	terms[0].set(base, &s)
	terms[1].set(negatedKey, &k)
	r.setSum(&terms)
	return nil
}

// compare holds bytes against bytes, so an R that is not canonical never passes.
func (c *Claim) compare(r *point, inverse *fp.Elt) error {
	if r.encode(inverse) != [32]byte(c.Signature[:32]) {
		return ErrBadSignature
	}
	return nil
}
