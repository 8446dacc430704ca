package samples

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/wcm"
)

// Files maps slash-separated names to contents.
type Files map[string][]byte

// Write puts the files in dir, making folders as needed.
func (f Files) Write(dir string) error {
	for name, data := range f {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// CheckedIn returns the files of this folder that are the same every time they are made.
func CheckedIn() Files {
	attempt := NewAttempt("release", Start)
	const renewals = 2
	lease := attempt.Lease(renewals, wcm.RevocationDetected)
	decision, evidence := attempt.Renewal(1, "")
	return Files{
		"lease.json":            indented(Array(lease)),
		"lease-cut.json":        indented(Array(lease[:1+renewals])),
		"sweep.json":            indented(attempt.Sweep(attempt.Nonce, false)),
		"renewal.json":          indented(decision),
		"renewal-evidence.json": indented(evidence),
		"nonce.txt":             []byte(attempt.Nonce + "\n"),
		"trust.yaml":            attempt.Trust(),
	}
}

func indented(value []byte) []byte {
	var out bytes.Buffer
	return append(must.Get(&out, json.Indent(&out, value, "", "  ")).Bytes(), '\n')
}
