package index

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

var (
	testLimits = limits{window: 32, saveEvery: 100, keptSeals: 4, maxVersions: 1000}
	now        = memlog.Epoch.Add(1000 * time.Hour)
	lease      = history.StreamKey(memlog.Stream(0))
	trusted    = history.PairKey(memlog.Stream(0), memlog.Signer(0))
	errDisk    = errors.New("disk error")
)

// A flakyLog lets a test spoil reads of leaves.
type flakyLog struct {
	*memlog.Log
	spoil func(leaves [][]byte) ([][]byte, error)
}

func (l *flakyLog) Leaves(ctx context.Context, from, to uint64) ([][]byte, error) {
	leaves, err := l.Log.Leaves(ctx, from, to)
	if l.spoil != nil && err == nil {
		return l.spoil(leaves)
	}
	return leaves, err
}

// A frontEnd is an index with the sealer's part played by the test.
type frontEnd struct {
	*Index
	t    testing.TB
	log  *flakyLog
	path string
}

func start(t testing.TB, log *memlog.Log, limits limits) *frontEnd {
	return startAt(t, log, limits, filepath.Join(t.TempDir(), "index.db"))
}

func startAt(t testing.TB, log *memlog.Log, limits limits, path string) *frontEnd {
	f := &frontEnd{t: t, log: &flakyLog{Log: log}, path: path}
	f.Index = must.Get(open(t.Context(), path, f.log, nil, limits))
	t.Cleanup(func() { f.file.db.Close() })
	return f
}

func (f *frontEnd) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// crash restarts without saving.
func (f *frontEnd) crash() *frontEnd {
	f.must(f.file.db.Close())
	return startAt(f.t, f.log.Log, f.limits, f.path)
}

func (f *frontEnd) restart() *frontEnd {
	f.must(f.Close())
	return f.crash()
}

func (f *frontEnd) catchUp() {
	f.t.Helper()
	f.must(f.Advance(f.t.Context(), f.log.Size()))
}

func (f *frontEnd) mapRoot() (size uint64, root entry.Hash) {
	size = f.log.Size()
	return size, must.Get(f.MapRoot(f.t.Context(), f.log.Checkpoint(size)))
}

func (f *frontEnd) seal() uint64 {
	index := f.log.Seal(f.mapRoot())
	f.catchUp()
	return index
}

func (f *frontEnd) fetch(q history.Query) (*history.History, error) {
	return f.Lookup(f.t.Context(), q, f.log.Published)
}

func (f *frontEnd) under(seal uint64, keys ...history.Key) (*history.History, error) {
	return f.fetch(history.Query{Keys: keys, Seal: &seal})
}

func (f *frontEnd) grow(r *rand.Rand, entries int) {
	for range entries {
		f.log.Append(memlog.Random(r, 40))
	}
}

// scan finds a key's list among the first size entries, the slow way.
func scan(log *memlog.Log, key history.Key, size uint64) (list []uint64) {
	seen := map[history.Key]bool{}
	for i, data := range must.Get(log.Leaves(context.Background(), 0, size)) {
		leaf := must.Get(entry.Parse(data))
		pair := history.PairKey(leaf.Stream, leaf.Signer)
		if key.Lists(&leaf) && (key.Kind == history.Pair || !seen[pair]) {
			list = append(list, uint64(i))
		}
		seen[pair] = true
	}
	return list
}

func indices(entries []entry.Logged) (indices []uint64) {
	for _, logged := range entries {
		indices = append(indices, logged.Index)
	}
	return indices
}

// verify holds an answer against the policy, and each of the keys' lists against the log itself.
func (f *frontEnd) verify(h *history.History, keys ...history.Key) *history.Proved {
	f.t.Helper()
	proved := must.Get(h.Verify(f.log.Policy, now))
	for _, key := range keys {
		list, err := proved.List(key)
		if want := scan(f.log.Log, key, proved.Sealed.Size); err != nil || !slices.Equal(indices(list), want) {
			f.t.Errorf("%s: got %v, want %v: %v", key, indices(list), want, err)
		}
	}
	return proved
}

func (f *frontEnd) verifyLatest(keys ...history.Key) *history.Proved {
	f.t.Helper()
	return f.verify(must.Get(f.fetch(history.Query{Keys: keys})), keys...)
}

