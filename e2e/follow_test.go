package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/vstd/emulator"
)

// A sidecar follows dir, in which it also keeps its own files.
type sidecar struct {
	*testing.T
	log     *served
	dir     string
	records [][]byte
}

func newSidecar(t *testing.T) *sidecar {
	t.Parallel()
	return &sidecar{t, serve(t, t.TempDir()), t.TempDir(), testlog.Records(t, t.Name(), 12)}
}

func (s *sidecar) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sidecar) follow(name string, args ...string) *process {
	p := start(s, "anchord", append([]string{
		"submit", "--follow", s.path(name), "--data", s.log.dir, "--state", s.path("state"), "--receipts", s.path("receipts.jsonl"),
	}, args...)...)
	p.await("following")
	return p
}

func (s *sidecar) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *sidecar) lines(from, to int) []byte {
	return append(bytes.Join(s.records[from:to], []byte("\n")), '\n')
}

func (s *sidecar) write(name string, text ...[]byte) {
	s.check(os.WriteFile(s.path(name), slices.Concat(text...), 0o600))
}

func (s *sidecar) append(name string, text ...[]byte) {
	file := must(os.OpenFile(s.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))(s)
	defer file.Close()
	must(file.Write(slices.Concat(text...)))(s)
}

func (s *sidecar) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never saw %s", what)
		}
	}
}

// receipts counts the saved receipts, and the entries that they are for.
func (s *sidecar) receipts() (all, distinct int) {
	text, _ := os.ReadFile(s.path("receipts.jsonl"))
	indices := map[uint64]bool{}
	must(client.ReadReceipts(bytes.NewReader(text), func(r client.Receipt) { all, indices[r.Index] = all+1, true }))(s)
	return all, len(indices)
}

func (s *sidecar) awaitEntries(n int) {
	s.Helper()
	s.eventually(fmt.Sprint(n, " entries"), func() bool { _, distinct := s.receipts(); return distinct >= n })
}

// proves demands receipts for the first n records, and so many refused items.
func (s *sidecar) proves(n, refused int) {
	s.Helper()
	s.log.verify("inclusion", saved(s, "all.jsonl", s.records[:n]...), "--receipts", s.path("receipts.jsonl")).expect(0)
	if reasons := must(filepath.Glob(s.path("state/refused/*.txt")))(s); len(reasons) != refused {
		s.Fatalf("%d items were set aside, want %d", len(reasons), refused)
	}
}

func TestFollowResumesWithAndWithoutItsState(t *testing.T) {
	s := newSidecar(t)
	p := s.follow("lease.jsonl")
	p.await("no such file")
	s.append("lease.jsonl", s.lines(0, 2), s.records[2][:100])
	p.await("line 3, item 2: waiting for its end")
	s.append("lease.jsonl", s.records[2][100:], []byte("\n"))
	s.awaitEntries(3)
	run(t, "anchord", "submit", "--follow", s.dir, "--data", s.log.dir, "--state", s.path("state")).expect(1, "its own --state")
	s.append("lease.jsonl", s.lines(3, 4))
	p.stop()
	s.proves(4, 0)

	s.append("lease.jsonl", s.lines(4, 5))
	s.follow("lease.jsonl").stop()
	if all, _ := s.receipts(); all != 5 {
		t.Errorf("%d receipts for 5 records", all)
	}
	s.write("state/state.json", []byte(`{"vers`))
	s.append("lease.jsonl", s.lines(5, 6))
	s.follow("lease.jsonl").stop()
	s.proves(6, 0)

	s.log = serve(t, t.TempDir()) // Progress with one log says nothing of another.
	s.follow("lease.jsonl").await(`anchored 6 entries, from index \d+ to \d+\n`)
}

func TestFollowRefusesNewerState(t *testing.T) {
	s := newSidecar(t)
	s.write("state.json", []byte(`{"version":2,"marks":[]}`))
	s.log.submit("--follow", sample("lease.json"), "--state", s.dir).expect(1, "version 2.*upgrade")
}

