package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/klauspost/compress/zstd"
	"go.yaml.in/yaml/v3"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/s3test"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/sharedtest"
	"github.com/anchord/anchord/internal/testlog"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/s3"
)

// A cluster is the one pair of servers under all these tests.
type cluster struct{ *s3test.Servers }

func TestScaleOut(t *testing.T) {
	for _, name := range s3test.Programs {
		sharedtest.Program(t, name)
	}
	c := cluster{must(s3test.Start(t.Context(), t.TempDir()))(t)}
	defer c.Close()
	tellAll(t, c.site, suite, map[string]story{
		"front ends": frontEndsUnderLoad, "unfinished turn": c.unfinishedTurn, "empty storage": c.emptyStorage,
		"damage": c.damage, "repeated integration": c.repeatedIntegration, "restored MySQL": c.restoredMySQL, "migrate": c.migrate, "interrupted migrate": c.interruptedMigrate,
	})
	t.Run("outages", func(t *testing.T) { c.outages(t, c.site(t)) })
}

func (c cluster) site(t *testing.T) site {
	return site{t: t, dir: t.TempDir()}.on(must(c.NewStorage(t.Context()))(t))
}

// on returns the same directory, with a config file that names this storage.
func (s site) on(storage s3.Config) site {
	s.storage = storage
	s.config = saved(s.t, "s3.yaml", []byte("archive: true"), must(yaml.Marshal(map[string]s3.Config{"s3": storage}))(s.t))
	return s
}

// joined returns the site as a further front end has it. The tokens are only for the tests' clients.
func (s site) joined() site {
	return s.withFiles("log.key", "log.vkey", "policy", "submit.token", "audit.token")
}

// sql runs statements in which db. stands for the site's database.
func (c cluster) sql(s site, statements ...string) {
	s.t.Helper()
	tx := must(c.SQL.Begin())(s.t)
	for _, statement := range statements {
		must(tx.Exec(strings.ReplaceAll(statement, "db.", s.storage.Prefix+".")))(s.t)
	}
	noError(s.t, tx.Commit())
}

// objects returns all that the site has in a bucket, by name.
func (c cluster) objects(s site, bucket string) map[string][]byte {
	found, prefix := map[string][]byte{}, s.storage.Prefix+"/"
	for _, object := range must(c.S3.ListObjectsV2(s.t.Context(), &awss3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix}))(s.t).Contents {
		if reply, err := c.S3.GetObject(s.t.Context(), &awss3.GetObjectInput{Bucket: &bucket, Key: object.Key}); err == nil { // It may just have been tidied away.
			found[strings.TrimPrefix(*object.Key, prefix)] = must(io.ReadAll(reply.Body))(s.t)
			_ = reply.Body.Close()
		}
	}
	return found
}

// copies counts a text in all that the site has in a bucket, with packs unpacked.
func (c cluster) copies(s site, bucket, text string) (count int) {
	for _, data := range c.objects(s, bucket) {
		if frame, ok := bytes.CutPrefix(data, []byte("anchord-pack/v1\n")); ok {
			data = must(zstd.DecodeTo(nil, frame))(s.t)
		}
		count += bytes.Count(data, []byte(text))
	}
	return count
}

// bucketReader reads the site's tiles straight from the public bucket, with no credentials.
func bucketReader(s site, policy *checkpoint.Policy) *client.Client {
	c := must(client.New(s.storage.Endpoint + "/" + s.storage.Bucket + "/" + s.storage.Prefix))(s.t)
	c.Policy = policy
	return c
}

