package index

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/anchord/anchord/internal/memlog"
	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/internal/sqlitedb"
)

func (f *frontEnd) check() (Checked, error) {
	return check(f.t.Context(), f.path, f.log, f.log.Size(), f.limits)
}

// requireSound closes the index, which must then equal a full rebuild.
func (f *frontEnd) requireSound() {
	f.t.Helper()
	f.catchUp()
	f.must(f.Close())
	if checked, err := f.check(); err != nil || checked.FileProblem != nil || checked.Saved != f.log.Size() {
		f.t.Fatalf("%+v: %v", checked, err)
	}
}

// grown has been saved several times, and is still open.
func grown(t *testing.T, seed uint64) *frontEnd {
	r, f := rand.New(rand.NewPCG(seed, 9)), start(t, memlog.New(), testLimits)
	for range 8 {
		f.grow(r, 70)
		f.seal()
	}
	return f
}

func (f *frontEnd) startOn(files map[string][]byte) *frontEnd {
	path := filepath.Join(f.t.TempDir(), "index.db")
	for suffix, data := range files {
		f.must(os.WriteFile(path+suffix, data, 0o600))
	}
	return startAt(f.t, f.log.Log, f.limits, path)
}

// TestCrashAtAnyPoint cuts the write-ahead log, which is what a crash leaves.
func TestCrashAtAnyPoint(t *testing.T) {
	f := grown(t, 1)
	db, wal := must.Get(os.ReadFile(f.path)), must.Get(os.ReadFile(f.path+"-wal"))
	resumed := map[uint64]bool{}
	for cut := len(wal); cut >= 0; cut -= len(wal) / 12 {
		after := f.startOn(map[string][]byte{"": db, "-wal": wal[:cut]})
		resumed[after.Status().Size] = true
		after.catchUp()
		after.verifyLatest(lease, trusted)
		after.requireSound()
	}
	if len(resumed) < 4 {
		t.Errorf("resumed only from %v", resumed)
	}
}

func TestDamagedFileIsRebuilt(t *testing.T) {
	f := grown(t, 2)
	f.requireSound()
	db := must.Get(os.ReadFile(f.path))
	damaged := [][]byte{nil, db[:100], db[:len(db)/2], db[:len(db)-1], []byte("not a database")}
	for end := 16384; end <= len(db); end += 16384 { // Rows lie at the end of a page.
		flipped := slices.Clone(db)
		flipped[end-3] ^= 4
		damaged = append(damaged, flipped)
	}
	for _, data := range damaged {
		after := f.startOn(map[string][]byte{"": data})
		after.catchUp()
		after.verifyLatest(lease, trusted)
		after.requireSound()
	}
}

func (f *frontEnd) exec(statement string) {
	db := must.Get(sql.Open("sqlite", f.path))
	must.Get(db.Exec(statement))
	f.must(db.Close())
}

func TestLostRowsAreNoticed(t *testing.T) {
	for _, table := range []string{"head", "lists", "rest", "links", "seals"} {
		f := grown(t, 3)
		f.requireSound()
		f.exec(`DELETE FROM ` + table + ` WHERE rowid = (SELECT max(rowid) FROM ` + table + `)`)
		if checked := must.Get(f.check()); checked.FileProblem == nil {
			t.Errorf("%s: Check sees nothing", table)
		}
		if f = f.crash(); f.Status().Size != 0 {
			t.Errorf("%s: not rebuilt", table)
		}
		f.requireSound()
	}
}

func TestAnotherLogsIndexIsRebuilt(t *testing.T) {
	f := grown(t, 4)
	f.requireSound()
	if reached, ok := Reached(f.path); !ok || reached != must.Get(f.log.Tree(t.Context())) {
		t.Errorf("Reached gives %v", reached)
	}
	files := map[string][]byte{"": must.Get(os.ReadFile(f.path))}
	for _, other := range []*frontEnd{grown(t, 5), start(t, memlog.New(), testLimits)} {
		if checked := must.Get(Check(t.Context(), f.path, other.log, other.log.Size())); checked.FileProblem == nil {
			t.Error("Check sees nothing")
		}
		other.startOn(files).requireSound()
	}
}

func TestFileIsKeptIfItMayBeSound(t *testing.T) {
	f := grown(t, 6)
	f.requireSound()
	unreadable := &flakyLog{f.log.Log, func([][]byte) ([][]byte, error) { return nil, errDisk }}
	if _, err := Open(t.Context(), f.path, unreadable, nil); !errors.Is(err, errDisk) {
		t.Errorf("with the log unreadable: %v", err)
	}
	f.exec(`PRAGMA user_version = 2`)
	if _, err := Open(t.Context(), f.path, f.log, nil); !errors.Is(err, sqlitedb.ErrNewerFormat) {
		t.Errorf("with a newer format: %v", err)
	}
	f.exec(`PRAGMA user_version = 1`)
	if f.crash().Status().Size != f.log.Size() {
		t.Error("the file was not kept")
	}
}

func TestFailedSaveLosesNothing(t *testing.T) {
	r, f := rand.New(rand.NewPCG(7, 9)), grown(t, 7)
	f.exec(`CREATE TRIGGER disk_full BEFORE INSERT ON head BEGIN SELECT RAISE(ABORT, 'full'); END`)
	saved := f.file.head.Size
	f.grow(r, 300)
	f.seal()
	if f.verifyLatest(lease, trusted); f.file.head.Size != saved {
		t.Error("the save did not fail")
	}
	f.exec(`DROP TRIGGER disk_full`)
	f.requireSound()
}

func TestFileDoesNotGrowWithSupersededLists(t *testing.T) {
	r, f := rand.New(rand.NewPCG(8, 9)), grown(t, 8)
	for range 20 {
		f.grow(r, 100)
		f.catchUp()
	}
	var bytes int
	f.must(f.file.db.QueryRow(`SELECT sum(length(data)) FROM lists`).Scan(&bytes))
	if keys := f.Status().Keys; bytes > 3*80*keys {
		t.Errorf("%d bytes for %d keys", bytes, keys)
	}
}