func randomKeys(r *rand.Rand) (keys []history.Key) {
	for kind := range history.KeyKind(4) {
		leaf := memlog.Random(r, 44)
		key, _ := history.KeyOf(kind, &leaf)
		keys = append(keys, key)
	}
	return keys
}

// TestFrontEnds has two indexes seal one log in any order, through crashes and restarts.
func TestFrontEnds(t *testing.T) {
	for seed := range uint64(4) {
		r, log, limits := rand.New(rand.NewPCG(seed, 0)), memlog.New(), testLimits
		limits.window = 200
		ends := []*frontEnd{start(t, log, limits), start(t, log, limits)}
		var sealed []uint64
		for range 25 {
			first, second := ends[0], ends[1]
			first.grow(r, r.IntN(30))
			size, root := first.mapRoot()
			first.grow(r, r.IntN(30))
			sealed = append(sealed, second.seal())
			first.grow(r, r.IntN(3))
			late := log.Seal(size, root)
			switch r.IntN(6) {
			case 0:
				ends[0] = first.crash()
			case 1:
				ends[0] = first.restart()
			}
			for _, f := range ends {
				f.catchUp()
				keys := randomKeys(r)
				f.verify(must.Get(f.under(late, keys...)), keys...)
				if proved := f.verifyLatest(keys...); proved.Sealed.Size < size {
					t.Fatalf("answered under size %d after a seal of %d", proved.Sealed.Size, size)
				}
			}
			ends[0], ends[1] = ends[1], ends[0]
		}
		for _, f := range ends {
			for _, seal := range sealed {
				if first := must.Get(f.FirstSealCovering(t.Context(), seal-1)); first.Index != seal {
					t.Errorf("entry %d is first covered at %d, want %d", seal-1, first.Index, seal)
				}
			}
			if _, err := f.FirstSealCovering(t.Context(), log.Size()-1); !errors.Is(err, ErrNoSeal) {
				t.Error(err)
			}
			f.requireSound()
		}
	}
}

func TestEmptyAndUnsealedLogs(t *testing.T) {
	f := start(t, memlog.New(), testLimits)
	f.verifyLatest(lease)
	f.log.Append(memlog.Record(0, 0, 0))
	f.catchUp()
	if _, err := f.fetch(history.Query{Keys: []history.Key{lease}}); !errors.Is(err, ErrNoSeal) || !f.Status().Unsealed() {
		t.Errorf("before any seal: %v", err)
	}
	f.seal()
	if _, err := f.Lookup(t.Context(), history.Query{Keys: []history.Key{lease}}, func() []byte { return f.log.Note(1) }); !errors.Is(err, ErrNoSeal) {
		t.Errorf("under a checkpoint that lacks the seal: %v", err)
	}
	if status := f.Status(); status.Unsealed() || status.Counts != [5]uint64{entry.Record: 1, entry.Seal: 1} || status.Keys != 4 {
		t.Errorf("%+v", status)
	}
}

func TestIdleLogIsDatedByOuterCheckpoint(t *testing.T) {
	f := start(t, memlog.New(), testLimits)
	f.log.Append(memlog.Record(0, 0, 0))
	size, root := f.mapRoot()
	for range 3 {
		f.log.Seal(size, root)
		if f.catchUp(); !f.verifyLatest(lease).AsOf.Equal(memlog.CosignedAt(f.log.Size())) {
			t.Error("only seals follow, but the outer checkpoint does not date the history")
		}
	}
	if f.log.Append(memlog.Record(0, 0, 1)); !f.verifyLatest(lease).AsOf.Equal(memlog.CosignedAt(size)) {
		t.Error("evidence follows, but the sealed checkpoint does not date the history")
	}
}

func TestAnswersWhileTheNextSealIsUnpublished(t *testing.T) {
	r, f := rand.New(rand.NewPCG(1, 1)), start(t, memlog.New(), testLimits)
	f.grow(r, 50)
	first := f.seal()
	for range 3 * testLimits.keptSeals { // Seals that never reach the log.
		f.grow(r, 50)
		f.mapRoot()
	}
	size, root := f.mapRoot()
	f.grow(r, 500)
	for _, restart := range []func(*frontEnd) *frontEnd{(*frontEnd).crash, (*frontEnd).restart} {
		f.catchUp()
		if f = restart(f); f.verifyLatest(randomKeys(r)...).Seal.Index != first {
			t.Error("not under the published seal")
		}
	}
	second := f.log.Seal(size, root)
	for _, f := range []*frontEnd{f, start(t, f.log.Log, testLimits)} {
		if f.catchUp(); f.verifyLatest(randomKeys(r)...).Seal.Index != second {
			t.Error("not under the late seal")
		}
	}
}

