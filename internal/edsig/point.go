package edsig

import (
	"filippo.io/edwards25519"
	"filippo.io/edwards25519/field"
)

// A point is (x/z, y/z) in the extended coordinates of Hisil, Wong, Carter and
// Dawson (https://eprint.iacr.org/2008/522). Their fourth coordinate is left as
// the factors e and h, because only an addition needs it.
//
// The formulas are complete on this curve: they hold for every pair of points,
// whatever their order, and z is never zero.
type point struct{ x, y, z, e, h field.Element }

// An addend is a point made ready for addition: (y+x)/2, (y-x)/2 and dxy.
type addend struct{ sum, difference, product field.Element }

// fourD is 4d, where d = -121665/121666 is the curve's constant.
var fourD = func() *field.Element {
	one, d := new(field.Element).One(), new(field.Element)
	d.Invert(d.Mult32(one, 121666))
	return d.Negate(d.Mult32(d, 4*121665))
}()

func (p *point) setIdentity() {
	*p = point{}
	p.y.One()
	p.z.One()
}

func (p *point) set(q *edwards25519.Point) {
	x, y, z, t := q.ExtendedCoordinates()
	p.x, p.y, p.z, p.e = *x, *y, *z, *t
	p.h.One()
}

func (p *point) copyTo(q *edwards25519.Point) {
	if _, err := q.SetExtendedCoordinates(&p.x, &p.y, &p.z, new(field.Element).Multiply(&p.e, &p.h)); err != nil {
		panic("edsig: a point left the curve")
	}
}

func (p *point) double() {
	var xx, yy, f, g field.Element
	xx.Square(&p.x)
	yy.Square(&p.y)
	f.Square(&p.z)
	p.e.Square(p.e.Add(&p.x, &p.y))
	p.h.Add(&yy, &xx)
	p.e.Subtract(&p.e, &p.h)
	g.Subtract(&yy, &xx)
	f.Subtract(f.Add(&f, &f), &g)
	p.x.Multiply(&p.e, &f)
	p.y.Multiply(&p.h, &g)
	p.z.Multiply(&f, &g)
}

// add adds q to p or, if negate is 1, subtracts it. The sign is a coin toss, so
// it picks operands by index, where a branch would often be mispredicted.
func (p *point) add(q *addend, negate uint) {
	var a, b, c field.Element
	var fg [2]field.Element
	operands := [2]*field.Element{&q.sum, &q.difference}
	c.Multiply(&p.e, &p.h)
	a.Subtract(&p.y, &p.x)
	b.Add(&p.y, &p.x)
	a.Multiply(&a, operands[^negate&1])
	b.Multiply(&b, operands[negate&1])
	c.Multiply(&c, &q.product)
	p.e.Subtract(&b, &a)
	p.h.Add(&b, &a)
	fg[negate&1].Subtract(&p.z, &c)
	fg[^negate&1].Add(&p.z, &c)
	p.x.Multiply(&p.e, &fg[0])
	p.y.Multiply(&p.h, &fg[1])
	p.z.Multiply(&fg[0], &fg[1])
}

// encode returns the one canonical encoding of p, given the inverse of its z.
func (p *point) encode(inverse *field.Element) [32]byte {
	var x, y field.Element
	encoding := [32]byte(y.Multiply(&p.y, inverse).Bytes())
	encoding[31] |= byte(x.Multiply(&p.x, inverse).IsNegative()) << 7
	return encoding
}

// invertAll calls use with the inverse of each of n elements, none of them zero,
// at the price of one inversion in all. It needs n elements of scratch space.
func invertAll(scratch []field.Element, element func(i int) *field.Element, use func(i int, inverse field.Element)) {
	var product, inverse field.Element
	product.One()
	for i := range scratch {
		scratch[i] = product
		product.Multiply(&product, element(i))
	}
	product.Invert(&product)
	for i := len(scratch) - 1; i >= 0; i-- {
		inverse.Multiply(&product, &scratch[i])
		product.Multiply(&product, element(i))
		use(i, inverse)
	}
}
