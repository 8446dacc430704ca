package edsig

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"filippo.io/edwards25519"

	"github.com/anchord/anchord/internal/must"
)

func random(seed byte) *rand.ChaCha8 { return rand.NewChaCha8([32]byte{seed}) }

func randomBytes(rng *rand.ChaCha8, n int) []byte {
	b := make([]byte, n)
	must.Get(rng.Read(b))
	return b
}

func scalarOf(parts ...[]byte) *edwards25519.Scalar {
	digest := sha512.Sum512(slices.Concat(parts...))
	return must.Get(edwards25519.NewScalar().SetUniformBytes(digest[:]))
}

// torsion holds the eight points of small order: torsion[i] is i times one of order 8.
var torsion = func() (points [8]*edwards25519.Point) {
	generator := must.Get(new(edwards25519.Point).SetBytes(must.Get(hex.DecodeString(
		"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"))))
	points[0] = edwards25519.NewIdentityPoint()
	for i := 1; i < 8; i++ {
		points[i] = new(edwards25519.Point).Add(points[i-1], generator)
	}
	return points
}()

func mixed(s *edwards25519.Scalar, small uint8) *edwards25519.Point {
	p := new(edwards25519.Point).ScalarBaseMult(s)
	return p.Add(p, torsion[small%8])
}

// signAs signs with the secrets a and r, whatever encodings of their points it is given.
func signAs(a, r *edwards25519.Scalar, key, commitment, message []byte) Claim {
	s := edwards25519.NewScalar().MultiplyAdd(scalarOf(commitment, key, message), a, r)
	return Claim{Key: PublicKey(key), Message: message, Signature: Signature(slices.Concat(commitment, s.Bytes()))}
}

// signMixed adds points of small order to the key and to R. Every such signature
// passes a cofactored check, and about one in eight passes the exact one.
func signMixed(seed, message []byte, inKey, inR uint8) Claim {
	a, r := scalarOf(seed), scalarOf(seed, message, []byte("r"))
	return signAs(a, r, mixed(a, inKey).Bytes(), mixed(r, inR).Bytes(), message)
}

func littleEndian(n *big.Int) []byte {
	b := n.FillBytes(make([]byte, 32))
	slices.Reverse(b)
	return b
}

var order, _ = new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)

// oddEncodings lists the points of small order and every y from 0 to 18, in
// canonical and unreduced form and with either sign.
func oddEncodings() (encodings [][]byte) {
	for _, p := range torsion {
		encodings = append(encodings, p.Bytes())
	}
	for y := range int64(19) {
		unreduced := new(big.Int).Lsh(big.NewInt(1), 255)
		encodings = append(encodings, littleEndian(big.NewInt(y)), littleEndian(unreduced.Add(unreduced, big.NewInt(y-19))))
	}
	for _, e := range encodings {
		e = bytes.Clone(e)
		e[31] ^= 0x80
		encodings = append(encodings, e)
	}
	return encodings
}

// reference is the specification of Verify.
func reference(c Claim) error {
	p, err := new(edwards25519.Point).SetBytes(c.Key[:])
	switch {
	case err != nil:
		return ErrNotAKey
	case slices.ContainsFunc(torsion[:], func(t *edwards25519.Point) bool { return t.Equal(p) == 1 }):
		return ErrSmallOrder
	case !ed25519.Verify(c.Key[:], c.Message, c.Signature[:]):
		return ErrBadSignature
	}
	return nil
}

func combsOf(p *edwards25519.Point, tiers []tier) (combs []*comb) {
	for _, tier := range tiers {
		combs = append(combs, newComb(p, tier.shape))
	}
	return combs
}

var bases = sync.OnceValue(func() []*comb { return combsOf(edwards25519.NewGeneratorPoint(), baseTiers[:]) })

// agree runs the claims down every path, and returns how many are valid.
func agree(t *testing.T, claims []Claim) (valid int) {
	t.Helper()
	singly, together := newCache(), newCache().verifyAll(claims)
	combs := map[PublicKey][]*comb{}
	for i, claim := range claims {
		want := reference(claim)
		expect := func(path string, got error) {
			if !errors.Is(got, want) {
				t.Fatalf("%s: got %v, want %v, for key %x, message %x, signature %x",
					path, got, want, claim.Key[:], claim.Message, claim.Signature[:])
			}
		}
		expect("together", together[i])
		expect("singly", singly.verify(&claim))
		expect("shared cache", Verify(claim.Key, claim.Message, claim.Signature))
		cut := claim
		cut.Message, cut.Tail = claim.Message[:i%(len(claim.Message)+1)], claim.Message[i%(len(claim.Message)+1):]
		expect("in two parts", cut.Verify())
		if p, err := decodeKey(claim.Key); err == nil && combs[claim.Key] == nil {
			combs[claim.Key] = combsOf(p.Negate(p), keyTiers[:])
		}
		for _, key := range combs[claim.Key] {
			for _, base := range bases() {
				var r point
				err := claim.commitment(&r, base, key)
				if err == nil {
					err = claim.compare(&r, r.inverseZ())
				}
				expect(fmt.Sprint(base.shape, key.shape), err)
			}
		}
		if want == nil {
			valid++
		}
	}
	return valid
}

