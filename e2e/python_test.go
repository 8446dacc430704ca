package e2e

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/anchord/anchord/internal/sharedtest"
)

// python runs $PYTHON, or python3, beside the Python client and with both programs on PATH.
func python(t *testing.T, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(t.Context(), sharedtest.Program(t, cmp.Or(os.Getenv("PYTHON"), "python3")), args...)
	cmd.Dir = filepath.Join(sharedtest.Root(), "client", "python")
	cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1", "PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
	return cmd.CombinedOutput()
}

func needPython(t *testing.T) {
	t.Parallel()
	if _, err := python(t, "-c", "import cryptography, sys; assert sys.version_info >= (3, 10)"); err != nil {
		sharedtest.Missing(t, "Python 3.10 or later, with cryptography")
	}
}

func TestPythonClient(t *testing.T) {
	needPython(t)
	if output, err := python(t, "-m", "unittest", "discover", "-s", "tests"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// TestPythonKeepsTheSDKsSignatures passes what the WCM SDK signed through Python's values and the client.
func TestPythonKeepsTheSDKsSignatures(t *testing.T) {
	needPython(t)
	dir := sharedtest.Vectors(t, "wcm")
	var cases []struct{ Kind, File, Expected string }
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "cases.json")))(t), &cases))(t)
	var files []string
	for _, c := range cases {
		if (c.Kind == "lease" || c.Kind == "sweep") && c.Expected == "PASS" && filepath.Ext(c.File) == ".json" {
			files = append(files, filepath.Join(dir, c.File))
		}
	}
	log, scratch := serve(t, t.TempDir()), t.TempDir()
	output, err := python(t, append([]string{"-c", `
import anchord, json, pathlib, sys
url, token_file, scratch, *files = sys.argv[1:]
log = anchord.Client(url, spool=scratch, token_file=token_file, receipts=scratch + "/receipts.jsonl")
for file in files:
    value = json.loads(pathlib.Path(file).read_bytes())
    for record in value if isinstance(value, list) else value.get("custody_chain", {"records": [value]})["records"]:
        log.anchor(record)
assert log.close(60), log.refused()`, log.url, log.file("submit.token"), scratch}, files...)...)
	if err != nil || len(files) == 0 {
		t.Fatalf("%d files: %v\n%s", len(files), err, output)
	}
	for _, file := range files {
		log.verify("inclusion", file, "--receipts", filepath.Join(scratch, "receipts.jsonl")).expect(0)
	}
}
