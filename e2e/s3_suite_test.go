package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/s3"
)

// A site is where one log is stored: in its directory, or in storage.
type site struct {
	t       *testing.T
	dir     string
	storage s3.Config
	config  string // The path of its config file.
}

// args puts the flags that name the log after a command's own.
func (s site) args(args ...string) []string {
	return append(args, "--data", s.dir, "--config", s.config)
}

func (s site) anchord(args ...string) outcome {
	s.t.Helper()
	return run(s.t, "anchord", s.args(args...)...)
}

func (s site) serve(args ...string) *served {
	s.t.Helper()
	return serve(s.t, s.dir, append(args, "--config", s.config)...)
}

func (s site) refusesToServe(patterns ...string) {
	s.t.Helper()
	s.anchord("serve", "--listen", "127.0.0.1:0").expect(1, patterns...)
}

// withFiles returns the same site with a new directory, which has only these files of the old one.
func (s site) withFiles(files ...string) site {
	dir := s.t.TempDir()
	for _, file := range files {
		noError(s.t, os.WriteFile(filepath.Join(dir, file), must(os.ReadFile(filepath.Join(s.dir, file)))(s.t), 0o600))
	}
	s.dir = dir
	return s
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until try succeeds.
func eventually(t testing.TB, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// patient returns a client that tries again, as a user's does.
func patient(s *served) *client.Client {
	c := s.client()
	c.Patience = time.Minute
	return c
}

func anchorAll(t testing.TB, c *client.Client, records ...[]byte) []client.Receipt {
	t.Helper()
	return must(c.Submit(t.Context(), testlog.Objects(t, records...)))(t)
}

func fetchURL(t testing.TB, url string) []byte {
	t.Helper()
	reply, err := http.Get(url)
	noError(t, err)
	defer reply.Body.Close()
	return must(io.ReadAll(reply.Body))(t)
}

// readWholeLog returns the latest checkpoint and every leaf under it, each proved from tiles.
func readWholeLog(t testing.TB, c *client.Client) (checkpoint.Checkpoint, []entry.Leaf) {
	t.Helper()
	head := must(c.Policy.Verify(must(c.Checkpoint(t.Context()))(t)))(t).Checkpoint
	var leaves []entry.Leaf
	for bundle, err := range c.Tree(t.Context(), head).Bundles(0) {
		noError(t, err)
		for _, leaf := range bundle.Leaves {
			leaves = append(leaves, must(entry.Parse(leaf))(t))
		}
	}
	return head, leaves
}

func expectArchived(t testing.TB, c *client.Client, receipt client.Receipt) {
	t.Helper()
	object := must(entry.ParseObject(must(c.Object(t.Context(), receipt.Index))(t)))(t)
	if leaf := must(entry.Parse(receipt.Leaf))(t); !object.Matches(&leaf) {
		t.Fatalf("the archive has another object for entry %d", receipt.Index)
	}
}

// witnessFor starts a witness of the site's log, which it makes if need be, and returns it with its policy file.
func witnessFor(s site) (*process, string) {
	vkey := strings.TrimSpace(s.anchord("init").expect(0).stdout)
	w := start(s.t, "anchord", "witness", "--data", s.t.TempDir(), "--listen", "127.0.0.1:0", "--name", "w", "--log", vkey)
	return w, saved(s.t, "witnesses", []byte(w.await(`(?m)^(witness .*)\n`)), []byte("quorum w"))
}

// verifyLease runs the verifier on the sample lease, or a copy, against one front end.
func verifyLease(s *served, file string) outcome {
	return s.verify("lease", sample(file), "--trust", sample("trust.yaml"), "--max-delay", "off", "--url", s.url)
}

// A story is a test of one log.
type story func(*testing.T, site)

// The suite is what must hold on both back ends.
var suite = map[string]story{
	"entries": entriesAndTiles, "tokens": tokensAndArchive, "verdicts": witnessedVerdicts, "guard": guardRefuses, "erase": fsckAndErase,
}

// tellAll runs the stories at once, whatever -parallel says: they mostly wait for checkpoints.
func tellAll(t *testing.T, newSite func(*testing.T) site, sets ...map[string]story) {
	var all sync.WaitGroup
	for _, stories := range sets {
		for name, tell := range stories {
			all.Go(func() { t.Run(name, func(t *testing.T) { tell(t, newSite(t)) }) })
		}
	}
	all.Wait()
}

func sqliteSite(t *testing.T) site {
	return site{t: t, dir: t.TempDir(), config: saved(t, "config.yaml", []byte("archive: true"))}
}

func TestSuiteOnSQLite(t *testing.T) { tellAll(t, sqliteSite, suite) }

func entriesAndTiles(t *testing.T, s site) {
	log := s.serve()
	c, records := patient(log), testlog.Records(t, "entries", 600)
	first := anchorAll(t, c, append(records[:300:300], records[7])...)
	if again := first[300]; !again.Duplicate || again.Index != 7 || first[299].Index != 299 {
		t.Fatalf("a record sent twice in one request got %d, duplicate %t", again.Index, again.Duplicate)
	}
	log.kill()

	log = s.serve()
	c = patient(log)
	second := anchorAll(t, c, records...)
	for i, receipt := range second {
		if old := i < 300; receipt.Duplicate != old || old && (receipt.Index != first[i].Index || !bytes.Equal(receipt.Leaf, first[i].Leaf)) {
			t.Fatalf("record %d, sent again, got %d, duplicate %t", i, receipt.Index, receipt.Duplicate)
		}
	}
	expectArchived(t, c, second[0])
	expectArchived(t, c, second[599])
	readWholeLog(t, c)

	// No checkpoint ever had these widths.
	var hashes, bundle []byte
	for _, receipt := range first[256:259] {
		hash := tlog.RecordHash(receipt.Leaf)
		hashes, bundle = append(hashes, hash[:]...), entry.AppendToBundle(bundle, receipt.Leaf)
	}
	for path, want := range map[string][]byte{"0/001.p/3": hashes, "entries/001.p/3": bundle} {
		if got := fetchURL(t, log.url+"/tile/"+path); !bytes.Equal(got, want) {
			t.Errorf("tile/%s is %.80q", path, got)
		}
	}
	for _, path := range []string{"/tile/0/002", "/tile/1/000.p/3", "/tile/entries/002.p/255", "/tile/9/000", "/v1/entries/9000"} {
		if status := log.status(path); status != http.StatusNotFound {
			t.Errorf("%s, which is beyond the tree: status %d", path, status)
		}
	}
	log.stop()
}

func tokensAndArchive(t *testing.T, s site) {
	log := s.serve()
	c, records := patient(log), testlog.Records(t, "tokens", 2)
	c.Token = strings.TrimSpace(s.anchord("token", "add", "fleet").expect(0).stdout)
	expectArchived(t, c, anchorAll(t, c, records[0])[0])
	c.AuditToken = c.Token
	if _, err := c.Object(t.Context(), 0); !client.HasStatus(err, http.StatusForbidden) {
		t.Errorf("a submitter read the archive: %v", err)
	}
	s.anchord("token", "list").expect(0, `fleet +submitter`, `audit +auditor`)
	s.anchord("token", "revoke", "fleet").expect(0)
	if _, err := c.Submit(t.Context(), testlog.Objects(t, records[1])); !client.HasStatus(err, http.StatusUnauthorized) {
		t.Errorf("a revoked token: %v", err)
	}
	log.stop()

	s.config = saved(t, "config.yaml", bytes.Replace(must(os.ReadFile(s.config))(t), []byte("archive: true"), []byte("archive: false"), 1))
	c = patient(s.serve())
	if _, err := c.Object(t.Context(), anchorAll(t, c, records[1])[0].Index); !client.HasStatus(err, http.StatusGone) {
		t.Errorf("with the archive off: %v", err)
	}
}

func witnessedVerdicts(t *testing.T, s site) {
	witness, policy := witnessFor(s)
	log := s.serve("--witnesses", policy)
	log.submit(sample("sweep.json")).expect(0)
	verifyLease(log, "lease.json").expect(3, "UNKNOWN")
	log.submit(sample("lease.json")).expect(0)
	verifyLease(log, "lease.json").expect(0, "PASS")
	verifyLease(log, "lease-cut.json").expect(1, "FAIL")
	nonce := strings.TrimSpace(string(must(os.ReadFile(sample("nonce.txt")))(t)))
	log.verify("sweep", sample("sweep.json"), "--trust", sample("trust.yaml"), "--max-delay", "off", "--nonce", nonce).expect(0, "PASS")

	log.verify("audit").expect(0, "PASS")

	witness.stop()
	c := log.client()
	before, _ := readWholeLog(t, c)
	if _, err := c.Submit(t.Context(), testlog.Objects(t, testlog.Records(t, "unwitnessed", 1)...)); err == nil {
		t.Error("an entry was proved with the witness down")
	}
	if after, _ := readWholeLog(t, c); after.Size != before.Size {
		t.Errorf("with the witness down, the checkpoint grew from %d to %d", before.Size, after.Size)
	}
}

func guardRefuses(t *testing.T, s site) {
	log := s.serve()
	anchorAll(t, patient(log), testlog.Records(t, "guard", 3)...)
	log.stop()
	mark := must(os.ReadFile(log.file("log.mark")))(t)
	lines := strings.Split(string(mark), "\n")
	for _, remembered := range []string{"00000000000000000099\n" + lines[2], lines[1] + "\n" + tlog.Hash{1}.String()} {
		noError(t, os.WriteFile(log.file("log.mark"), []byte(lines[0]+"\n"+remembered+"\n"), 0o600))
		s.refusesToServe("could fork the log", "the mark")
	}
	noError(t, os.Remove(log.file("log.mark")))
	s.refusesToServe("Without its mark")
	s.withFiles("log.vkey", "policy").refusesToServe("no log.key")
}

func fsckAndErase(t *testing.T, s site) {
	log := s.serve()
	c, records := patient(log), append(testlog.Records(t, "erased", 3), testlog.Records(t, "kept", 2)...)
	receipts := anchorAll(t, c, records...)
	expectArchived(t, c, receipts[1]) // The server may now have it cached.
	s.anchord("fsck").expect(0, "5 with archived objects, 0 without")

	stream := must(entry.Parse(receipts[0].Leaf))(t).Stream.String()
	s.anchord("erase", stream).expect(0, "erased 3 objects")
	s.anchord("erase", stream).expect(0, "erased 0 objects")
	if again := anchorAll(t, c, records[1])[0]; !again.Duplicate || again.Index != 1 {
		t.Errorf("an erased record, sent again, got entry %d", again.Index)
	}
	if _, err := c.Object(t.Context(), 1); !client.HasStatus(err, http.StatusGone) {
		t.Errorf("an erased object: %v", err)
	}
	expectArchived(t, c, receipts[4])
	s.anchord("fsck").expect(0, "2 with archived objects, 3 without")
}
