package history_test

import (
	"bytes"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

var update = flag.Bool("update", false, "rewrite the vectors in docs/vectors")

func checkVector(t *testing.T, name string, got []byte) {
	path := "../../docs/vectors/" + name
	if *update {
		if err := os.WriteFile(path, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is not what the code now makes (%v); a change of format needs a new version", path, err)
	}
}

func TestMapVectors(t *testing.T) {
	type step struct {
		Leaf    []byte     `json:"leaf"`
		MapRoot entry.Hash `json:"map_root"`
	}
	type answer struct {
		Key     history.Key       `json:"key"`
		ID      entry.Hash        `json:"id"`
		Indices []uint64          `json:"indices"`
		Proof   *history.MapProof `json:"proof"`
	}
	var vector struct {
		Log     []step   `json:"log"`
		Answers []answer `json:"answers"`
	}
	sweep, root := memlog.Record(1, 0, 0), memlog.Record(2, 1, 7)
	sweep.Kind, root.Kind = entry.Sweep, entry.Root
	log, m := memlog.New(), history.NewMap(0)
	for _, leaf := range []entry.Leaf{memlog.Record(0, 0, 0), memlog.Record(0, 0, 1), sweep, {}, memlog.Record(0, 1, 0), root, memlog.Record(3, 0, 0), memlog.Record(0, 0, 2)} {
		if leaf.Kind == 0 {
			leaf = entry.Leaf{Kind: entry.Seal, LoggedAt: memlog.Epoch, MapRoot: must.Get(m.RootAt(3)), Checkpoint: log.Published()}
		}
		add(m, leaf)
		vector.Log = append(vector.Log, step{leaf.Marshal(), must.Get(m.RootAt(log.Append(leaf)))})
	}
	view, want := must.Get(m.View(m.Size())), modelOf(must.Get(log.Leaves(t.Context(), 0, m.Size())))
	for _, key := range []history.Key{trusted, lease, history.SignerKey(trusted.Signer), history.ModelKey(memlog.Weights(0)), unused} {
		checkProof(t, view, want, key)
		a := answer{Key: key, ID: key.ID()}
		a.Proof, _ = view.Prove(key)
		for _, item := range want[key] {
			a.Indices = append(a.Indices, item.Index)
		}
		vector.Answers = append(vector.Answers, a)
	}
	checkVector(t, "map.json", append(must.Get(json.Marshal(vector, jsontext.WithIndent("  "))), '\n'))
}

func TestHistoryVectors(t *testing.T) {
	outcomes := map[error]string{
		history.ErrInvalid: "invalid", history.ErrNotAnswered: "not answered",
		history.ErrNewerFormat: "newer format", checkpoint.ErrNoQuorum: "no quorum", nil: "proved",
	}
	var lines []byte
	for _, story := range stories {
		vector := struct {
			Name    string           `json:"name"`
			Key     history.Key      `json:"key"`
			Outcome string           `json:"outcome"`
			Indices []uint64         `json:"indices,omitempty"`
			AsOf    time.Time        `json:"as_of,omitzero"`
			History *history.History `json:"history"`
		}{story.name, trusted, outcomes[story.want], story.indices, time.Time{}, story.history()}
		if story.want == nil {
			vector.AsOf = memlog.CosignedAt(story.asOf)
		}
		lines = append(append(lines, must.Get(json.Marshal(vector))...), '\n')
	}
	checkVector(t, "histories.jsonl", lines)
	checkVector(t, "histories.policy", policy.Marshal())
}
