package e2e

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/entry"
)

// snapshot copies a stopped log's directory.
func snapshot(t testing.TB, dir string) string {
	t.Helper()
	copied := t.TempDir()
	if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return copied
}

func remove(t testing.TB, dir string, files ...string) string {
	t.Helper()
	for _, file := range files {
		if err := os.Remove(filepath.Join(dir, file)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func putBack(t testing.TB, from, to string, files ...string) string {
	t.Helper()
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(to, file), must(os.ReadFile(filepath.Join(from, file)))(t), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return to
}

func listing(t testing.TB, dir string) (text string) {
	for _, file := range must(os.ReadDir(dir))(t) {
		info := must(file.Info())(t)
		text += fmt.Sprintln(info.Name(), info.Size(), info.ModTime())
	}
	return text
}

func TestHalfALogIsRefused(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir())
	for _, file := range must(os.ReadDir(s.dir))(t) {
		if public := file.Name() == "policy" || file.Name() == "log.vkey"; !public && must(file.Info())(t).Mode().Perm() != 0o600 {
			t.Errorf("%s is not private", file.Name())
		}
	}
	s.anchor(new(testlog.Auditor), 5)
	s.stop()
	if files := listing(t, s.dir); strings.Contains(files, "-wal") {
		t.Errorf("a clean stop left entries outside log.db:\n%s", files)
	}
	for _, secret := range []string{"log.key", "submit.token", "audit.token"} {
		if strings.Contains(s.output.Load(), strings.TrimSpace(string(must(os.ReadFile(s.file(secret)))(t)))) {
			t.Errorf("%s was logged", secret)
		}
	}
	refusesToServe(t, remove(t, snapshot(t, s.dir), "log.db"), "has log.key but no log.db")
	refusesToServe(t, remove(t, snapshot(t, s.dir), "log.key"), "has log.db but no log.key")
	refusesToServe(t, remove(t, snapshot(t, s.dir), "log.mark"), "Without its mark")
	refusesToServe(t, putBack(t, s.dir, t.TempDir(), "log.key"), "no log.db")
	refusesToServe(t, s.dir, "cannot be changed", "--origin", "example.org/renamed")
	other := t.TempDir()
	run(t, "anchord", "init", "--data", other).expect(0)
	refusesToServe(t, putBack(t, s.dir, other, "log.db"), "not this key's")
	newer := snapshot(t, s.dir)
	alter(t, newer, `PRAGMA user_version = 2`)
	refusesToServe(t, newer, "newer than this program")
	run(t, "anchord", "fsck", "--data", newer).expect(1, "newer than this program")
}

func TestASecondServerWritesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serve(t, dir)
	refusesToServe(t, dir, "another anchord is using")
	// A live server writes when it likes, so the test takes over a killed one's lock.
	s.kill()
	defer must(server.Directory(dir).Lock())(t).Close()
	before := listing(t, dir)
	refusesToServe(t, dir, "another anchord is using")
	if after := listing(t, dir); after != before {
		t.Errorf("before:\n%safter:\n%s", before, after)
	}
}

func TestAnOldFilePutBackIsNotSigned(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir(), "--seal-interval", "1h")
	s.anchor(&auditor, 5)
	s.stop()
	old := snapshot(t, s.dir)
	s = serve(t, s.dir, "--seal-interval", "1h")
	s.anchor(&auditor, 300)
	mirror := t.TempDir()
	s.verify("audit", "--state", t.TempDir(), "--save", mirror).expect(0)
	s.status("/readyz")
	s.stop()

	refusesToServe(t, putBack(t, old, snapshot(t, s.dir), "log.db", "log.mark"), "it has 5 entries, but the index is at 305")
	refusesToServe(t, putBack(t, old, snapshot(t, s.dir), "log.db", "index.db"), "it has 5 entries, but the mark beside the key is at 305")
	fork := serve(t, snapshot(t, old))
	fork.anchor(new(testlog.Auditor), 400)
	fork.stop()
	refusesToServe(t, putBack(t, fork.dir, snapshot(t, s.dir), "log.db"), "another root for its first 305 entries")
	run(t, "anchord", "restore", "--data", fork.dir, "--mirror", mirror, "--latest").expect(1, "another root")

	putBack(t, old, s.dir, "log.db")
	run(t, "anchord", "restore", "--data", s.dir, "--latest").expect(1, "could fork")
	run(t, "anchord", "restore", "--data", s.dir, "--mirror", mirror, "--latest").expect(0, "caught up from 5 to 305")
	s = serve(t, s.dir)
	s.anchor(&auditor, 1)
	s.audit(&auditor)
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir())
	load := s.load(&auditor, 1, 100)
	<-load.acknowledged
	backup, mirror, restored := filepath.Join(t.TempDir(), "backup"), t.TempDir(), t.TempDir()
	run(t, "anchord", "backup", "--data", s.dir, backup).expect(0, "copied")
	run(t, "anchord", "fsck", "--data", s.dir).expect(0, "^sound")
	load.end()
	run(t, "anchord", "backup", "--data", s.dir, backup).expect(1, "not empty")
	run(t, "anchord", "fsck", "--data", backup).expect(0, "^sound")
	s.anchor(&auditor, 300)
	s.stop()
	s = serve(t, s.dir, "--seal-interval", "1h")
	s.verify("audit", "--state", t.TempDir(), "--save", mirror).expect(0)
	s.kill()

	run(t, "anchord", "restore", backup, "--data", restored).expect(1, "stays read-only")
	putBack(t, s.dir, restored, "submit.token", "audit.token")
	copied := serve(t, restored)
	copied.expectHalted()
	if copied.status("/v1/entries/0") != 200 || copied.status("/v1/history?key=stream:"+strings.Repeat("0", 64)) != 503 {
		t.Error("a copy should serve its entries, and vouch for no history")
	}
	copied.stop()
	run(t, "anchord", "restore", backup, "--data", restored).expect(1, "move them away")
	run(t, "anchord", "restore", "--data", restored, "--mirror", mirror).expect(1, "caught up", "stays read-only")
	run(t, "anchord", "restore", "--data", restored, "--latest").expect(0, "may sign again")
	copied = serve(t, restored)
	copied.audit(&auditor)

	// With the key alone, the mirror gives everything but the archive.
	rebuilt := putBack(t, s.dir, t.TempDir(), "log.key", "log.vkey", "tokens.json", "submit.token", "audit.token")
	run(t, "anchord", "restore", "--data", rebuilt, "--mirror", mirror, "--latest").expect(0, "caught up from 0")
	s = serve(t, rebuilt)
	s.anchor(&auditor, 1)
	s.audit(&auditor)
}