// expectOneHistory audits the log through c, against receipts, and demands that no tree has two seals.
func (s site) expectOneHistory(c *client.Client, receipts []client.Receipt) {
	s.t.Helper()
	auditor := testlog.Auditor{Storage: s.storage}
	auditor.Remember(receipts...)
	auditor.Audit(s.t, c, s.dir)
	_, leaves := readWholeLog(s.t, c)
	var sealed uint64
	for i, leaf := range leaves {
		if n, _ := checkpoint.ParseUnverified(leaf.Checkpoint); leaf.Kind == entry.Seal {
			if n.Size <= sealed {
				s.t.Errorf("entry %d seals size %d after a seal of size %d", i, n.Size, sealed)
			}
			sealed = n.Size
		}
	}
}

func frontEndsUnderLoad(t *testing.T, s site) {
	_, policy := witnessFor(s)
	a := s.serve("--witnesses", policy)
	anchorAll(t, patient(a), testlog.Records(t, "first", 1)...)
	s.withFiles("log.key", "log.vkey").anchord("init").expect(1, "this log has witnesses")
	s.withFiles().refusesToServe("holds another log", "copy its log.key")
	other := s.joined()
	other.anchord("init").expect(0)
	b := other.serve()

	// Workers 2n and 2n+1 send the same records, each through its own front end first.
	const workers, rounds, each = 16, 6, 20
	var fronts [2]atomic.Pointer[client.Client]
	fronts[0].Store(a.client())
	fronts[1].Store(b.client())
	receipts, proved := make([][]client.Receipt, workers), make(chan struct{}, workers*rounds)
	var load sync.WaitGroup
	defer load.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var objects []*entry.Object
	for w := range workers {
		if w%2 == 0 {
			objects = testlog.Objects(t, testlog.Records(t, fmt.Sprint("load ", w), rounds*each)...)
		}
		batches := slices.Chunk(objects, each)
		load.Go(func() {
			for batch := range batches {
				time.Sleep(time.Duration(w) * 40 * time.Millisecond) // Or all would commit just after each checkpoint.
				for try := w; ctx.Err() == nil; try++ {
					if got, err := fronts[try%2].Load().Submit(ctx, batch); err == nil {
						receipts[w] = append(receipts[w], got...)
						break
					}
					time.Sleep(20 * time.Millisecond)
				}
				proved <- struct{}{}
			}
		})
	}
	for range 2 {
		for range workers * rounds / 3 {
			<-proved
		}
		a.kill()
		a = s.serve()
		fronts[0].Store(a.client())
	}
	load.Wait()
	noError(t, ctx.Err())

	all := slices.Concat(receipts...)
	for i := 0; i < len(all); i += 7 {
		expectArchived(t, fronts[i%2].Load(), all[i])
	}
	a.submit(sample("lease.json")).expect(0)
	verifyLease(b, "lease.json").expect(0, "PASS")
	verifyLease(b, "lease-cut.json").expect(1, "FAIL")
	for _, reader := range []*client.Client{a.client(), b.client(), bucketReader(s, a.client().Policy)} {
		s.expectOneHistory(reader, all)
	}
	b.verify("audit").expect(0, "PASS")
	a.stop()
	b.stop()
}

// A front end that dies in its turn leaves entries that Tessera has numbered and that nothing lists.
func (c cluster) unfinishedTurn(t *testing.T, s site) {
	const erased, kept = "a private name", "another private name"
	log, records := s.serve(), append(testlog.Records(t, erased, 2), testlog.Records(t, kept, 3)...)
	first := anchorAll(t, patient(log), records[:4]...)
	log.stop()
	log = s.serve("--seal-interval", "1h")
	c.sql(s, "INSERT INTO db.anchord_loose_packs SELECT DISTINCT pack, UNIX_TIMESTAMP() - 5 FROM db.anchord_objects",
		"DELETE FROM db.anchord_objects", "UPDATE db.anchord_turn SET listed = 0")
	expectArchived(t, patient(log), first[1])

	second := anchorAll(t, patient(log), records...)
	if !second[3].Duplicate || second[3].Index != first[3].Index || second[4].Duplicate {
		t.Errorf("the retry got %d, and the first try %d", second[3].Index, first[3].Index)
	}
	// The retry left second copies, which an erasure must find too.
	s.anchord("erase", must(entry.Parse(first[0].Leaf))(t).Stream.String()).expect(0, "erased 2 objects")
	if count := c.copies(s, s.storage.ArchiveBucket, erased) + c.copies(s, s.storage.Bucket, "private name"); count > 0 {
		t.Errorf("%d copies are in the archive after their erasure, or in the public bucket", count)
	}
	c.sql(s, "UPDATE db.anchord_loose_packs SET since = since - 3600")
	eventually(t, func() error {
		if count := c.copies(s, s.storage.ArchiveBucket, kept); count != 3 {
			return fmt.Errorf("the archive has %d copies of 3 objects", count)
		}
		return nil
	})
	for _, receipt := range second[2:] {
		expectArchived(t, patient(log), receipt)
	}
}