func TestFollowThroughRotation(t *testing.T) {
	s := newSidecar(t)
	s.write("a.jsonl", s.lines(0, 1))
	p := s.follow("a.jsonl")
	s.awaitEntries(1)

	s.check(os.Rename(s.path("a.jsonl"), s.path("elsewhere")))
	s.write("a.jsonl", s.lines(1, 2))
	s.awaitEntries(2)
	s.append("elsewhere", s.lines(2, 3)) // The writer has not reopened its file yet.
	s.awaitEntries(3)

	s.write("a.jsonl.1", s.lines(1, 2), s.lines(3, 4)) // Copied with a line not yet read, and truncated.
	s.write("a.jsonl", make([]byte, 2000), s.lines(4, 5))
	s.awaitEntries(5)
	p.stop()

	s.append("a.jsonl", s.lines(5, 6))
	s.check(os.Rename(s.path("a.jsonl"), s.path("a.jsonl-old")))
	s.write("a.jsonl", s.lines(6, 8))
	p = s.follow("a.jsonl")
	s.awaitEntries(8)

	s.write("a.jsonl", s.lines(8, 9), s.lines(7, 8)) // Only the start differs.
	p.stop()
	s.proves(9, 0)
}

func TestFollowAFolder(t *testing.T) {
	s := newSidecar(t)
	signer, device := newRootSigner(t), lived(time.Now(), "a")
	p := s.follow(".", "--key", signer.file)
	for n := 1; n <= 3; n++ {
		s.write("array.json", []byte("[\n"), bytes.Join(s.records[:n], []byte(",\n")), []byte("\n]"))
		s.awaitEntries(n)
	}
	s.check(os.Mkdir(s.path("later"), 0o700))
	for n := 4; n <= 5; n++ {
		s.write(".new", fmt.Appendf(nil, `{"count":%d,"custody_chain":{"records":[%s]}}`, n, bytes.Join(s.records[3:n], []byte(","))))
		s.check(os.Rename(s.path(".new"), s.path("later/receipt.json")))
		s.awaitEntries(n)
	}
	s.write("wide.txt", must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(s.lines(5, 7)))(t))
	for n := 8; n <= 9; n++ {
		device.Run("b")
		s.write("device.json", emulator.File(*device.Record()))
		s.awaitEntries(n)
	}
	p.stop()
	s.proves(7, 0)
	if all, _ := s.receipts(); all != 9 {
		t.Errorf("%d receipts for 9 entries", all)
	}
}

func TestFollowSetsBadItemsAside(t *testing.T) {
	s := newSidecar(t)
	forged := bytes.Replace(s.records[0], []byte(t.Name()), []byte("forged"), 1)
	s.write("a.jsonl", s.lines(0, 1), forged, []byte("\n"), s.lines(1, 2), s.records[2][:80], s.lines(2, 4),
		[]byte("a note\n"), s.lines(4, 5), fmt.Appendf(nil, `{"custody_chain":{"records":[{"event":1},%s]}}`, s.records[5]),
		[]byte("\n"+`{"detail":`), s.lines(6, 7))
	p := s.follow(".")
	reason := p.await(`a.jsonl: line 2, item 1: set aside as (\S+): the log answered 400 Bad Request: the signature`)
	s.awaitEntries(7)
	p.stop()
	s.proves(7, 4)
	s.log.submit(strings.TrimSuffix(reason, ".txt")+".json").expect(1, "signature does not verify")
}

func TestFollowKeepsWhatItReadDuringAnOutage(t *testing.T) {
	s := newSidecar(t)
	address := strings.TrimPrefix(s.log.url, "http://")
	s.log.kill()
	s.write("a.jsonl", s.lines(0, 3))
	p := s.follow(".", "--patience", "0s")
	p.await("still trying: cannot reach")
	p.kill()
	s.write("a.jsonl", s.lines(3, 6))
	p = s.follow(".", "--patience", "0s")
	s.check(p.cmd.Process.Signal(syscall.SIGTERM))
	p.await("not everything is anchored")
	<-p.ended.Done()
	s.check(os.Remove(s.path("a.jsonl")))

	s.write("token", []byte("wrong"))
	s.log = serve(t, s.log.dir, "--listen", address)
	p = s.follow(".", "--token-file", s.path("token"))
	p.await("still trying: .*401")
	s.write("token", must(os.ReadFile(s.log.file("submit.token")))(t))
	s.awaitEntries(6)

	s.log.kill()
	s.write("b.jsonl", s.lines(6, 8))
	s.log = serve(t, s.log.dir, "--listen", address)
	s.awaitEntries(8)
	p.stop()
	s.proves(8, 0)
}