func alter(t testing.TB, dir, statement string, args ...any) {
	t.Helper()
	db := must(sql.Open("sqlite", filepath.Join(dir, "log.db")))(t)
	defer db.Close()
	must(db.Exec(statement, args...))(t)
}

// flip returns a copy of a stopped log with one bit changed in the first row that matches.
func flip(t testing.TB, dir, table, column, where string, offset int) string {
	t.Helper()
	dir = snapshot(t, dir)
	db := must(sql.Open("sqlite", filepath.Join(dir, "log.db")))(t)
	defer db.Close()
	var row int64
	var data []byte
	if err := db.QueryRow(fmt.Sprintf(`SELECT rowid, %s FROM %s WHERE %s`, column, table, where)).Scan(&row, &data); err != nil {
		t.Fatal(err)
	}
	data[offset] ^= 1
	must(db.Exec(fmt.Sprintf(`UPDATE %s SET %s = ? WHERE rowid = ?`, table, column), data, row))(t)
	return dir
}

func TestFlippedBits(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), "--seal-interval", "1h")
	s.anchor(new(testlog.Auditor), 600)
	s.stop()
	const framedLeaf = 2 + 234
	for _, c := range []struct {
		table, column, where string
		offset               int
		inRightEdge          bool
		fsck                 string
	}{
		{"runs", "leaves", "first = 256", 7*framedLeaf + 9, false, "entry 263: its leaf and its stored hash disagree"},
		{"runs", "leaves", "first = 0", 1, false, "entries 0 to 255"},
		{"runs", "objects", "first = 256", 50, false, "entry 256: its leaf and its archived object disagree"},
		{"tiles", "hashes", "id = 0", 32*9 + 3, false, "entry 9: its leaf and its stored hash disagree"},
		{"fingerprints", "prefixes", "bundle = 1", 8 * 2, false, "entry 258: its fingerprint"},
		{"tiles", "root", "id = 1", 0, true, "entries 256 to 511: the hash stored above them"},
		{"runs", "leaves", "first = 512", 3*framedLeaf + 60, true, "entry 515: "},
		{"runs", "leaves", "first = 512", 3*framedLeaf + 11, true, "entries 512 to 599: "},
		{"runs", "root", "first = 576", 0, true, "entries 512 to 599: "},
	} {
		dir := flip(t, s.dir, c.table, c.column, c.where, c.offset)
		run(t, "anchord", "fsck", "--data", dir).expect(1, c.fsck)
		if c.inRightEdge {
			refusesToServe(t, dir, "damaged")
		}
	}
}

