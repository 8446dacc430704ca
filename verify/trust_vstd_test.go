package verify

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestRootKeysSpeakOnlyForTheirDevices(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	name := func() (text string) {
		for range r.IntN(5) {
			text += string("ab"[r.IntN(2)])
		}
		return text
	}
	for range 200 {
		roots := make(RootKeys, r.IntN(8))
		for i := range roots {
			roots[i].Key = Key{byte(i)}
			for range r.IntN(3) {
				roots[i].Devices = append(roots[i].Devices, name()+strings.Repeat("*", r.IntN(2)))
			}
		}
		keysFor, found := roots.lookup(), map[string]Keys{}
		for range 20 {
			device := name()
			found[device] = keysFor(device)
		}
		for device, keys := range found {
			for _, root := range roots {
				want := len(root.Devices) == 0 || slices.ContainsFunc(root.Devices, func(pattern string) bool {
					prefix, open := strings.CutSuffix(pattern, "*")
					return pattern == device || open && strings.HasPrefix(device, prefix)
				})
				if slices.Contains(keys, root.Key) != want {
					t.Fatalf("a key for %q is trusted for %q: %t", root.Devices, device, !want)
				}
			}
		}
	}
}

func TestDevicesShareTheKeysForAll(t *testing.T) {
	var roots RootKeys
	roots.Add(Key{1}, Key{2})
	if keysFor := roots.lookup(); &keysFor("a")[0] != &keysFor("b")[0] {
		t.Error("each device has its own copy, so memory grows with devices times keys")
	}
}