// Tessera writes tiles and then tells MySQL, so after a failure between the two it writes them again.
func (c cluster) repeatedIntegration(t *testing.T, s site) {
	log, record := s.serve(), testlog.Records(t, "repeated", 1)
	c.sql(s, "CREATE TRIGGER db.refuse BEFORE UPDATE ON db.IntCoord FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not now'")
	if _, err := log.client().Submit(t.Context(), testlog.Objects(t, record...)); err == nil {
		t.Fatal("an entry was proved before it was in the tree")
	}
	log.await("not now")
	c.sql(s, "DROP TRIGGER db.refuse")
	s.expectOneHistory(log.client(), anchorAll(t, patient(log), record...))
}

func (c cluster) damage(t *testing.T, s site) {
	log := s.serve()
	anchorAll(t, patient(log), testlog.Records(t, "damage", 300)...)
	log.stop()
	flip := func(bucket, name string, at int, complaint string) {
		sound := c.objects(s, bucket)[name]
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1
		put := func(data []byte) {
			must(c.S3.PutObject(t.Context(), &awss3.PutObjectInput{Bucket: &bucket, Key: new(s.storage.Prefix + "/" + name), Body: bytes.NewReader(data)}))(t)
		}
		put(damaged)
		s.anchord("fsck").expect(1, complaint)
		put(sound)
	}
	flip(s.storage.Bucket, "tile/0/000", 5*32, "entry 5: its leaf and its stored hash disagree")
	flip(s.storage.Bucket, "tile/entries/000", 8, "entry 0: its leaf and its stored hash disagree")
	for name := range c.objects(s, s.storage.ArchiveBucket) {
		if strings.HasPrefix(name, "archive/") {
			flip(s.storage.ArchiveBucket, name, 2000, "is damaged.*"+name)
		}
	}
	s.anchord("fsck").expect(0, "sound")
	c.sql(s, "UPDATE db.anchord_objects SET entry = 8 WHERE entry = 7")
	s.anchord("fsck").expect(1, "entry 7")
}

