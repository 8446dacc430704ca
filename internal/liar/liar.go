// Package liar is a log on loopback that holds its own key and tells whatever lie a
// test asks for. Left alone it is honest. All liars share keys, so two make a fork.
// A test changes one only between requests.
package liar

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/history"
)

// A Log serves checkpoints, tiles, consistency proofs, histories and objects.
type Log struct {
	*memlog.Log
	URL string
	// Now is the time of new entries and of the witness.
	Now time.Time
	// Archive holds the objects by index.
	Archive map[uint64][]byte

	// Hide keeps the entries that are added from now on out of the map.
	Hide func(*entry.Leaf) bool
	// Edit alters each history.
	Edit func(*history.History)
	// Tamper alters the body of each answer. Nil makes it a 404.
	Tamper func(path string, body []byte) []byte
	// Unwitnessed leaves the cosignature off what is signed from now on.
	Unwitnessed bool
	// AnswerUnder is the index of the seal that histories use. Seal sets it.
	AnswerUnder uint64

	streamMap *history.Map
	links     []history.Links
	views     map[uint64]sealed
}

type sealed struct {
	*history.View
	size uint64
}

// New starts an empty log whose clock shows now.
func New(t testing.TB, now time.Time) *Log {
	l := &Log{Log: memlog.New(), Now: now, Archive: map[uint64][]byte{}, streamMap: history.NewMap(1 << 19), views: map[uint64]sealed{}}
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	l.URL = server.URL
	return l
}

// Client returns a client with an auditor token, which tries each request once.
func (l *Log) Client() *client.Client {
	c := must.Get(client.New(l.URL))
	c.AuditToken, c.Patience, c.HTTP.Transport = "auditor", 0, l
	return c
}

// RoundTrip answers on the caller's goroutine. A server could still be answering
// a request that the client gave up, while the test changes the log.
func (l *Log) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	answer := httptest.NewRecorder()
	l.ServeHTTP(answer, r)
	return answer.Result(), nil
}

// PolicyFile writes the policy, with the log's URL.
func (l *Log) PolicyFile(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "policy")
	if err := os.WriteFile(path, must.Get(l.Policy.WithLog(l.Policy.Logs[0].Key.String(), l.URL)).Marshal(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Add logs leaves, whether anyone signed them or not.
func (l *Log) Add(leaves ...entry.Leaf) *Log {
	for _, leaf := range leaves {
		leaf.LoggedAt = l.Now
		l.Append(leaf)
		data := leaf.Marshal()
		if l.Hide != nil && leaf.Kind != entry.Seal && l.Hide(&leaf) {
			leaf.Kind = entry.Seal
		}
		l.links = append(l.links, l.streamMap.Add(data, &leaf))
	}
	return l
}

// Anchor logs and archives signed objects.
func (l *Log) Anchor(evidence ...[]byte) *Log {
	for _, data := range evidence {
		object := must.Get(entry.ParseObject(data))
		l.Archive[l.Size()] = object.Canonical
		l.Add(object.Leaf)
	}
	return l
}

// Seal seals all the entries so far.
func (l *Log) Seal() *Log { return l.SealAt(l.Size()) }

// SealAt seals the first size entries.
func (l *Log) SealAt(size uint64) *Log {
	l.streamMap.Keep(size)
	view := must.Get(l.streamMap.View(size))
	l.AnswerUnder, l.views[l.Size()] = l.Size(), sealed{view, size}
	return l.Add(entry.Leaf{Kind: entry.Seal, MapRoot: view.Root(), Checkpoint: l.Signed(size)})
}

// Signed returns the checkpoint at a size, as of now.
func (l *Log) Signed(size uint64) []byte {
	if l.Unwitnessed {
		return l.Log.Unwitnessed(size)
	}
	return l.Cosigned(size, l.Now)
}

func (l *Log) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := l.answer(r)
	if l.Tamper != nil && body != nil {
		body = l.Tamper(r.URL.Path, bytes.Clone(body))
	}
	if body == nil {
		http.NotFound(w, r)
	} else {
		_, _ = w.Write(body)
	}
}

func (l *Log) answer(r *http.Request) []byte {
	number := func(text string) uint64 { return must.Get(strconv.ParseUint(text, 10, 64)) }
	switch path, query := r.URL.Path, r.URL.Query(); {
	case strings.HasSuffix(path, "/checkpoint"): // It also answers as the witness.
		return l.Signed(l.Size())
	case strings.HasPrefix(path, "/tile/"):
		return l.tile(must.Get(tlog.ParseTilePath("tile/8/" + strings.Replace(path[len("/tile/"):], "entries", "data", 1))))
	case path == "/v1/consistency":
		size := number(query.Get("new"))
		if size > l.Size() {
			return nil
		}
		proof := must.Get(l.At(size).Consistency(number(query.Get("old"))))
		return fmt.Appendf(nil, `{"new":%d,"proof":%s}`, size, must.Get(json.Marshal(proof)))
	case path == "/v1/history":
		h := l.history(must.Get(history.ParseQuery(query)))
		if l.Edit != nil {
			l.Edit(h)
		}
		return must.Get(h.Marshal())
	case path == "/v1/objects":
		var lines []byte
		indices := strings.Split(query.Get("index"), ",")
		for _, index := range indices[:min(len(indices), 3)] { // A log may give fewer than it is asked for.
			lines = fmt.Appendln(lines, cmp.Or(string(l.Archive[number(index)]), "null"))
		}
		return lines
	}
	return nil
}

func (l *Log) tile(tile tlog.Tile) (data []byte) {
	if tile.L >= 0 {
		data, _ = l.Hashes(context.Background(), uint8(tile.L), uint64(tile.N), tile.W)
		return data
	}
	leaves, _ := l.Leaves(context.Background(), uint64(tile.N)*client.TileWidth, uint64(tile.N)*client.TileWidth+uint64(tile.W))
	for _, leaf := range leaves {
		data = entry.AppendToBundle(data, leaf)
	}
	return data
}

func (l *Log) leaf(index uint64) []byte {
	return must.Get(l.Leaves(context.Background(), index, index+1))[0]
}

func (l *Log) history(q history.Query) *history.History {
	tree, seal := l.At(l.Size()), l.views[l.AnswerUnder]
	h := &history.History{Version: history.Version, Checkpoint: string(l.Signed(l.Size())), Consistency: must.Get(tree.Consistency(seal.size)),
		Seal: &history.Included{Index: l.AnswerUnder, Leaf: l.leaf(l.AnswerUnder), Proof: must.Get(tree.Inclusion(nil, l.AnswerUnder))}}
	h.Lists = must.Get(history.Answer(q.Keys, seal.Prove, func(key history.Key, index uint64, limit int) ([]history.Item, error) {
		items := make([]history.Item, limit)
		for i := limit - 1; i >= 0; i-- {
			items[i] = history.Item{Index: index, Leaf: l.leaf(index)}
			index -= l.links[index][key.Kind]
		}
		return items, nil
	}))
	return h
}

// Proof returns an entry's receipt under the current checkpoint.
func (l *Log) Proof(index uint64) client.Receipt {
	return client.Receipt{Index: index, Leaf: l.leaf(index), Proof: must.Get(l.At(l.Size()).Inclusion(nil, index)), Checkpoint: l.Signed(l.Size())}
}

// Verified returns the current checkpoint as a verifier holds it.
func (l *Log) Verified() checkpoint.Verified { return must.Get(l.Policy.Verify(l.Signed(l.Size()))) }
