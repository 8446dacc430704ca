package client_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/liar"
	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
)

// replayed reads a tree, demands that every leaf it is handed be the true one, and counts them.
func replayed(t *testing.T, l *liar.Log, c *client.Client, size uint64) (count uint64, _ error) {
	for bundle, err := range c.Tree(t.Context(), l.Checkpoint(size)).Bundles(0) {
		if err != nil {
			return count, err
		}
		for i, leaf := range must.Get(l.Leaves(t.Context(), count, count+uint64(len(bundle.Leaves)))) {
			if !bytes.Equal(leaf, bundle.Leaves[i]) {
				t.Fatalf("size %d: a forged entry %d was handed out", size, count+uint64(i))
			}
		}
		count += uint64(len(bundle.Leaves))
	}
	return count, nil
}

func TestNoForgedTileIsAccepted(t *testing.T) {
	l := liar.New(t, memlog.Epoch)
	for i := range uint64(65_536 + 300) {
		l.Append(memlog.Record(0, 0, i))
	}
	// read gives each reading a server of its own, since it may leave requests under way.
	read := func(size uint64, forged string) (fetched *sync.Map, count uint64, err error) {
		fetched = new(sync.Map)
		forger := *l
		forger.Tamper = func(path string, body []byte) []byte {
			if fetched.Store(path, true); path == forged {
				body[len(body)-1]++
			}
			return body
		}
		server := httptest.NewServer(&forger)
		defer server.Close()
		count, err = replayed(t, l, must.Get(client.New(server.URL)), size)
		return fetched, count, err
	}
	for _, size := range []uint64{0, 1, 2, 3, 255, 256, 257, 511, 512, 513, 800, l.Size()} {
		fetched, count, err := read(size, "")
		if err != nil || count != size {
			t.Fatalf("size %d: read %d, then %v", size, count, err)
		}
		for key := range fetched.Range {
			path := key.(string)
			if size > 800 && strings.HasPrefix(path, "/tile/entries/") && path < "/tile/entries/256" {
				continue // The small trees cover the first bundles.
			}
			if _, _, err := read(size, path); !errors.Is(err, client.ErrFalseAnswer) {
				t.Errorf("size %d with %s forged: got %v", size, path, err)
			}
		}
	}
}

func TestTilesAsOtherServersGiveThem(t *testing.T) {
	l := liar.New(t, memlog.Epoch)
	for i := range uint64(256) {
		l.Append(memlog.Record(0, 0, i))
	}
	// This one has dropped its partial tiles, and compresses unasked.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, ".p/") {
			http.NotFound(w, r)
			return
		}
		plain := httptest.NewRecorder()
		l.ServeHTTP(plain, r)
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(plain.Code)
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		_, _ = plain.Body.WriteTo(compressed)
	}))
	defer server.Close()
	c := must.Get(client.New(server.URL))
	if count, err := replayed(t, l, c, 100); count != 100 || err != nil {
		t.Errorf("read %d, then %v", count, err)
	}
	if _, err := replayed(t, l, c, 256); !client.HasStatus(err, http.StatusNotFound) || errors.Is(err, client.ErrFalseAnswer) {
		t.Errorf("a missing tile gave %v", err)
	}
}
