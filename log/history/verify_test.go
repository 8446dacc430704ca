package history_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

var (
	now      = memlog.Epoch.Add(24 * time.Hour)
	lease    = history.StreamKey(memlog.Stream(0))
	trusted  = history.PairKey(memlog.Stream(0), memlog.Signer(0))
	stranger = history.PairKey(memlog.Stream(0), memlog.Signer(1))
	unused   = history.StreamKey(memlog.Stream(99))
)

// A server answers from a model, which a test may falsify before it is sealed.
type server struct {
	*memlog.Log
	model        model
	sealed, seal uint64
	mu           sync.Mutex
	requests     int
}

func newServer(leaves ...entry.Leaf) *server {
	s := &server{Log: memlog.New()}
	s.sealed = s.Append(leaves...)
	s.model = modelOf(must.Get(s.Leaves(context.Background(), 0, s.sealed)))
	return s
}

// smallServer has three trusted entries and a stranger's in one lease, and another lease of the same model.
func smallServer() *server {
	return newServer(memlog.Record(0, 0, 0), memlog.Record(3, 0, 0), memlog.Record(0, 0, 1), memlog.Record(0, 1, 0), memlog.Record(0, 0, 2))
}

func (s *server) sealNow() *server {
	s.seal = s.Seal(s.sealed, s.model.root())
	return s
}

func (s *server) included(index uint64) *history.Included {
	leaves := must.Get(s.Leaves(context.Background(), index, index+1))
	return &history.Included{Index: index, Leaf: leaves[0], Proof: must.Get(s.At(s.Size()).Inclusion(nil, index))}
}

func (s *server) walk(key history.Key, last uint64, limit int) ([]history.Item, error) {
	end := slices.IndexFunc(s.model[key], func(item history.Item) bool { return item.Index == last }) + 1
	return slices.Clone(s.model[key][max(end-limit, 0):end]), nil
}

func (s *server) fetch(q history.Query) (*history.History, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	q = must.Get(history.ParseQuery(must.Get(url.ParseQuery(q.Encode()))))
	h := &history.History{
		Version: history.Version, Checkpoint: string(s.Published()),
		Seal: s.included(s.seal), Consistency: must.Get(s.At(s.Size()).Consistency(s.sealed)),
	}
	if q.Before != 0 {
		page, _ := s.walk(q.Keys[0], q.Before, history.MaxEntries+1)
		h.Lists = []history.List{{Key: q.Keys[0], Entries: page[:len(page)-1]}}
	} else {
		h.Lists = must.Get(history.Answer(q.Keys, s.model.prove, s.walk))
	}
	return history.Parse(must.Get(h.Marshal()))
}

func (s *server) lookup(keys ...history.Key) *history.History {
	return must.Get(s.fetch(history.Query{Keys: keys}))
}

// honest looks up the lease: its lists are the stream's, the trusted pair's and the stranger's.
func honest() *history.History { return smallServer().sealNow().lookup(lease) }

func edited(edit func(*history.History)) func() *history.History {
	return func() *history.History {
		h := honest()
		edit(h)
		return h
	}
}

func omitting(i int) func() *history.History {
	return edited(func(h *history.History) { h.Lists[1].Entries = slices.Delete(h.Lists[1].Entries, i, i+1) })
}

func sealingFalsely(falsify func(model)) func() *history.History {
	return func() *history.History {
		s := smallServer()
		falsify(s.model)
		return s.sealNow().lookup(lease, trusted, stranger)
	}
}

// A story is a history, and what it shows of the trusted pair.
type story struct {
	name    string
	history func() *history.History
	want    error
	indices []uint64
	asOf    uint64 // The size of the checkpoint that dates it.
}

var whole = []uint64{0, 2, 4}