func TestALostIndexIsRebuilt(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir())
	objects := testlog.Objects(t, testlog.Records(t, "again", 300)...)
	auditor.Remember(must(s.client().Submit(t.Context(), objects))(t)...)
	for _, damage := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 20_000) }} {
		s.stop()
		if err := damage(s.file("index.db")); err != nil {
			t.Fatal(err)
		}
		s = serve(t, s.dir)
		auditor.Remember(must(s.client().Submit(t.Context(), objects))(t)...)
		if auditor.Promises() != len(objects) || s.status("/v1/history?key=stream:"+objects[0].Leaf.Stream.String()) != 200 {
			t.Fatal("the entries moved, or the history is gone")
		}
		s.audit(&auditor)
	}
}

func TestErase(t *testing.T) {
	t.Parallel()
	var auditor testlog.Auditor
	s := serve(t, t.TempDir())
	private, kept := testlog.Objects(t, testlog.Records(t, "a-name-to-forget", 400)...), testlog.Objects(t, testlog.Records(t, "kept", 400)...)
	c := s.client()
	var receipts []client.Receipt
	for i := 0; i < len(private); i += 1 + i/4 {
		end := min(len(private), i+1+i/4)
		receipts = must(c.Submit(t.Context(), append(append([]*entry.Object{}, private[i:end]...), kept[i:end]...)))(t)
		auditor.Remember(receipts...)
	}
	stream := private[0].Leaf.Stream.String()
	run(t, "anchord", "erase", "--data", s.dir, strings.ToUpper(stream)).expect(0, "erased 400 objects")
	run(t, "anchord", "erase", "--data", s.dir, stream).expect(0, "erased 0 objects")
	run(t, "anchord", "erase", "--data", s.dir, strings.Repeat("0", 64)).expect(1, "no stream")
	if _, err := c.Object(t.Context(), receipts[0].Index); !client.HasStatus(err, 410) {
		t.Errorf("an erased object: %v", err)
	}
	if object := must(c.Object(t.Context(), receipts[len(receipts)-1].Index))(t); !bytes.Equal(object, kept[399].Canonical) {
		t.Errorf("its neighbour became %s", object)
	}
	for _, file := range must(os.ReadDir(s.dir))(t) {
		if bytes.Contains(must(os.ReadFile(s.file(file.Name())))(t), []byte("a-name-to-forget")) {
			t.Errorf("%s still holds the lease id", file.Name())
		}
	}
	s.anchor(&auditor, 1)
	s.audit(&auditor)
}
