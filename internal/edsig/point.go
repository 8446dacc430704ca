package edsig

import (
	"math/big"
	"slices"

	"filippo.io/edwards25519"
	fp "github.com/cloudflare/circl/math/fp25519"
)

// A point is (x/z, y/z) in the extended coordinates of Hisil, Wong, Carter and
// Dawson (https://eprint.iacr.org/2008/522). Their fourth coordinate is left as
// the factors e and h, because only an addition needs it.
//
// The formulas are complete on this curve: they hold for every pair of points,
// whatever their order, and z is never zero.
//
// The field is CIRCL's, which multiplies a quarter sooner than edwards25519's.
type point struct{ x, y, z, e, h fp.Elt }

// An addend is a point made ready for addition: (y+x)/2, (y-x)/2 and dxy.
type addend struct{ sum, difference, product fp.Elt }

var one = fp.Elt{1}

// twoD is 2d, where d = -121665/121666 is the curve's constant.
var twoD = func() (d fp.Elt) {
	small := func(n int) *fp.Elt { return &fp.Elt{byte(n), byte(n >> 8), byte(n >> 16)} }
	fp.Inv(&d, small(121666))
	fp.Mul(&d, &d, small(2*121665))
	fp.Neg(&d, &d)
	return d
}()

func (p *point) setIdentity() { *p = point{y: one, z: one} }

func (p *point) set(q *edwards25519.Point) {
	x, y, z, t := q.ExtendedCoordinates()
	*p = point{fp.Elt(x.Bytes()), fp.Elt(y.Bytes()), fp.Elt(z.Bytes()), fp.Elt(t.Bytes()), one}
}

// setAddend sets p to q or, if negate is 1, to minus q.
func (p *point) setAddend(q *addend, negate uint) {
	operands := [2]*fp.Elt{&q.sum, &q.difference}
	p.y, p.x, p.z = *operands[negate&1], *operands[^negate&1], one
	fp.AddSub(&p.y, &p.x)
	p.e, p.h = p.x, p.y
}

func (p *point) double() {
	var g, f fp.Elt
	fp.Add(&p.e, &p.x, &p.y)
	fp.Sqr(&p.h, &p.y)
	fp.Sqr(&g, &p.x)
	fp.Sqr(&f, &p.z)
	fp.Sqr(&p.e, &p.e)
	fp.AddSub(&p.h, &g)
	fp.Add(&f, &f, &f)
	fp.Sub(&p.e, &p.e, &p.h)
	fp.Sub(&f, &f, &g)
	fp.Mul(&p.y, &p.h, &g)
	fp.Mul(&p.x, &p.e, &f)
	fp.Mul(&p.z, &f, &g)
}

// add adds q to p or, if negate is 1, subtracts it. The sign is a coin toss, so
// it picks operands by index, where a branch would often be mispredicted.
func (p *point) add(q *addend, negate uint) {
	operands := [2]*fp.Elt{&q.sum, &q.difference}
	var sums [2]fp.Elt // z+c and z-c.
	fp.Mul(&sums[1], &p.e, &p.h)
	fp.AddSub(&p.y, &p.x)
	fp.Mul(&p.e, &p.x, operands[^negate&1])
	fp.Mul(&p.h, &p.y, operands[negate&1])
	fp.Mul(&sums[1], &sums[1], &q.product)
	fp.AddSub(&p.h, &p.e)
	sums[0] = p.z
	fp.AddSub(&sums[0], &sums[1])
	fp.Mul(&p.x, &p.e, &sums[^negate&1])
	fp.Mul(&p.y, &p.h, &sums[negate&1])
	fp.Mul(&p.z, &sums[0], &sums[1])
}

// A scaled is a point's addend times twice its z, which takes no inversion to make.
type scaled struct {
	addend
	twoZ fp.Elt
}

func (s *scaled) set(q *point) {
	s.sum, s.difference = q.y, q.x
	fp.AddSub(&s.sum, &s.difference)
	fp.Mul(&s.product, &q.e, &q.h)
	fp.Mul(&s.product, &s.product, &twoD)
	fp.Add(&s.twoZ, &q.z, &q.z)
}

func (p *point) addScaled(q *scaled, negate uint) {
	fp.Mul(&p.z, &p.z, &q.twoZ)
	p.add(&q.addend, negate)
}

// encode returns the one canonical encoding of p, given the inverse of its z.
func (p *point) encode(inverse *fp.Elt) [32]byte {
	var x, y fp.Elt
	fp.Mul(&x, &p.x, inverse)
	fp.Mul(&y, &p.y, inverse)
	fp.Modp(&x)
	fp.Modp(&y)
	y[31] |= x[0] << 7
	return y
}

func (p *point) inverseZ() *fp.Elt { return new(invert(p.z)) }

var prime = toInt(fp.P())

func toInt(x fp.Elt) *big.Int {
	slices.Reverse(x[:])
	return new(big.Int).SetBytes(x[:])
}

// invert returns 1/x for an x that is not zero. Euclid's algorithm takes half the
// time of fp.Inv, which is written for secrets.
func invert(x fp.Elt) (inverse fp.Elt) {
	new(big.Int).ModInverse(toInt(x), prime).FillBytes(inverse[:])
	slices.Reverse(inverse[:])
	return inverse
}

// invertAll replaces each element, none of them zero, by its inverse, at the price of one inversion in all.
func invertAll(elements []fp.Elt) {
	before := append(make([]fp.Elt, 0, groupSize), elements...) // The product of those before each.
	product := one
	for i := range elements {
		before[i] = product
		fp.Mul(&product, &product, &elements[i])
	}
	inverse := invert(product)
	for i := len(elements) - 1; i >= 0; i-- {
		element := elements[i]
		fp.Mul(&elements[i], &inverse, &before[i])
		fp.Mul(&inverse, &inverse, &element)
	}
}
