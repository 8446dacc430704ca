package edsig

import (
	"encoding/binary"
	"math/big"
	"testing"

	fp "github.com/cloudflare/circl/math/fp25519"
)

// Random signatures never reach the carries at the top of the range, so the
// field is held against math/big on every mix of extreme limbs.
func TestFieldCarries(t *testing.T) {
	var operands []fp.Elt
	for _, low := range []uint64{0, 1, 18, 19, 37, 38, 1<<64 - 39, 1<<64 - 38, 1<<64 - 20, 1<<64 - 19, 1<<64 - 1} {
		for _, middle := range [][2]uint64{{0, 0}, {0, 1<<64 - 1}, {1<<64 - 1, 0}, {1<<64 - 1, 1<<64 - 1}} {
			for _, top := range []uint64{0, 1<<63 - 1, 1 << 63, 1<<64 - 1} {
				limbs, _ := binary.Append(nil, binary.LittleEndian, []uint64{low, middle[0], middle[1], top})
				operands = append(operands, fp.Elt(limbs))
			}
		}
	}
	for _, x := range operands {
		var inverse fp.Elt
		if fp.Inv(&inverse, &x); !fp.IsZero(&inverse) && invert(x) != inverse {
			t.Fatalf("the inverse of %s is %s, not %s", x, inverse, invert(x))
		}
		for _, y := range operands {
			got := [6]fp.Elt{4: x, 5: y}
			fp.Add(&got[0], &x, &y)
			fp.Sub(&got[1], &x, &y)
			fp.Mul(&got[2], &x, &y)
			fp.Sqr(&got[3], &x)
			fp.AddSub(&got[4], &got[5])
			a, b := toInt(x), toInt(y)
			sum, difference := new(big.Int).Add(a, b), new(big.Int).Sub(a, b)
			for i, want := range []*big.Int{sum, difference, new(big.Int).Mul(a, b), new(big.Int).Mul(a, a), sum, difference} {
				if fp.Modp(&got[i]); toInt(got[i]).Cmp(want.Mod(want, prime)) != 0 {
					t.Fatalf("operation %d on %s and %s gave %s", i, x, y, got[i])
				}
			}
		}
	}
}
