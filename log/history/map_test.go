package history_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

func add(m *history.Map, leaf entry.Leaf) history.Links { return m.Add(leaf.Marshal(), &leaf) }

func randomKey(r *rand.Rand, streams int) history.Key {
	leaf := memlog.Random(r, streams+2)
	key, _ := history.KeyOf(history.KeyKind(r.IntN(4)), &leaf)
	return key
}

// TestMapMatchesModel mixes every operation, and asks about every size that should be held.
func TestMapMatchesModel(t *testing.T) {
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 0))
		window, streams := r.Uint64N(12), 1+r.IntN(1<<r.IntN(7))
		log, m := memlog.New(), history.NewMap(window)
		views := map[uint64]*history.View{}
		var journal bytes.Buffer
		var saved uint64
		for range 250 {
			leaf := memlog.Random(r, streams)
			add(m, leaf)
			size := log.Append(leaf)
			recent := size - r.Uint64N(min(size, window)+1)
			switch r.IntN(16) {
			case 0:
				if size := recent + r.Uint64N(8); m.Keep(size) {
					views[size] = nil
				} else {
					t.Fatalf("seed %d: cannot keep size %d at %d", seed, size, m.Size())
				}
			case 1:
				if kept := m.Kept(); len(kept) > 3 {
					size := kept[r.IntN(len(kept))]
					m.Release(size)
					delete(views, size)
				}
			case 2:
				must.Get(m.SaveLists(&journal, saved))
				whole := bytes.NewBuffer(slices.Clone(journal.Bytes()))
				if err := m.SaveRest(whole); err != nil {
					t.Fatal(err)
				}
				m, saved = must.Get(history.LoadMap(whole)), size
				for size := range views {
					views[size] = nil
				}
			case 3, 4:
				sizes := append(slices.Sorted(maps.Keys(views)), recent)
				size := min(size, sizes[r.IntN(len(sizes))])
				want := modelOf(must.Get(log.Leaves(t.Context(), 0, size)))
				if must.Get(m.RootAt(size)) != want.root() || must.Get(m.TreeRoot(size)) != log.Checkpoint(size).Root {
					t.Fatalf("seed %d: wrong root for size %d at %d", seed, size, m.Size())
				}
				view, kept := views[size]
				if view == nil {
					view = must.Get(m.View(size))
				}
				if kept {
					views[size] = view
				}
				checkProof(t, view, want, randomKey(r, streams))
			}
		}
	}
}

func checkProof(t *testing.T, view *history.View, want model, key history.Key) {
	t.Helper()
	got, gotLast := view.Prove(key)
	if proof, last := want.prove(key); view.Root() != want.root() || !reflect.DeepEqual(got, proof) || gotLast != last {
		t.Fatalf("%s: got %+v ending at %d, want %+v ending at %d", key, got, gotLast, proof, last)
	}
}

// TestOldViewOfLargeMap reaches below the branches that a view copies.
func TestOldViewOfLargeMap(t *testing.T) {
	r, log, m := rand.New(rand.NewPCG(1, 1)), memlog.New(), history.NewMap(0)
	m.Keep(3000)
	var view *history.View
	for m.Size() < 12000 {
		leaf := memlog.Random(r, 4000)
		if add(m, leaf); log.Append(leaf)%3000 == 0 {
			view = must.Get(m.View(3000))
			must.Get(m.RootAt(m.Size()))
		}
	}
	want := modelOf(must.Get(log.Leaves(t.Context(), 0, 3000)))
	for range 8 {
		checkProof(t, view, want, randomKey(r, 4000))
	}
}

func TestMapForgetsWhatIsNotHeld(t *testing.T) {
	m := history.NewMap(10)
	m.Keep(5)
	for i := range uint64(5000) {
		add(m, memlog.Record(0, 0, i))
	}
	if m.Versions() > 50 {
		t.Errorf("holds %d versions for a window of 10", m.Versions())
	}
	m.Release(5)
	for _, size := range []uint64{5, 4989, 5001} {
		if _, err := m.RootAt(size); !errors.Is(err, history.ErrNotHeld) || (size < 5000 && m.Keep(size)) {
			t.Errorf("size %d: %v", size, err)
		}
	}
}

func TestCheckSeal(t *testing.T) {
	log, fork, m := memlog.New(), memlog.New(), history.NewMap(2)
	for i := range uint64(5) {
		add(m, memlog.Record(0, 0, i))
		log.Append(memlog.Record(0, 0, i))
		fork.Append(memlog.Record(1, 0, i))
	}
	root := must.Get(m.RootAt(4))
	for name, c := range map[string]struct {
		index uint64
		seal  entry.Leaf
		want  error
	}{
		"honest":             {5, entry.Leaf{MapRoot: root, Checkpoint: log.Note(4)}, nil},
		"another size's map": {5, entry.Leaf{MapRoot: root, Checkpoint: log.Note(5)}, history.ErrFalseSeal},
		"a fork":             {5, entry.Leaf{MapRoot: root, Checkpoint: fork.Note(4)}, history.ErrFalseSeal},
		"covers itself":      {3, entry.Leaf{MapRoot: root, Checkpoint: log.Note(4)}, history.ErrFalseSeal},
		"no checkpoint":      {5, entry.Leaf{MapRoot: root, Checkpoint: []byte("x")}, history.ErrFalseSeal},
		"too far back":       {5, entry.Leaf{MapRoot: root, Checkpoint: log.Note(2)}, history.ErrNotHeld},
	} {
		if err := m.CheckSeal(c.index, &c.seal); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func savedMap(t testing.TB) []byte {
	r, m := rand.New(rand.NewPCG(2, 2)), history.NewMap(4)
	m.Keep(3)
	for range 12 {
		add(m, memlog.Random(r, 3))
	}
	var saved bytes.Buffer
	if err := m.Save(&saved); err != nil {
		t.Fatal(err)
	}
	return saved.Bytes()
}

// withChecksums repairs each frame's checksum.
func withChecksums(saved []byte) []byte {
	for rest := saved; len(rest) >= 10; {
		end := 6 + int(binary.LittleEndian.Uint32(rest[2:]))
		if end+4 > len(rest) {
			break
		}
		binary.LittleEndian.PutUint32(rest[end:], crc32.ChecksumIEEE(rest[:end]))
		rest = rest[end+4:]
	}
	return saved
}

func TestLoadMapRefusesDamage(t *testing.T) {
	saved := savedMap(t)
	for i := range saved {
		flipped := slices.Clone(saved)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{saved[:i], flipped} {
			if _, err := history.LoadMap(bytes.NewReader(damaged)); !errors.Is(err, history.ErrDamaged) {
				t.Fatalf("damage at byte %d: %v", i, err)
			}
		}
	}
	saved[0]++
	if _, err := history.LoadMap(bytes.NewReader(withChecksums(saved))); !errors.Is(err, history.ErrNewerFormat) {
		t.Errorf("a newer version: %v", err)
	}
}

func FuzzLoadMap(f *testing.F) {
	f.Add(savedMap(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := history.LoadMap(bytes.NewReader(withChecksums(slices.Clone(data))))
		if err != nil {
			return
		}
		add(m, memlog.Record(0, 0, 0))
		var again bytes.Buffer
		if err := m.Save(&again); err != nil {
			t.Fatal(err)
		}
		if must.Get(must.Get(history.LoadMap(&again)).TreeRoot(m.Size())) != must.Get(m.TreeRoot(m.Size())) {
			t.Error("the tree root changed in a second save")
		}
	})
}