// honest returns n valid claims; keyOf numbers the key of each.
func honest(n int, keyOf func(i int) int) []Claim {
	rng, claims := random(1), make([]Claim, n)
	for i := range claims {
		private := ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%032d", keyOf(i)))
		message := randomBytes(rng, 500)
		claims[i] = Claim{Key: Public(private), Message: message, Signature: Sign(private, message)}
	}
	return claims
}

func TestHonestSignatures(t *testing.T) {
	for name, keyOf := range map[string]func(int) int{
		"leases of five":   func(i int) int { return i / 5 },
		"one key":          func(int) int { return 0 },
		"keys taking turn": func(i int) int { return i % 3 },
	} {
		if valid := agree(t, honest(300, keyOf)); valid != 300 {
			t.Errorf("%s: %d of 300 are valid", name, valid)
		}
	}
	if results := VerifyAll(nil); len(results) != 0 {
		t.Errorf("no claims gave %v", results)
	}
}

func TestEveryBitCounts(t *testing.T) {
	good := honest(1, func(int) int { return 0 })[0]
	var claims []Claim
	for bit := range 8 * (len(good.Signature) + len(good.Key)) {
		bad := good
		if at := bit / 8; at < len(bad.Signature) {
			bad.Signature[at] ^= 1 << (bit % 8)
		} else {
			bad.Key[at-len(bad.Signature)] ^= 1 << (bit % 8)
		}
		claims = append(claims, bad, good) // a bad claim must not harm its neighbour
	}
	if valid := agree(t, claims); valid != len(claims)/2 {
		t.Errorf("%d of %d are valid, want half", valid, len(claims))
	}
}

func TestMixedOrder(t *testing.T) {
	var claims []Claim
	for i := range 7 * 8 * 8 {
		claims = append(claims, signMixed([]byte{byte(i / 128)}, fmt.Append(nil, i), uint8(1+i/64), uint8(i)))
	}
	if valid := agree(t, claims); valid < len(claims)/16 || valid > len(claims)/4 {
		t.Errorf("%d of %d are valid, want about an eighth", valid, len(claims))
	}
}

func TestOddEncodings(t *testing.T) {
	a, zero := scalarOf([]byte("a")), edwards25519.NewScalar()
	var asKey, asR []Claim
	for _, encoding := range oddEncodings() {
		for i := range uint8(8) {
			asKey = append(asKey, signAs(zero, a, encoding, mixed(a, i).Bytes(), []byte{i}))
			asR = append(asR, signAs(a, zero, mixed(a, i).Bytes(), encoding, []byte{i}))
		}
	}
	if !slices.ContainsFunc(asKey, func(c Claim) bool { return ed25519.Verify(c.Key[:], c.Message, c.Signature[:]) }) {
		t.Error("no forgery under a small-order key passes crypto/ed25519, so the cases are wrong")
	}
	if valid := agree(t, asKey); valid != 0 {
		t.Errorf("%d signatures are valid under keys that nobody owns", valid)
	}
	if agree(t, asR) == 0 {
		t.Error("no signature with a canonical R of small order is valid")
	}
}

func TestUnreducedS(t *testing.T) {
	good := honest(1, func(int) int { return 0 })[0]
	bigEndian := bytes.Clone(good.Signature[32:])
	slices.Reverse(bigEndian)
	var claims []Claim
	for s := new(big.Int).SetBytes(bigEndian); s.BitLen() <= 256; s.Add(s, order) {
		claims = append(claims, good)
		copy(claims[len(claims)-1].Signature[32:], littleEndian(s))
	}
	if valid := agree(t, claims); valid != 1 || len(claims) < 15 {
		t.Errorf("%d of %d are valid, want the first alone", valid, len(claims))
	}
}

// A hash never gives these scalars, and nobody can sign for a key with a
// non-canonical encoding, so the arithmetic is held against the library's directly.
func TestCombsAtTheEdges(t *testing.T) {
	scalars := []*big.Int{big.NewInt(0), new(big.Int).Sub(order, big.NewInt(1)), new(big.Int).Sub(order, big.NewInt(2))}
	for bit := range uint(253) {
		power := new(big.Int).Lsh(big.NewInt(1), bit)
		scalars = append(scalars, power, new(big.Int).Sub(power, big.NewInt(1)))
	}
	points := []*edwards25519.Point{mixed(scalarOf(nil), 1)}
	for _, encoding := range oddEncodings() {
		if p, err := new(edwards25519.Point).SetBytes(encoding); err == nil {
			points = append(points, p)
		}
	}
	for tier, base := range bases() {
		s := keyTiers[tier].shape
		for n, p := range points {
			c := newComb(p, s)
			for i, k := range scalars {
				if n > 0 && i%64 != n%64 {
					continue
				}
				k := must.Get(edwards25519.NewScalar().SetCanonicalBytes(littleEndian(k)))
				var terms [2]term
				var sum point
				terms[0].set(base, k)
				terms[1].set(c, k)
				sum.setSum(&terms)
				want := new(edwards25519.Point).VarTimeDoubleScalarBaseMult(k, p, k).Bytes()
				if got := sum.encode(sum.inverseZ()); got != [32]byte(want) {
					t.Fatalf("shape %v, point %x, scalar %x: got %x, want %x", s, p.Bytes(), k.Bytes(), got, want)
				}
			}
		}
	}
}

