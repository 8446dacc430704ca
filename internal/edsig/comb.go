package edsig

import (
	"encoding/binary"
	"slices"

	"filippo.io/edwards25519"
	fp "github.com/cloudflare/circl/math/fp25519"
)

// A shape says how a comb trades memory for time. A multiplication takes
// blocks*spacing additions and spacing-1 doublings, from a table of
// blocks<<(teeth-1) addends. The product of all three must be at least 253, the
// length of a scalar, and at most 300; see also maxTeeth and maxAdditions.
type shape struct{ blocks, teeth, spacing uint }

// A comb is a table of multiples of one point P, for the signed multi-comb
// method of https://eprint.iacr.org/2012/309, section 3.3.
//
// Any odd k below 2^n is the sum of ±2^i over all i < n. One addend accounts for
// `teeth` of those terms, lying `spacing` bits apart, and the table holds one
// for each choice of their signs with the last positive; subtraction gives the
// other half. The scalar is never reduced or replaced by an equivalent one, so
// the result is exact even if P lies outside the prime-order subgroup.
type comb struct {
	shape
	addends []addend // block by block, then P itself
}

func newComb(p *edwards25519.Point, s shape) *comb {
	perBlock := 1 << (s.teeth - 1)
	c := &comb{s, make([]addend, int(s.blocks)*perBlock+1)}
	// A new key's comb is built on the stack.
	multiples := slices.Grow(make([]point, 0, 16), perBlock)[:perBlock]
	twoZs := slices.Grow(make([]fp.Elt, 0, groupSize), len(c.addends))[:len(c.addends)]
	stage := func(i int, p *point) {
		c.addends[i].sum, c.addends[i].difference = p.y, p.x
		fp.Add(&twoZs[i], &p.z, &p.z)
	}
	var (
		tooth point
		plain scaled
		steps [maxTeeth]scaled // Twice each tooth, which turns its sign from - to +.
	)
	tooth.set(p)
	stage(len(c.addends)-1, &tooth)
	for block := range s.blocks {
		first := &multiples[0]
		first.setIdentity()
		for t := range s.teeth {
			if block+t > 0 {
				for range s.spacing - 1 {
					tooth.double()
				}
			}
			plain.set(&tooth)
			if tooth.double(); t == s.teeth-1 {
				first.addScaled(&plain, 0)
			} else {
				first.addScaled(&plain, 1)
				steps[t].set(&tooth)
			}
		}
		for t := range s.teeth - 1 {
			for i := range 1 << t {
				multiples[1<<t+i] = multiples[i]
				multiples[1<<t+i].addScaled(&steps[t], 0)
			}
		}
		for i := range multiples {
			stage(int(block)*perBlock+i, &multiples[i])
		}
	}
	invertAll(twoZs)
	for i := range c.addends {
		c.addends[i].finish(&twoZs[i])
	}
	return c
}

// finish makes an addend of the Y and X that it holds, given the inverse of 2Z.
func (a *addend) finish(inverse *fp.Elt) {
	fp.Mul(&a.sum, &a.sum, inverse)
	fp.Mul(&a.difference, &a.difference, inverse)
	fp.Mul(&a.product, &a.sum, &a.difference)
	fp.Mul(&a.product, &a.product, &twoD)
	fp.Add(&a.product, &a.product, &a.product)
	fp.AddSub(&a.sum, &a.difference)
}

const (
	maxTeeth     = 16
	maxAdditions = 52 // Bounds blocks*spacing.
)

// A term is a multiple of a comb's point, as the addends that make it up.
type term struct {
	*comb
	even   bool // the picks make up the next odd multiple
	picks  [maxAdditions]*addend
	negate [maxAdditions]uint8
	loaded byte
}

// set chooses the addends of k times c's point. They are touched in one pass so
// that the cache misses of a large table overlap.
func (m *term) set(c *comb, k *edwards25519.Scalar) {
	m.comb = c
	// The signs of k|1 are the bits of k>>1, under a top bit of 1.
	var bits [40]byte
	copy(bits[:], k.Bytes())
	m.even = bits[0]&1 == 0
	top := c.blocks * c.teeth * c.spacing
	bits[top/8] |= 1 << (top % 8)

	var indices [maxAdditions]uint
	last := (c.teeth - 1) % maxTeeth
	for block := range c.blocks {
		// Four columns are gathered at once, each in 16 bits of one word.
		for column := uint(0); column < c.spacing; column += 4 {
			var lanes uint64
			for t := c.teeth; t > 0; t-- {
				at := 1 + (block*c.teeth+t-1)*c.spacing + column
				four := uint64(binary.LittleEndian.Uint16(bits[at/8:])) >> (at % 8) & 15
				lanes = lanes<<1 | four*0x0000_2000_4000_8001&0x0001_0001_0001_0001
			}
			for i := block*c.spacing + column; i < block*c.spacing+min(column+4, c.spacing); i++ {
				signs := uint(lanes)
				negate := ^signs >> last & 1
				indices[i], m.negate[i] = block<<last|(signs^-negate)&(1<<last-1), uint8(negate)
				lanes >>= 16
			}
		}
	}
	var loaded byte
	for i, index := range indices[:c.blocks*c.spacing] {
		pick := &c.addends[index]
		m.picks[i], loaded = pick, loaded^pick.sum[0]^pick.product[31]
	}
	m.loaded = loaded // So that the loads are not optimised away.
}

// setSum sets p to the sum of two terms, which share their doublings.
func (p *point) setSum(terms *[2]term) {
	started := false
	for column := max(terms[0].spacing, terms[1].spacing) - 1; ; column-- {
		for t := range terms {
			if m := &terms[t]; column < m.spacing {
				for i := column; i < m.blocks*m.spacing; i += m.spacing {
					if started {
						p.add(m.picks[i], uint(m.negate[i]))
					} else {
						p.setAddend(m.picks[i], uint(m.negate[i]))
						started = true
					}
				}
			}
		}
		if column == 0 {
			break
		}
		p.double()
	}
	for t := range terms {
		if m := &terms[t]; m.even {
			p.add(&m.addends[len(m.addends)-1], 1)
		}
	}
}
