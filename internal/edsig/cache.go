package edsig

import (
	"sync"
	"sync/atomic"

	"filippo.io/edwards25519"
	lru "github.com/hashicorp/golang-lru/v2"
)

// Every point starts with a small comb, which pays for itself by the second
// signature, and gets a larger one after about as many uses as that one needs
// to repay its cost.
var (
	smallShape = shape{blocks: 2, teeth: 5, spacing: 26} // 3 KB
	hotShape   = shape{blocks: 4, teeth: 8, spacing: 8}  // 49 KB
	baseShape  = shape{blocks: 3, teeth: 11, spacing: 8} // 295 KB
)

const (
	hotUses  = 48
	baseUses = 256

	// Together these bound the cache at 20 MB.
	maxRecentKeys = 2048
	maxHotKeys    = 256
)

// A cache holds the combs of the base point and of the keys seen lately.
//
// New keys compete only with each other. To push out one hot key, another must
// be used hotUses times, which is more work than building the lost comb again.
type cache struct {
	recent *lru.Cache[PublicKey, *recentKey]
	hot    *lru.Cache[PublicKey, *comb]

	baseUses             atomic.Uint64
	smallBase, largeBase func() *comb
}

type recentKey struct {
	comb *comb
	uses atomic.Uint64
}

func newCache() *cache {
	base := func(s shape) func() *comb {
		return sync.OnceValue(func() *comb { return newComb(edwards25519.NewGeneratorPoint(), s) })
	}
	c := &cache{smallBase: base(smallShape), largeBase: base(baseShape)}
	c.recent, _ = lru.New[PublicKey, *recentKey](maxRecentKeys) // fails only for a size below 1
	c.hot, _ = lru.New[PublicKey, *comb](maxHotKeys)
	return c
}

// base returns a comb of the base point, which is about to be used so many times.
func (c *cache) base(uses uint64) *comb {
	if c.baseUses.Load() >= baseUses || c.baseUses.Add(uses) >= baseUses {
		return c.largeBase()
	}
	return c.smallBase()
}

// negatedKey returns a comb of minus the key, which is about to be used so many
// times. Two callers may build the same comb at once; neither waits.
func (c *cache) negatedKey(key PublicKey, uses uint64) (*comb, error) {
	if hot, ok := c.hot.Get(key); ok {
		return hot, nil
	}
	total := uses
	if seen, ok := c.recent.Get(key); ok {
		total = seen.uses.Add(uses)
		if total < hotUses || total-uses >= hotUses { // only the caller that crosses the line promotes it
			return seen.comb, nil
		}
	}
	p, err := decodeKey(key)
	if err != nil {
		return nil, err
	}
	p.Negate(p)
	if total >= hotUses {
		hot := newComb(p, hotShape)
		c.recent.Remove(key)
		c.hot.Add(key, hot)
		return hot, nil
	}
	seen := &recentKey{comb: newComb(p, smallShape)}
	seen.uses.Store(uses)
	c.recent.Add(key, seen)
	return seen.comb, nil
}

func decodeKey(key PublicKey) (*edwards25519.Point, error) {
	p, err := new(edwards25519.Point).SetBytes(key[:])
	if err != nil {
		return nil, ErrNotAKey
	}
	if new(edwards25519.Point).MultByCofactor(p).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return nil, ErrSmallOrder
	}
	return p, nil
}