func TestFloodSparesBusyKeys(t *testing.T) {
	c, rng, earnedAt := newCache(), random(2), keyTiers[1].earnedAt
	claims := honest(int(earnedAt), func(int) int { return 0 })
	c.verifyAll(claims[1:])
	if c.keys[1].Len() != 0 {
		t.Fatal("a key was promoted early")
	}
	c.verifyAll(claims[:1])
	for range 3 * keyTiers[0].kept { // half of them are points
		_, _ = c.negatedKey(PublicKey(randomBytes(rng, 32)), earnedAt-1)
	}
	if !c.keys[1].Contains(claims[0].Key) || c.keys[1].Len() != 1 || c.keys[0].Len() != keyTiers[0].kept {
		t.Errorf("after the flood, %d keys are busy and %d recent", c.keys[1].Len(), c.keys[0].Len())
	}
}

func TestEveryTierIsReached(t *testing.T) {
	c, claims := newCache(), honest(2, func(int) int { return 0 })
	claims[1].Message = nil
	for tier := range keyTiers {
		key := must.Get(c.negatedKey(claims[0].Key, keyTiers[tier].earnedAt))
		if base := c.base(baseTiers[tier].earnedAt); key.shape != keyTiers[tier].shape || base.shape != baseTiers[tier].shape {
			t.Errorf("tier %d has the shapes %v and %v", tier, key.shape, base.shape)
		}
		if got := c.verifyAll(claims); got[0] != nil || got[1] == nil {
			t.Errorf("tier %d gives %v for a good and a bad signature", tier, got)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	c, claims := newCache(), honest(400, func(i int) int { return i % 7 })
	for i := 0; i < len(claims); i += 3 {
		claims[i].Message = nil
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for i, err := range c.verifyAll(claims) {
				if alone := c.verify(&claims[i]); (err != nil) != (i%3 == 0) || !errors.Is(alone, err) {
					t.Errorf("claim %d: %v together, %v alone", i, err, alone)
				}
			}
		})
	}
	group.Wait()
}

func FuzzBytes(f *testing.F) {
	good := honest(1, func(int) int { return 0 })[0]
	f.Add(good.Key[:], good.Signature[:], good.Message)
	for _, encoding := range oddEncodings()[:12] {
		f.Add(encoding, encoding, []byte{})
	}
	f.Fuzz(func(t *testing.T, key, signature, message []byte) {
		claim := Claim{Message: message}
		copy(claim.Key[:], key)
		copy(claim.Signature[:], signature)
		agree(t, []Claim{claim, good})
	})
}

// FuzzSigned reaches what FuzzBytes cannot: signatures that are valid, or nearly.
func FuzzSigned(f *testing.F) {
	f.Add([]byte("seed"), []byte("message"), uint8(0), uint8(0), []byte{})
	f.Add([]byte("seed"), []byte("message"), uint8(4), uint8(4), []byte{31: 0x80})
	f.Fuzz(func(t *testing.T, seed, message []byte, inKey, inR uint8, damage []byte) {
		claim := signMixed(seed, message, inKey, inR)
		damaged := claim
		for i, b := range damage {
			damaged.Signature[i%len(damaged.Signature)] ^= b
		}
		agree(t, []Claim{claim, damaged})
	})
}

func BenchmarkVerify(b *testing.B) {
	const n = 20480 // enough new keys to outrun the cache
	for _, load := range []struct {
		name  string
		keyOf func(int) int
	}{
		{"new keys", func(i int) int { return i }},
		{"leases of five", func(i int) int { return i / 5 }},
		{"64 keys", func(i int) int { return i % 64 }},
		{"one key", func(int) int { return 0 }},
	} {
		claims := sync.OnceValue(func() []Claim { return honest(n, load.keyOf) })
		run := func(path string, size int, check func([]Claim)) {
			b.Run(load.name+"/"+path, func(b *testing.B) {
				all := claims()
				b.ReportAllocs()
				b.ResetTimer()
				for i := 0; i < b.N; i += size {
					check(all[i%n:][:size])
				}
			})
		}
		run("stdlib", 1, func(c []Claim) { ed25519.Verify(c[0].Key[:], c[0].Message, c[0].Signature[:]) })
		run("singly", 1, func(c []Claim) { _ = Verify(c[0].Key, c[0].Message, c[0].Signature) })
		run("together", 256, func(c []Claim) { VerifyAll(c) })
	}
}