var stories = []story{
	{"honest", honest, nil, whole, 6},
	{"evidence after the sealed checkpoint", func() *history.History {
		s := smallServer()
		s.Append(memlog.Record(0, 0, 3))
		return s.sealNow().lookup(lease)
	}, nil, whole, 5},
	{"two seals after the sealed checkpoint", func() *history.History {
		s := smallServer().sealNow().sealNow()
		h := s.lookup(lease)
		h.OtherSeals = []history.Included{*s.included(5)}
		return h
	}, nil, whole, 7},
	{"one seal counted twice to hide evidence", func() *history.History {
		s := smallServer().sealNow()
		s.Append(memlog.Record(0, 0, 3))
		h := s.lookup(lease)
		h.OtherSeals = []history.Included{*h.Seal}
		return h
	}, nil, whole, 5},
	{"an earlier seal counted to hide evidence", func() *history.History {
		s := smallServer().sealNow()
		s.sealed++
		s.sealNow().Append(memlog.Record(0, 0, 3))
		h := s.lookup(lease)
		h.OtherSeals = []history.Included{*s.included(5)}
		return h
	}, nil, whole, 6},
	{"absent", func() *history.History { return newServer(memlog.Record(1, 0, 0)).sealNow().lookup(trusted) }, nil, nil, 2},
	{"absent with its stream", func() *history.History { return newServer(memlog.Record(1, 0, 0)).sealNow().lookup(lease) }, nil, nil, 2},
	{"empty log", func() *history.History {
		return &history.History{Version: 1, Checkpoint: string(memlog.New().Published())}
	}, nil, nil, 0},
	{"sealed empty log", func() *history.History { return newServer().sealNow().lookup(trusted) }, nil, nil, 1},
	{"an unproved list is ignored", edited(func(h *history.History) {
		h.Lists = append(h.Lists, history.List{Key: trusted, Entries: h.Lists[2].Entries})
	}), nil, whole, 6},

	{name: "first entry omitted", history: omitting(0), want: history.ErrNotAnswered},
	{name: "middle entry omitted", history: omitting(1), want: history.ErrNotAnswered},
	{name: "last entry omitted", history: omitting(2), want: history.ErrNotAnswered},
	{name: "list omitted", history: edited(func(h *history.History) { h.Lists = h.Lists[:1] }), want: history.ErrNotAnswered},
	{name: "no lists", history: edited(func(h *history.History) { h.Lists = nil }), want: history.ErrNotAnswered},
	{name: "proof omitted", history: edited(func(h *history.History) { h.Lists[1].Proof = nil }), want: history.ErrNotAnswered},
	{name: "outer checkpoint unwitnessed", history: edited(func(h *history.History) {
		h.Checkpoint = string(smallServer().sealNow().Unwitnessed(6))
	}), want: checkpoint.ErrNoQuorum},
	{name: "sealed checkpoint unwitnessed", history: func() *history.History {
		s := smallServer()
		s.seal = s.Append(entry.Leaf{Kind: entry.Seal, LoggedAt: memlog.Epoch, MapRoot: s.model.root(), Checkpoint: s.Unwitnessed(5)}) - 1
		return s.lookup(lease)
	}, want: checkpoint.ErrNoQuorum},
	{name: "newer format", history: edited(func(h *history.History) { h.Version++ }), want: history.ErrNewerFormat},

	{name: "last entry omitted and the count lowered", history: edited(func(h *history.History) {
		list := &h.Lists[1]
		list.Entries = list.Entries[:2]
		list.Proof.Count, list.Proof.Root = 2, entry.Hash(listRoot(list.Entries))
	}), want: history.ErrInvalid},
	{name: "entry invented", history: edited(func(h *history.History) {
		h.Lists[1].Entries = append(h.Lists[1].Entries, h.Lists[2].Entries...)
	}), want: history.ErrInvalid},
	{name: "entry moved", history: edited(func(h *history.History) { h.Lists[1].Entries[1].Index = 1 }), want: history.ErrInvalid},
	{name: "denied with another key's proof", history: edited(func(h *history.History) {
		h.Lists[1].Proof, h.Lists[1].Entries = h.Lists[2].Proof, nil
	}), want: history.ErrInvalid},
	{name: "denied with an empty map", history: edited(func(h *history.History) {
		h.Lists[1].Proof, h.Lists[1].Entries = new(history.MapProof), nil
	}), want: history.ErrInvalid},
	{name: "no seal", history: edited(func(h *history.History) { h.Seal = nil }), want: history.ErrInvalid},
	{name: "seal on a private fork", history: func() *history.History {
		h := honest()
		h.Checkpoint = string(newServer(slices.Repeat([]entry.Leaf{memlog.Record(0, 0, 0)}, 6)...).Published())
		return h
	}, want: history.ErrInvalid},
	{name: "seal of a private fork", history: func() *history.History {
		s, fork := smallServer(), newServer(slices.Repeat([]entry.Leaf{memlog.Record(1, 0, 0)}, 5)...)
		s.model = fork.model
		s.seal = s.Append(entry.Leaf{Kind: entry.Seal, LoggedAt: memlog.Epoch, MapRoot: s.model.root(), Checkpoint: fork.Note(5)}) - 1
		return s.lookup(lease)
	}, want: history.ErrInvalid},
	{name: "evidence passed off as a seal", history: func() *history.History {
		s := smallServer().sealNow()
		s.Append(memlog.Record(0, 0, 3))
		h := s.lookup(lease)
		h.OtherSeals = []history.Included{*s.included(6)}
		return h
	}, want: history.ErrInvalid},
	{name: "false proof under an unwitnessed checkpoint", history: edited(func(h *history.History) {
		h.Checkpoint = string(smallServer().sealNow().Unwitnessed(6))
		h.Lists[1].Proof.Count++
	}), want: history.ErrInvalid},
	{name: "sealed map lists another signer's entry", history: sealingFalsely(func(m model) { m[trusted][1] = m[stranger][0] }), want: history.ErrInvalid},
	{name: "sealed map lists an entry twice", history: sealingFalsely(func(m model) { m[trusted][1] = m[trusted][0] }), want: history.ErrInvalid},
	{name: "sealed map lists an uncovered entry", history: sealingFalsely(func(m model) { m[trusted][2].Index = 5 }), want: history.ErrInvalid},
	{name: "sealed map hides a signer", history: sealingFalsely(func(m model) { m[lease] = m[lease][:1] }), want: history.ErrInvalid},
	{name: "sealed map hides a pair", history: sealingFalsely(func(m model) { delete(m, trusted) }), want: history.ErrInvalid},
}