func (c cluster) emptyStorage(t *testing.T, s site) {
	// The log's making is first put back to where a crash could have left it.
	vkey, dir := s.anchord("init").expect(0).stdout, server.Directory(s.dir)
	noError(t, os.WriteFile(dir.Path("unfinished"), append(must(os.ReadFile(dir.Path("log.key")))(t), vkey...), 0o600))
	remove(t, s.dir, "log.key", "log.vkey", "log.mark", "policy")
	c.sql(s, "UPDATE db.anchord_log SET ready = FALSE")
	s.anchord("init").expect(0, regexp.QuoteMeta(vkey))

	log := s.serve()
	anchorAll(t, patient(log), testlog.Records(t, "empty", 1)...)
	log.stop()
	empty := c.site(t).storage
	noDatabase, noBucket := s.storage, s.storage
	noDatabase.MySQL, noBucket.Prefix = empty.MySQL, empty.Prefix
	for _, storage := range []s3.Config{empty, noDatabase, noBucket} {
		s.on(storage).refusesToServe("signing an empty tree would fork the log")
		s.joined().on(storage).anchord("init").expect(1, "signing an empty tree would fork the log")
	}
	s.withFiles().on(noDatabase).refusesToServe("holds another log")
	if left := c.objects(s.on(empty), empty.Bucket); len(left) > 0 {
		t.Errorf("a refused start wrote %v", slices.Collect(maps.Keys(left)))
	}

	missing := s.storage
	missing.MySQL += "_missing"
	s.on(missing).refusesToServe("Unknown database")
	missing = s.storage
	missing.ArchiveBucket = "missing"
	s.on(missing).refusesToServe("NoSuchBucket")
	run(t, "anchord", "serve", "--data", s.dir, "--listen", "127.0.0.1:0").expect(1, "no log.db")

	must(c.S3.DeleteObject(t.Context(), &awss3.DeleteObjectInput{Bucket: &s.storage.Bucket, Key: new(s.storage.Prefix + "/checkpoint")}))(t)
	s.joined().refusesToServe("checkpoint: file does not exist")
	c.sql(s, "UPDATE db.anchord_log SET format = 2")
	s.refusesToServe("has format 2")
}

func (c cluster) restoredMySQL(t *testing.T, s site) {
	log, records := s.serve("--seal-interval", "1h"), testlog.Records(t, "restored", 5)
	anchorAll(t, patient(log), records[:2]...)
	var restore []string
	for _, table := range []string{"SeqCoord", "IntCoord", "PubCoord", "anchord_turn", "anchord_objects"} {
		c.sql(s, fmt.Sprintf("CREATE TABLE db.old_%s SELECT * FROM db.%[1]s", table))
		restore = append(restore, "DELETE FROM db."+table, fmt.Sprintf("INSERT INTO db.%s SELECT * FROM db.old_%[1]s", table))
	}
	signed := anchorAll(t, patient(log), records[2:4]...)[0].Checkpoint
	c.sql(s, restore...)

	log.await("stopped signing.*MySQL has gone back")
	if _, err := log.client().Submit(t.Context(), testlog.Objects(t, records[4])); !client.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("a submission to the restored log: %v", err)
	}
	log.kill()
	s.refusesToServe("could fork the log")
	s.joined().refusesToServe("could fork the log", "its last checkpoint is at 4") // It has no memory of its own.
	if stored := c.objects(s, s.storage.Bucket)["checkpoint"]; !bytes.Equal(stored, signed) {
		t.Errorf("the bucket's checkpoint has become\n%s", stored)
	}
}

func (c cluster) outages(t *testing.T, s site) {
	a := s.serve()
	fronts := []*served{a, s.joined().serve()}
	receipts := anchorAll(t, patient(a), testlog.Records(t, "before", 3)...)
	for name, daemon := range map[string]*s3test.Daemon{"MariaDB": c.MariaDB, "SeaweedFS": c.SeaweedFS} {
		records := testlog.Records(t, name, len(fronts))
		daemon.Kill()
		for i, front := range fronts {
			_, err := front.client().Submit(t.Context(), testlog.Objects(t, records[i]))
			if !client.HasStatus(err, http.StatusServiceUnavailable) {
				t.Errorf("with %s down: %v", name, err)
			}
			eventually(t, func() error {
				if front.status("/readyz") != http.StatusServiceUnavailable {
					return errors.New("it is still ready with " + name + " down")
				}
				return nil
			})
		}
		noError(t, daemon.Start(t.Context()))
		for i, front := range fronts {
			receipts = append(receipts, anchorAll(t, patient(front), records[i])...)
		}
	}
	s.expectOneHistory(patient(fronts[1]), receipts)
	for _, receipt := range receipts {
		expectArchived(t, patient(a), receipt)
	}
	for _, front := range fronts {
		if front.stop(); strings.Contains(front.output.Load(), s.storage.SecretKey) {
			t.Error("the secret key was logged")
		}
	}
}
