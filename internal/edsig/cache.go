package edsig

import (
	"sync"
	"sync/atomic"

	"filippo.io/edwards25519"
	lru "github.com/hashicorp/golang-lru/v2"
)

// A tier is a size of comb. Every point starts with a small one, which pays for
// itself by the second signature, and earns a larger one after about as many
// uses as that one needs to repay its cost.
type tier struct {
	shape
	earnedAt uint64 // Uses of the tier below.
	kept     int
}

// Together these bound the cache at 54 MB.
var (
	keyTiers = [...]tier{
		{shape{blocks: 2, teeth: 5, spacing: 26}, 0, 2048},  // 3 KB each
		{shape{blocks: 4, teeth: 8, spacing: 8}, 48, 256},   // 49 KB
		{shape{blocks: 3, teeth: 11, spacing: 8}, 1024, 96}, // 295 KB
	}
	baseTiers = [len(keyTiers)]tier{
		keyTiers[0],
		{shape: keyTiers[2].shape, earnedAt: 256},
		{shape: shape{blocks: 2, teeth: 16, spacing: 8}, earnedAt: 20_000}, // 6 MB
	}
)

// A cache holds the combs of the base point and of the keys seen lately.
//
// Keys compete only within their tier, so new keys cannot push out a busy one.
type cache struct {
	keys      [len(keyTiers)]*lru.Cache[PublicKey, *counted]
	firstBase func() *counted
	grownBase atomic.Pointer[counted]
}

// counted is a comb on its way to the next tier.
type counted struct {
	*comb
	tier int
	uses atomic.Uint64
}

func newCounted(p *edwards25519.Point, tiers *[len(keyTiers)]tier, tier int) *counted {
	return &counted{comb: newComb(p, tiers[tier].shape), tier: tier}
}

// use counts uses, and reports to one caller that they have earned the next tier.
// The others go on with this comb, so that nobody waits.
func (c *counted) use(uses uint64, tiers *[len(keyTiers)]tier) (earned bool) {
	if c.tier+1 == len(tiers) {
		return false
	}
	total, step := c.uses.Add(uses), tiers[c.tier+1].earnedAt
	return total/step > (total-uses)/step
}

func newCache() *cache {
	c := &cache{firstBase: sync.OnceValue(func() *counted { return newCounted(edwards25519.NewGeneratorPoint(), &baseTiers, 0) })}
	for i, tier := range keyTiers {
		c.keys[i], _ = lru.New[PublicKey, *counted](tier.kept) // fails only for a size below 1
	}
	return c
}

// base returns a comb of the base point, which is about to be used so many times.
func (c *cache) base(uses uint64) *comb {
	grown := c.grownBase.Load()
	base := grown
	if base == nil {
		base = c.firstBase()
	}
	if base.use(uses, &baseTiers) {
		base = newCounted(edwards25519.NewGeneratorPoint(), &baseTiers, base.tier+1)
		c.grownBase.CompareAndSwap(grown, base)
	}
	return base.comb
}

// negatedKey returns a comb of minus the key, which is about to be used so many
// times. Two callers may build the same comb at once; neither waits.
func (c *cache) negatedKey(key PublicKey, uses uint64) (*comb, error) {
	tier := 0
	if found := c.largest(key); found != nil {
		if !found.use(uses, &keyTiers) {
			return found.comb, nil
		}
		tier = found.tier + 1
	} else if uses >= keyTiers[1].earnedAt {
		tier = 1
	}
	p, err := decodeKey(key)
	if err != nil {
		return nil, err
	}
	built := newCounted(p.Negate(p), &keyTiers, tier)
	built.uses.Store(uses)
	c.keys[tier].Add(key, built)
	return built.comb, nil
}

func (c *cache) largest(key PublicKey) *counted {
	for tier := len(c.keys) - 1; tier >= 0; tier-- {
		if found, ok := c.keys[tier].Get(key); ok {
			return found
		}
	}
	return nil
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