func indices(entries []entry.Logged) (indices []uint64) {
	for _, logged := range entries {
		indices = append(indices, logged.Index)
	}
	return indices
}

var policy = memlog.New().Policy

func trustedList(document []byte) (*history.Proved, []entry.Logged, error) {
	h, err := history.Parse(document)
	if err != nil {
		return nil, nil, err
	}
	proved, err := h.Verify(policy, now)
	if err != nil {
		return nil, nil, err
	}
	list, err := proved.List(trusted)
	return proved, list, err
}

func TestVerify(t *testing.T) {
	for _, story := range stories {
		proved, list, err := trustedList(must.Get(story.history().Marshal()))
		if !errors.Is(err, story.want) || errors.Is(err, history.ErrInvalid) != errors.Is(story.want, history.ErrInvalid) {
			t.Errorf("%s: got %v, want %v", story.name, err, story.want)
		} else if err == nil && (!slices.Equal(indices(list), story.indices) || !proved.AsOf.Equal(memlog.CosignedAt(story.asOf))) {
			t.Errorf("%s: got %v as of %v", story.name, indices(list), proved.AsOf)
		}
	}
}

func TestFutureCosignatureDoesNotCount(t *testing.T) {
	if _, err := honest().Verify(policy, memlog.Epoch.Add(-time.Hour)); !errors.Is(err, checkpoint.ErrNoQuorum) {
		t.Error(err)
	}
}

func TestParse(t *testing.T) {
	for document, want := range map[string]error{
		`{"version":1,"comment":[1]}`:                                    nil,
		`{"version":2,"checkpoint":{}}`:                                  history.ErrNewerFormat,
		`{"version":1,"checkpoint":{}}`:                                  history.ErrMalformed,
		`{"version":1,"version":1}`:                                      history.ErrMalformed,
		`{"version":1}{"version":1}`:                                     history.ErrMalformed,
		`{"version":1,"lists":[{"key":""}]}`:                             history.ErrMalformed,
		`{"version":1,"lists":[{}` + strings.Repeat(",{}", 10000) + `]}`: history.ErrMalformed,
		`{}`:   history.ErrMalformed,
		`null`: history.ErrMalformed,
		``:     history.ErrMalformed,
	} {
		if _, err := history.Parse([]byte(document)); !errors.Is(err, want) {
			t.Errorf("%.60s: got %v, want %v", document, err, want)
		}
	}
}

// requireTrueOrRefused is the verifier's promise: no change to a document yields another list, or a later time.
func requireTrueOrRefused(t *testing.T, document []byte, want []entry.Logged) {
	proved, list, err := trustedList(document)
	if err == nil && (!reflect.DeepEqual(list, want) || !proved.AsOf.Equal(memlog.CosignedAt(6))) {
		t.Fatalf("accepted %v as of %v from %s", indices(list), proved.AsOf, document)
	}
}

func TestAlteredDocumentNeverMisleads(t *testing.T) {
	document := must.Get(honest().Marshal())
	_, want, _ := trustedList(document)
	for i := 0; i < len(document); i += 3 {
		altered := slices.Clone(document)
		altered[i] ^= 1 << (i % 2)
		requireTrueOrRefused(t, altered, want)
	}
}

func FuzzHistory(f *testing.F) {
	document := must.Get(honest().Marshal())
	_, want, _ := trustedList(document)
	f.Add(document)
	f.Fuzz(func(t *testing.T, document []byte) {
		requireTrueOrRefused(t, document, want)
		if h, err := history.Parse(document); err == nil {
			written := must.Get(h.Marshal())
			if again := must.Get(must.Get(history.Parse(written)).Marshal()); !bytes.Equal(written, again) {
				t.Errorf("%s became %s", written, again)
			}
		}
	})
}

func FuzzQuery(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 12 {
		f.Add(history.Query{Keys: []history.Key{randomKey(r, 1)}, Seal: new(uint64(7)), Before: 3}.Encode())
	}
	f.Fuzz(func(t *testing.T, text string) {
		values, _ := url.ParseQuery(text)
		if q, err := history.ParseQuery(values); err == nil {
			if again, err := history.ParseQuery(must.Get(url.ParseQuery(q.Encode()))); err != nil || !reflect.DeepEqual(q, again) {
				t.Errorf("%+v became %+v: %v", q, again, err)
			}
		}
	})
}

func TestBadQueries(t *testing.T) {
	key := "key=" + lease.String()
	for _, text := range []string{
		"", "key=", "key=stream:00", key + ":x", "key=model:md5:" + lease.Stream.String(), "key=pair:" + lease.Stream.String(), "key=signer:x",
		key + "&seal=-1", key + "&before=1", key + "&seal=1&before=0", key + "&seal=1&before=x", key + "&seal=1&before=1&" + key,
		strings.Repeat(key+"&", history.MaxKeys+1),
	} {
		if _, err := history.ParseQuery(must.Get(url.ParseQuery(text))); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}
