package sqlite_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/tiles"
)

func TestWhatTheWriterRemembersIsWhatItStored(t *testing.T) {
	ctx, path, rng := t.Context(), filepath.Join(t.TempDir(), "log.db"), rand.New(rand.NewPCG(1, 2))
	if err := sqlite.Create(path); err != nil {
		t.Fatal(err)
	}
	writer := must.Get(sqlite.Open(ctx, path))
	defer writer.Close()
	var all, earlier [][]byte
	for len(all) < 40_000 { // Well beyond what stays in memory.
		from := len(all)
		for i := range 1 + rng.IntN(3000) {
			leaf := entry.Leaf{Kind: entry.Root, LoggedAt: time.Unix(1, 0), Object: entry.DomainHash("test", fmt.Sprint(from+i))}
			all = append(all, leaf.Marshal())
		}
		if err := writer.Import(all[from:]); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(earlier, all[from-len(earlier):from], bytes.Equal) {
			t.Fatalf("a commit changed leaves that were read at size %d", from)
		}
		earlier = must.Get(writer.Leaves(ctx, uint64(from), uint64(len(all))))
	}
	reader := must.Get(sqlite.OpenReader(ctx, path))
	defer reader.Close()
	for from := 0; from < len(all); from += 1 + rng.IntN(100) {
		to := min(len(all), from+rng.IntN(300))
		if got := must.Get(writer.Leaves(ctx, uint64(from), uint64(to))); !slices.EqualFunc(got, all[from:to], bytes.Equal) {
			t.Fatalf("the leaves from %d to %d are wrong", from, to)
		}
		tile := uint64(from / tiles.Width)
		width := from%tiles.Width + 1
		if !bytes.Equal(must.Get(writer.Hashes(ctx, 0, tile, width)), must.Get(reader.Hashes(ctx, 0, tile, width))) {
			t.Fatalf("tile %d differs from the stored one at width %d", tile, width)
		}
	}
}

func TestTheFirstCommitsDoNotLengthenTheWriteAheadLog(t *testing.T) {
	l := testlog.New(t)
	length := func() int64 { return must.Get(os.Stat(l.Dir.Path(server.LogFile) + "-wal")).Size() }
	before := length()
	var auditor testlog.Auditor
	for _, record := range testlog.Records(t, "quiet", 50) {
		auditor.Remember(l.Submit(t, record)...)
	}
	if after := length(); after != before {
		t.Errorf("it grew from %d to %d bytes", before, after)
	}
	auditor.Audit(t, l.Client, l.Config.Data)
}