func TestOldSealsExpireButPagesDoNot(t *testing.T) {
	r, f := rand.New(rand.NewPCG(2, 2)), start(t, memlog.New(), testLimits)
	f.log.Append(memlog.Record(0, 0, 0), memlog.Record(0, 0, 1), memlog.Record(1, 0, 0))
	old := f.seal()
	for range testLimits.keptSeals + 1 {
		f.verify(must.Get(f.under(old, lease)), lease, trusted)
		f.grow(r, 100)
		f.seal()
	}
	page := func(key history.Key, before uint64) history.Query {
		return history.Query{Keys: []history.Key{key}, Seal: &old, Before: before}
	}
	if h := must.Get(f.fetch(page(trusted, 1))); len(h.Lists[0].Entries) != 1 {
		t.Errorf("page: %+v", h.Lists)
	}
	for name, c := range map[string]struct {
		query history.Query
		want  error
	}{
		"expired":               {page(lease, 0), ErrSealExpired},
		"not a seal":            {history.Query{Keys: []history.Key{lease}, Seal: new(uint64(0))}, ErrBadQuery},
		"a seal to come":        {history.Query{Keys: []history.Key{lease}, Seal: new(f.log.Size())}, ErrNoSeal},
		"another list's entry":  {page(trusted, 2), ErrBadQuery},
		"not first of its pair": {page(lease, 1), ErrBadQuery},
		"beyond the seal":       {page(trusted, 3), ErrBadQuery},
	} {
		if _, err := f.fetch(c.query); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestVersionsAreBounded(t *testing.T) {
	r, limits := rand.New(rand.NewPCG(3, 3)), testLimits
	limits.keptSeals, limits.maxVersions = 1000, 300
	f := start(t, memlog.New(), limits)
	for range 50 {
		f.grow(r, 100)
		if f.seal(); f.m.Versions() > 2*limits.maxVersions {
			t.Fatalf("%d versions", f.m.Versions())
		}
	}
	f.verifyLatest(randomKeys(r)...)
}

func TestFalseSealIsReportedAndNeverServed(t *testing.T) {
	f := start(t, memlog.New(), testLimits)
	f.log.Append(memlog.Record(0, 0, 0))
	size, root := f.mapRoot()
	honest, lie := f.log.Seal(size, root), f.log.Seal(size, entry.Hash{1})
	if err := f.Advance(t.Context(), f.log.Size()); !errors.Is(err, history.ErrFalseSeal) {
		t.Errorf("Advance: %v", err)
	}
	if f.catchUp(); f.verifyLatest(lease).Seal.Index != honest {
		t.Error("not under the honest seal")
	}
	if _, err := f.under(lie, lease); !errors.Is(err, history.ErrFalseSeal) {
		t.Errorf("Lookup: %v", err)
	}
	if _, err := f.check(); !errors.Is(err, history.ErrFalseSeal) {
		t.Errorf("Check: %v", err)
	}
}

func TestMisreadLeafIsNeverSealedOrSaved(t *testing.T) {
	for _, entries := range []int{10, 300} { // Found by MapRoot, and by a save.
		r, f := rand.New(rand.NewPCG(4, 4)), start(t, memlog.New(), testLimits)
		f.grow(r, entries)
		f.log.spoil = func(leaves [][]byte) ([][]byte, error) {
			leaves[0] = leaves[1]
			return leaves, nil
		}
		if _, err := f.MapRoot(t.Context(), f.log.Checkpoint(f.log.Size())); !errors.Is(err, ErrMismatch) {
			t.Fatal(err)
		}
		f = f.restart()
		f.seal()
		f.requireSound()
	}
}

// TestReadErrors fails each read of the log in turn.
func TestReadErrors(t *testing.T) {
	r, log := rand.New(rand.NewPCG(5, 5)), memlog.New()
	sealer := start(t, log, testLimits)
	for range 3 {
		sealer.grow(r, 200)
		sealer.seal()
	}
	for failing, reads := 0, 1; failing < reads; failing++ {
		f := start(t, log, testLimits)
		reads = 0
		f.log.spoil = func(leaves [][]byte) ([][]byte, error) {
			if reads++; reads-1 != failing {
				return leaves, nil
			} else if failing%2 == 0 {
				return leaves[1:], nil
			}
			return nil, errDisk
		}
		var h *history.History
		err := f.Advance(t.Context(), log.Size())
		if err == nil {
			h, err = f.fetch(history.Query{Keys: []history.Key{lease}})
		}
		if (err != nil) != (failing < reads) || (err != nil && h != nil) {
			t.Fatalf("read %d of %d failed, and the error is %v", failing, reads, err)
		}
		f.log.spoil = nil
		f.catchUp()
		f.verifyLatest(lease, trusted)
	}
}

func TestFloodsDoNotCrowdOutTheTrustedSigner(t *testing.T) {
	f := start(t, memlog.New(), defaultLimits)
	f.log.Append(memlog.Record(0, 0, 0))
	for i := range history.MaxEntries + 100 {
		f.log.Append(memlog.Record(0, 1, uint64(i)), memlog.Record(0, 2+i, 0))
	}
	f.log.Append(memlog.Record(0, 0, 1))
	f.seal()
	flooder := history.PairKey(memlog.Stream(0), memlog.Signer(1))
	proved := f.verify(must.Get(f.fetch(history.Query{Keys: []history.Key{lease, flooder, trusted}})), trusted)
	for _, key := range []history.Key{lease, flooder} {
		if _, err := proved.List(key); !errors.Is(err, history.ErrNotAnswered) {
			t.Errorf("%s: %v", key, err)
		}
	}
	var mu sync.Mutex
	h := must.Get(history.Collector{Limit: 1e6, Fetch: func(q history.Query) (*history.History, error) {
		mu.Lock()
		defer mu.Unlock()
		if f.log.Size() < 8400 { // The log moves on between requests.
			f.log.Append(memlog.Record(0, 0, 2))
			f.seal()
		}
		return f.fetch(q)
	}}.Collect(lease))
	if keys := f.verify(h, lease, flooder, trusted).Keys(); len(keys) != history.MaxEntries+103 {
		t.Errorf("collected %d lists", len(keys))
	}
}

func TestListReadsBackwards(t *testing.T) {
	r, f := rand.New(rand.NewPCG(6, 6)), start(t, memlog.New(), testLimits)
	f.log.Append(memlog.Record(77, 77, 0))
	f.grow(r, 900)
	f.catchUp()
	for _, key := range append(randomKeys(r), history.StreamKey(memlog.Stream(99))) {
		want := scan(f.log.Log, key, f.log.Size())
		var got []uint64
		for before := uint64(0); len(got) < len(want); before = got[0] {
			entries, count, err := f.List(t.Context(), key, before, 3)
			if f.must(err); count != uint64(len(want)) || len(entries) != min(3, len(want)-len(got)) {
				t.Fatalf("%s: %d of %d entries, want %d in all", key, len(entries), count, len(want))
			}
			got = append(indices(entries), got...)
		}
		if !slices.Equal(got, want) || f.Count(key) != uint64(len(want)) {
			t.Errorf("%s: got %v, want %v", key, got, want)
		}
	}
}

func TestLookupsDuringWrites(t *testing.T) {
	r, limits := rand.New(rand.NewPCG(7, 7)), testLimits
	limits.keptSeals = 100
	f := start(t, memlog.New(), limits)
	f.grow(r, 1)
	f.seal()
	var done atomic.Bool
	var readers sync.WaitGroup
	for seed := range uint64(2) {
		readers.Go(func() {
			for r := rand.New(rand.NewPCG(seed, 8)); !done.Load(); {
				covered := f.verifyLatest(randomKeys(r)...).Sealed.Size
				if _, err := f.FirstSealCovering(t.Context(), r.Uint64N(covered)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 30 {
		for range 60 {
			f.log.Append(memlog.Random(r, 2000))
		}
		f.seal()
	}
	done.Store(true)
	readers.Wait()
}
