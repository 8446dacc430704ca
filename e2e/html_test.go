package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestTheHTMLReportInABrowser(t *testing.T) {
	b := newBrowser(t)
	d := demonstrate(t, t.TempDir())
	report := filepath.Join(t.TempDir(), "report.html")
	for _, c := range []struct {
		command, file string
		status        int
		shown, drawn  string
	}{
		{"lease", "lease.jsonl", 0, `PASS`, "Revoked, Wipe requested, Key wiped, Terminated."},
		{"lease", "deleted.jsonl", 1, `FAIL\s+Evidence was deleted`, "Renewed, Revoked (not presented)"},
		{"lease", "restored.jsonl", 1, `FAIL\s+The history was forked`, "Another history: Renewed (fork)"},
		{"vstd", "rolled-back.json", 1, `FAIL\s+The device's history was reset`, "Another history: Device root (fork)"},
	} {
		run(t, "anchor-verify", c.command, d.file(c.file), "--trust", d.file("trust.yaml"), "--html", report).expect(c.status)
		b.follow(`(?s)`+c.shown+`.*Checks.*Not checked`, chromedp.Navigate("file://"+report))
		if words := b.eval(`document.querySelector(".wide")?.ariaLabel`); !strings.Contains(words, c.drawn) {
			t.Errorf("%s is drawn as %q", c.file, words)
		}
		b.inspect("report-" + strings.TrimSuffix(c.file, filepath.Ext(c.file)))
	}
}

func TestHTMLLeavesTheOutputAndOtherFilesAlone(t *testing.T) {
	report := filepath.Join(t.TempDir(), "report.html")
	nonce := strings.TrimSpace(string(must(os.ReadFile(sample("nonce.txt")))(t)))
	for _, args := range [][]string{
		{"lease", sample("lease.json"), "--trust", sample("trust.yaml"), "--nonce", nonce},
		{"lease", sample("lease-cut.json"), "--trust", sample("trust.yaml"), "--json"},
		{"sweep", sample("sweep.json"), "--trust", sample("trust.yaml"), "--nonce", nonce},
		{"snp", sample("snp/report.bin")},
	} {
		args = append(args, "--at", "2026-12-01T00:00:00Z")
		plain := run(t, "anchor-verify", args...)
		if with := run(t, "anchor-verify", append(args, "--html", report)...).expect(plain.status); with.stdout != plain.stdout {
			t.Errorf("%s prints\n%s", with.command, with.stdout)
		}
		page := string(must(os.ReadFile(report))(t))
		if verdict := map[int]string{0: "PASS", 1: "FAIL", 3: "UNKNOWN"}[plain.status]; !strings.Contains(page, "<h1>"+verdict+"</h1>") || strings.Contains(page, nonce) {
			t.Errorf("%s wrote\n%s", plain.command, page)
		}
	}
	evidence := saved(t, "lease.json", must(os.ReadFile(sample("lease.json")))(t))
	for path, cause := range map[string]string{
		evidence: "not an HTML page", t.TempDir(): "not a regular file", "": "must name a file", filepath.Join(t.TempDir(), "a", "b"): "no such file",
	} {
		run(t, "anchor-verify", "lease", evidence, "--html", path).expect(2, cause)
	}
	run(t, "anchor-verify", "lease", evidence, "--trust", sample("trust.yaml")).expect(0)
}
