package history_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

const longList = 2*history.MaxEntries + 5

// longServer has one long list, the stranger's, before a short trusted one.
func longServer() *server {
	var leaves []entry.Leaf
	for i := range uint64(longList) {
		leaves = append(leaves, memlog.Record(0, 1, i))
	}
	return newServer(append(leaves, memlog.Record(0, 0, 0), memlog.Record(0, 0, 1))...).sealNow()
}

func length(t *testing.T, h *history.History, key history.Key) int {
	t.Helper()
	list, err := must.Get(h.Verify(policy, now)).List(key)
	if errors.Is(err, history.ErrNotAnswered) {
		return -1
	}
	return len(list)
}

func TestOneRequestSuffices(t *testing.T) {
	s := smallServer().sealNow()
	h := must.Get(history.Collector{Fetch: s.fetch, Limit: 100}.Collect(history.ModelKey(memlog.Weights(0)), unused))
	for key, want := range map[history.Key]int{
		lease: 2, trusted: 3, stranger: 1, unused: 0, history.PairKey(memlog.Stream(3), memlog.Signer(0)): 1,
		history.SignerKey(memlog.Signer(0)): -1,
	} {
		if got := length(t, h, key); got != want || s.requests != 1 {
			t.Errorf("%s: %d entries after %d requests, want %d after one", key, got, s.requests, want)
		}
	}
}

func TestCollectLongLists(t *testing.T) {
	s, cut := longServer(), errors.New("network cut")
	spoilPages := func(spoil func(*history.History) error) func(history.Query) (*history.History, error) {
		return func(q history.Query) (*history.History, error) {
			h, err := s.fetch(q)
			if q.Before != 0 {
				err = spoil(h)
			}
			return h, err
		}
	}
	for name, c := range map[string]struct {
		collector history.Collector
		want      error
		strangers int
		requests  int
	}{
		"whole":        {history.Collector{Fetch: s.fetch, Limit: 1e6}, nil, longList, 3},
		"over limit":   {history.Collector{Fetch: s.fetch, Limit: longList - 1}, nil, -1, 1},
		"not followed": {history.Collector{Fetch: s.fetch, Limit: 1e6, Follow: func(key history.Key) bool { return key == trusted }}, nil, -1, 1},
		"cut":          {history.Collector{Limit: 1e6, Fetch: spoilPages(func(*history.History) error { return cut })}, cut, -1, 2},
		"drawn out": {history.Collector{Limit: 1e6, Fetch: spoilPages(func(h *history.History) error {
			h.Lists[0].Entries = h.Lists[0].Entries[history.MaxEntries-1:]
			return nil
		})}, nil, -1, 2},
		"another seal": {history.Collector{Limit: 1e6, Fetch: spoilPages(func(h *history.History) error {
			h.Seal.Index++
			return nil
		})}, history.ErrOtherSeal, -1, 2},
	} {
		s.requests = 0
		h, err := c.collector.Collect(lease)
		if got := length(t, h, stranger); !errors.Is(err, c.want) || got != c.strangers || s.requests != c.requests || length(t, h, trusted) != 2 {
			t.Errorf("%s: %d entries after %d requests: %v", name, got, s.requests, err)
		}
	}
}

// manyKeys fills eleven requests. Only the last key has entries.
func manyKeys() (keys []history.Key) {
	for i := range 11*history.MaxKeys - 1 {
		keys = append(keys, history.PairKey(memlog.Stream(100+i), memlog.Signer(0)))
	}
	return append(keys, trusted)
}

func TestCollectManyKeys(t *testing.T) {
	keys, cut := manyKeys(), errors.New("network cut")
	for name, c := range map[string]struct {
		spoil            func(history.Query, *history.History) error
		want             error
		proved, requests int
	}{
		"honest": {func(history.Query, *history.History) error { return nil }, nil, len(keys), 11},
		"silent": {func(q history.Query, h *history.History) error {
			if q.Seal != nil {
				h.Lists = nil
			}
			return nil
		}, nil, history.MaxKeys, 11},
		"one request cut": {func(q history.Query, _ *history.History) error {
			if slices.Contains(q.Keys, keys[200]) {
				return cut
			}
			return nil
		}, cut, 8 * history.MaxKeys, 9},
	} {
		s := smallServer().sealNow()
		h, err := history.Collector{Limit: 1e6, Fetch: func(q history.Query) (*history.History, error) {
			h := must.Get(s.fetch(q))
			return h, c.spoil(q, h)
		}}.Collect(keys...)
		proved := must.Get(h.Verify(policy, now)).Keys()
		if !errors.Is(err, c.want) || len(proved) != c.proved || s.requests != c.requests {
			t.Errorf("%s: %d lists after %d requests: %v", name, len(proved), s.requests, err)
		}
		if whole := name == "honest"; slices.Equal(proved, keys) != whole || (length(t, h, trusted) == 3) != whole {
			t.Errorf("%s: the last list has %d entries, or the order is wrong", name, length(t, h, trusted))
		}
	}
}

func TestTheFirstFalseListAmongManyIsReported(t *testing.T) {
	keys := manyKeys()
	h := must.Get(history.Collector{Limit: 1e6, Fetch: smallServer().sealNow().fetch}.Collect(keys...))
	for _, i := range []int{len(keys) - 1, 512, 511, 256, 255, 0} {
		h.Lists[i].Proof.Root[0] ^= 1
		if _, err := h.Verify(policy, now); !errors.Is(err, history.ErrInvalid) || !strings.Contains(err.Error(), keys[i].String()) {
			t.Errorf("list %d: %v", i, err)
		}
	}
}

func TestMerge(t *testing.T) {
	s := longServer()
	h := s.lookup(stranger)
	for length(t, h, stranger) < 0 {
		page := must.Get(s.fetch(history.Query{Keys: []history.Key{stranger}, Seal: &s.seal, Before: h.Lists[0].Entries[0].Index}))
		if err := errors.Join(h.Merge(page), h.Merge(page), h.Merge(s.lookup(lease))); err != nil {
			t.Fatal(err)
		}
	}
	if length(t, h, stranger) != longList || length(t, h, trusted) != 2 {
		t.Error("the merged history lacks entries")
	}
	if err := h.Merge(honest()); !errors.Is(err, history.ErrOtherSeal) {
		t.Error(err)
	}
}
