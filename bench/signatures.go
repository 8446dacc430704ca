package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/anchord/anchord/internal/edsig"
)

func init() { register(scenario{"ed25519", "One Ed25519 check, on one core", 45, signatures}) }

func signatures(b *bench) {
	n := b.size(5120, 256)
	each := func(claims []edsig.Claim, size int, verify func([]edsig.Claim) error) float64 {
		return typical(1, func() {
			for batch := range slices.Chunk(claims, size) {
				check(verify(batch))
			}
		}) / float64(n)
	}
	b.eachRound(func() {
		b.record("`crypto/ed25519`", seconds, each(signClaims(n, func(i int) int { return i }), 1, func(c []edsig.Claim) error {
			if !ed25519.Verify(c[0].Key[:], c[0].Message, c[0].Signature[:]) {
				return edsig.ErrBadSignature
			}
			return nil
		}))
		for _, keys := range []struct {
			name  string
			keyOf func(int) int
		}{
			{"A key used once", func(i int) int { return i }},
			{"A key used five times", func(i int) int { return i / shortLease }},
			{"A long-lived key", func(int) int { return 0 }},
		} {
			b.record(keys.name+", singly", seconds, each(signClaims(n, keys.keyOf), 1, func(c []edsig.Claim) error {
				return c[0].Verify()
			}))
			b.record(keys.name+", in batches", seconds, each(signClaims(n, keys.keyOf), batchSize, func(c []edsig.Claim) error {
				return errors.Join(edsig.VerifyAll(c)...)
			}))
		}
	})
}

// yardstick is the mean time of one crypto/ed25519 check with every core busy. It
// shows how much of the machine is really there, which on a shared host varies.
func (b *bench) yardstick() float64 {
	c, each := signClaims(1, func(int) int { return 0 })[0], b.size(3000, 10)
	return typical(1, func() {
		inParallel(each*runtime.NumCPU(), func(int) { ed25519.Verify(c.Key[:], c.Message, c.Signature[:]) })
	}) / float64(each)
}

// signClaims signs n messages of a record's size under keys that no cache has seen.
func signClaims(n int, keyOf func(int) int) []edsig.Claim {
	claims, salt := make([]edsig.Claim, n), rand.Text()
	inParallel(n, func(i int) {
		key, message := keyFor(fmt.Sprint(salt, keyOf(i))), fmt.Appendf(nil, "%500d", i)
		claims[i] = edsig.Claim{Key: edsig.Public(key), Message: message, Signature: edsig.Sign(key, message)}
	})
	return claims
}
