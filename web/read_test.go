package web_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	tessera "github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
)

// growTo appends made-up roots, which is quicker than signing, until the log has the size.
func growTo(t *testing.T, l *testlog.Log, size uint64) {
	tree, _ := l.Log.Store().Tree(t.Context())
	objects := make([]entry.Object, size-tree.Size)
	for i := range objects {
		objects[i].Leaf = entry.Leaf{Kind: entry.Root, Object: entry.DomainHash("test", fmt.Sprint(size, i))}
	}
	if _, err := l.Log.Append(t.Context(), objects, nil); err != nil {
		t.Fatal(err)
	}
}

// sumdbTiles lets golang.org/x/mod read our tiles.
type sumdbTiles struct {
	t *testing.T
	l *testlog.Log
}

func (sumdbTiles) Height() int                     { return 8 }
func (sumdbTiles) SaveTiles([]tlog.Tile, [][]byte) {}
func (s sumdbTiles) ReadTiles(tiles []tlog.Tile) (data [][]byte, _ error) {
	for _, tile := range tiles {
		data = append(data, []byte(get(s.t, s.l, "/"+client.TilePath(tile)).expect(s.t, 200, "").body))
	}
	return data, nil
}

func leafHashes(data []byte) (hashes [][]byte, _ error) {
	var bundle api.EntryBundle
	err := bundle.UnmarshalText(data)
	for _, leaf := range bundle.Entries {
		hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(leaf))
	}
	return hashes, err
}

func TestOtherPeoplesProgramsReadTheLog(t *testing.T) {
	l := quiet(t)
	key := l.Client.Policy.Logs[0].Key
	verifier, _ := note.NewVerifier(key.String())
	var earlier []tlog.Tree
	for _, size := range []uint64{1, 2, 255, 256, 257, 512, 65535, 65536, 65537} {
		growTo(t, l, size)
		l = l.Restart(t) // The right edge is rebuilt at each of these sizes.
		address, _ := url.Parse(l.URL)
		fetcher, _ := tessera.NewHTTPFetcher(address, http.DefaultClient)
		head, _, _, err := tessera.FetchCheckpoint(t.Context(), fetcher.ReadCheckpoint, verifier, key.Name)
		if err != nil || head.Size != size {
			t.Fatalf("size %d: checkpoint %v, %v", size, head, err)
		}
		if err := fsck.New(key.Name, verifier, fetcher, leafHashes, fsck.Opts{N: 2}).Check(t.Context()); err != nil {
			t.Fatalf("size %d: fsck: %v", size, err)
		}
		tree := tlog.Tree{N: int64(size), Hash: tlog.Hash(head.Hash)}
		builder, _ := tessera.NewProofBuilder(t.Context(), size, fetcher.ReadTile)
		earlier = append(earlier, tree)
		for _, old := range earlier {
			index := uint64(old.N - 1)
			bundle, err := tessera.GetEntryBundle(t.Context(), fetcher.ReadEntryBundle, index/256, size)
			if err != nil {
				t.Fatal(err)
			}
			leafHash := tlog.RecordHash(bundle.Entries[index%256])
			path, _ := builder.InclusionProof(t.Context(), index)
			if err := proof.VerifyInclusion(rfc6962.DefaultHasher, index, size, leafHash[:], path, head.Hash); err != nil {
				t.Errorf("Tessera, entry %d of %d: %v", index, size, err)
			}
			served, err := checkpoint.ParseProof([]byte(get(t, l, fmt.Sprintf("/v1/entries/%d/proof", index)).body))
			if err != nil || tlog.CheckRecord(served.Hashes, tree.N, tree.Hash, int64(index), leafHash) != nil {
				t.Errorf("x/mod refuses the proof of entry %d of %d: %v", index, size, err)
			}
			consistency, err := l.Client.Consistency(t.Context(), uint64(old.N), size)
			if err != nil || tlog.CheckTree(consistency, tree.N, tree.Hash, old.N, old.Hash) != nil {
				t.Errorf("x/mod refuses the proof from %d to %d: %v", old.N, size, err)
			}
			// This reads the partial tiles of an earlier size, and authenticates them.
			if hashes, err := tlog.TileHashReader(old, sumdbTiles{t, l}).ReadHashes([]int64{tlog.StoredHashIndex(0, int64(index))}); err != nil || hashes[0] != leafHash {
				t.Errorf("x/mod, tiles of size %d at %d: %v", old.N, size, err)
			}
		}
	}
}

