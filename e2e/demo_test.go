package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/anchord/anchord/internal/sharedtest"
)

// A demonstration is a running `anchord demo`.
type demonstration struct {
	*process
	dir, url string // Of this run.
}

func demonstrate(t *testing.T, parent string) *demonstration {
	t.Helper()
	p := start(t, "anchord", "demo", "--dir", parent, "--listen", "127.0.0.1:0")
	url := p.await(`Explore the log at (\S+) `)
	return &demonstration{p, filepath.Join(parent, p.await(`(\d+)/trust.yaml`)), url}
}

func (d *demonstration) file(name string) string { return filepath.Join(d.dir, name) }

func TestTheDemosCommandsGiveItsVerdicts(t *testing.T) {
	shell := sharedtest.Program(t, "sh")
	d := demonstrate(t, filepath.Join(t.TempDir(), "it's a demo"))
	var verdicts []string
	for _, shown := range regexp.MustCompile(`(?ms)^(PASS|FAIL|UNKNOWN)  [^\n]*\n(.*?)^ +(\S*anchor-verify [^\n]*)`).FindAllStringSubmatch(d.output.Load(), -1) {
		verdict, reason, command := shown[1], strings.Join(strings.Fields(shown[2]), " "), shown[3]
		run(t, shell, "-c", command).expect(map[string]int{"FAIL": 1}[verdict], "^"+verdict+": "+regexp.QuoteMeta(reason))
		verdicts = append(verdicts, verdict)
	}
	if got := strings.Join(verdicts, " "); got != "PASS PASS PASS FAIL FAIL FAIL" {
		t.Errorf("the verdicts are %q", got)
	}
	d.await(`snapshot and run on \(without the log: PASS\)`)
	run(t, "anchor-verify", "audit", "--trust", d.file("trust.yaml")).expect(0, "^PASS")
	if d.stop(); strings.Contains(d.output.Load(), "level=") {
		t.Error("the demo logged a warning")
	}
}

func TestTheDemoHarmsNothingInItsFolder(t *testing.T) {
	parent := t.TempDir()
	if err := os.WriteFile(filepath.Join(parent, "1"), []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	first := demonstrate(t, parent)
	read := func(path string) string { return string(must(os.ReadFile(path))(t)) }
	trust := read(first.file("trust.yaml"))
	second := demonstrate(t, parent)
	if read(filepath.Join(parent, "1")) != "mine" || read(first.file("trust.yaml")) != trust {
		t.Error("a file was replaced")
	}
	if read(second.file("trust.yaml")) == trust {
		t.Error("two runs have the same keys")
	}
	// An address that was asked for is never swapped for another.
	run(t, "anchord", "demo", "--dir", parent, "--listen", strings.TrimPrefix(first.url, "http://")).expect(1, "address already in use")
	if left := must(os.ReadDir(parent))(t); len(left) != 3 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestVersionCompletionAndHelp(t *testing.T) {
	for name, command := range map[string]string{"anchord": "demo", "anchor-verify": "lease"} {
		run(t, name, "--version").expect(0, "^"+name+` version \S+\n$`)
		run(t, name, "__complete", command[:3]).expect(0, "^"+command+"\t")
		run(t, name, "__complete", command, "--").expect(0, "(?m)^--(listen|html)\t")
		for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
			run(t, name, "completion", shell).expect(0, "__complete")
		}
		for _, listed := range regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z][a-z]`).FindAllStringSubmatch(run(t, name, "--help").stdout, -1) {
			if listed[1] != "completion" {
				run(t, name, listed[1], "--help").expect(0, `(?s)\nExamples:\n.*`+name+" "+listed[1])
			}
		}
	}
}
