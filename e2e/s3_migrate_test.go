package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anchord/anchord/client"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/internal/testlog"
)

func (c cluster) migrate(t *testing.T, s site) {
	old := sqliteSite(t)
	_, policy := witnessFor(old)
	log, records := old.serve("--witnesses", policy), testlog.Records(t, "migrated", 301)
	token := strings.TrimSpace(old.anchord("token", "add", "fleet").expect(0).stdout)
	receipts := anchorAll(t, patient(log), records[:300]...)
	log.submit(sample("lease.json")).expect(0)
	verifyLease(log, "lease.json").expect(0, "PASS")
	before, _ := readWholeLog(t, patient(log))
	s.anchord("migrate", "--from", old.dir).expect(1, "another anchord is using")
	log.stop()

	old.on(s.storage).refusesToServe("anchord migrate")
	old.on(s.storage).anchord("migrate", "--from", old.dir).expect(1, "a new directory")
	s.anchord("migrate", "--from", old.dir).expect(0, "moved")
	if after, _ := readWholeLog(t, bucketReader(s, log.client().Policy)); after != before {
		t.Fatalf("the bucket has %v, and the old log had %v", after, before)
	}

	moved := s.serve()
	front := patient(moved)
	front.Token = token
	again := anchorAll(t, front, records[299:]...) // The policy demands the old witness.
	if !again[0].Duplicate || again[0].Index != receipts[299].Index || again[1].Index != before.Size {
		t.Errorf("an old record got entry %d, and a new one %d", again[0].Index, again[1].Index)
	}
	s.expectOneHistory(front, slices.Concat(receipts, again))
	expectArchived(t, front, receipts[0])
	verifyLease(moved, "lease.json").expect(0, "PASS")

	s.withFiles().anchord("migrate", "--from", old.dir).expect(0) // It copies nothing over the log that has since grown.
	s.expectOneHistory(bucketReader(s, front.Policy), again)
	c.site(t).anchord("migrate", "--from", old.dir).expect(1, "would fork the log")
	if _, err := old.serve().client().Submit(t.Context(), testlog.Objects(t, records[300])); !client.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("a submission to the old directory: %v", err)
	}
}

func (c cluster) interruptedMigrate(t *testing.T, s site) {
	old := sqliteSite(t)
	log, records := old.serve(), testlog.Records(t, "interrupted", 4500)
	receipts := anchorAll(t, patient(log), records[0])
	log.stop()
	stale := old.withFiles("log.db", "log.key", "log.vkey")
	log = old.serve()
	receipts = append(receipts, anchorAll(t, patient(log), records[1:]...)...)
	log.stop()
	noError(t, os.Link(log.file("log.mark"), filepath.Join(stale.dir, "log.mark")))
	s.anchord("migrate", "--from", stale.dir).expect(1, "could fork the log")

	ctx, interrupt := context.WithCancel(t.Context())
	_, err := server.Migrate(ctx, server.Directory(old.dir), server.Config{Data: s.dir, S3: s.storage}, func(_, _ uint64) { interrupt() })
	if !errors.Is(err, context.Canceled) || !server.Directory(old.dir).Has(server.ReadOnlyFile) {
		t.Fatalf("the interrupted move: %v", err)
	}
	old.joined().on(s.storage).refusesToServe("unfinished")

	s.anchord("migrate", "--from", old.dir).expect(0)
	front := patient(s.serve())
	s.expectOneHistory(front, append(receipts, anchorAll(t, front, testlog.Records(t, "after", 1)...)...))
	expectArchived(t, front, receipts[0])
	expectArchived(t, front, receipts[len(receipts)-1])
	if count := c.copies(s, s.storage.ArchiveBucket, `"interrupted"`); count != len(records) {
		t.Errorf("the archive has %d copies of %d objects", count, len(records))
	}
}