func TestCachingAndPaths(t *testing.T) {
	l := quiet(t)
	get(t, l, "/checkpoint").expect(t, 200, `^\S+\n0\n47DEQpj8HBSa\+/TImW\+5JCeuQeRkm5NMpJWZG3hSuFU=\n\n— \S+ \S+\n$`)
	get(t, l, "/tile/0/000.p/3").expect(t, 404, "")
	growTo(t, l, 3)
	const forever = "public, max-age=31536000, immutable"
	for path, want := range map[string][2]string{
		"/checkpoint":                 {"text/plain; charset=utf-8", "no-cache"},
		"/tile/0/000.p/3":             {"application/octet-stream", forever},
		"/tile/entries/000.p/2":       {"application/octet-stream", forever},
		"/v1/entries/2":               {"application/json", forever},
		"/v1/entries/2/proof":         {"text/plain; charset=utf-8", "no-cache"},
		"/v1/consistency?old=0&new=3": {"application/json", forever},
		"/healthz":                    {"text/plain; charset=utf-8", "no-store"},
		"/readyz":                     {"text/plain; charset=utf-8", "no-store"},
	} {
		header := get(t, l, path).expect(t, 200, "").header
		if got := [2]string{header.Get("Content-Type"), header.Get("Cache-Control")}; got != want {
			t.Errorf("%s: %q", path, got)
		}
	}
	for status, paths := range map[int][]string{
		404: {
			"/tile/0/000", "/tile/0/000.p/4", "/tile/0/000.p/03", "/tile/00/000.p/3", "/tile/0/x000/000.p/3", "/tile/0/000.p/0", "/tile/1/000.p/1",
			"/tile/63/000.p/1", "/tile/256/000.p/1", "/tile/entries/000", "/tile/entries/x072/x057/x594/x037/x927/936.p/1", "/tile/0/x072/x057/x594/x037/x927/936.p/1",
			"/v1/entries/3", "/v1/entries/3/proof", "/v1/consistency?old=1&new=4", "/log.key", "/v1/nothing",
		},
		400: {"/v1/entries/01", "/v1/entries/-1", "/v1/entries/18446744073709551615", "/v1/consistency?old=2&new=1", "/v1/consistency"},
		405: {"/v1/entries"},
	} {
		for _, path := range paths {
			if got := get(t, l, path); got.status != status {
				t.Errorf("%s: %d, want %d", path, got.status, status)
			}
		}
	}
	get(t, l, "/metrics").expect(t, 200, `anchord_checkpoint_size 3\n`)
}

func TestACheckpointsTilesAreThereAtOnce(t *testing.T) {
	l := testlog.New(t)
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for _, record := range testlog.Records(t, fmt.Sprint("private-", writer), 150) {
				receipt := post(t, l, record).proves(t, l, record)[0]
				tree, _ := l.Client.Policy.Verify(receipt.Checkpoint)
				for bundle, err := range l.Client.Tree(t.Context(), tree.Checkpoint).Bundles(receipt.Index) {
					if err != nil || bytes.Contains(bytes.Join(bundle.Leaves, nil), []byte("private-")) {
						t.Errorf("size %d: unreadable, or it shows a lease id: %v", tree.Size, err)
					}
				}
			}
		})
	}
	writers.Wait()
}

func TestStalledReadersDoNotStopALookup(t *testing.T) {
	l := testlog.New(t)
	long := testlog.Records(t, "long", 4000)
	l.Submit(t, long...)
	short := testlog.Records(t, "short", 5)
	l.Submit(t, short...)
	path := func(records [][]byte) string {
		return "/v1/history?key=stream:" + testlog.Objects(t, records[0])[0].Leaf.Stream.String()
	}
	for range 80 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(l.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		// More than a socket holds, and only the first byte is ever read.
		fmt.Fprint(conn, strings.Repeat("GET "+path(long)+" HTTP/1.1\r\nHost: log\r\n\r\n", 5))
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
	}
	get(t, l, path(short)).expect(t, 200, `"lists"`)
}
