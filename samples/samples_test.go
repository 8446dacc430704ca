package samples

import (
	"bytes"
	"os"
	"testing"
)

func TestFilesAreWhatTheGeneratorMakes(t *testing.T) {
	for name, want := range CheckedIn() {
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale (%v): run go generate ./samples", name, err)
		}
	}
}
