package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchord/anchord/internal/testlog"
)

// The archive holds what the first release stored, under throw-away keys. It is never made again:
// a release that changes a format adds one of its own.
func TestWhatTheFirstReleaseStoredStillOpens(t *testing.T) {
	t.Parallel()
	archive, dir := must(zip.OpenReader("testdata/formats-v1.zip"))(t), t.TempDir()
	defer archive.Close()
	noError(t, os.CopyFS(dir, archive))
	stored := func(name string) string { return filepath.Join(dir, name) }
	text := func(name string) string { return strings.TrimSpace(string(must(os.ReadFile(stored(name)))(t))) }
	trust := "--trust=" + stored("trust.yaml")

	run(t, "anchor-verify", "check", stored("bundle.json"), trust).expect(0, "whole story")
	run(t, "anchor-verify", "inclusion", sample("lease.json"), "--receipts", stored("receipts.jsonl"), trust).expect(0)
	run(t, "anchor-verify", "lease", sample("lease-cut.json"), "--history", stored("history.json"), "--max-age=off", trust).expect(1, "deleted")
	nonce := string(must(os.ReadFile(sample("nonce.txt")))(t))
	run(t, "anchor-verify", "sweep", sample("sweep.json"), "--trust", sample("trust.yaml"), "--nonce", nonce, "--spent", stored("spent")).expect(1, "already spent")
	run(t, "anchord", "fsck", "--data", stored("log")).expect(0, "^sound", " 0 without")

	witness := &witnessProcess{dir: stored("witness"), url: "http://" + unusedAddress(t), args: []string{"--log", text("log/log.vkey")}}
	witness.resume(t)
	s := serveWitnessed(t, stored("log"), witness.lines+"quorum w")
	s.submit(sample("lease.json")).expect(0, "from index 0 to 6", "already held 7")
	var auditor testlog.Auditor
	s.anchor(&auditor, 1)
	s.audit(&auditor)
	s.verify("vstd", sample("vstd/record.json"), "--trust", sample("vstd/trust.yaml"), "--key="+text("root.pub"), "--max-delay=off").expect(0)
	s.verify("recover", sample("lease-cut.json"), "--out", stored("recovered.json"), "--audit-token-file", stored("log/audit.token"), trust).expect(0, "7 signed objects")
	s.verify("audit", "--state", stored("monitor")).expect(0, `and [1-9]\d* before`)
	if output := s.output.Load(); strings.Contains(output, "rebuilt") {
		t.Error(output)
	}
}
