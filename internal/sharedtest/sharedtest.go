// Package sharedtest finds what tests need from outside the repository. A test
// skips where that is absent, except in CI, where it fails.
package sharedtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// packageDir is where go test starts a test, noted before any test can leave it.
var packageDir, _ = os.Getwd()

// Root is the top of the repository.
func Root() string {
	dir := packageDir
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Vectors returns the folder of one family's conformance vectors.
func Vectors(t testing.TB, family string) string {
	t.Helper()
	dir := filepath.Join(Root(), "..", "shared", "vectors", family)
	if _, err := os.Stat(dir); err != nil {
		Missing(t, "the conformance vectors beside the repository")
	}
	return dir
}

// Program returns the path of a foreign program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// Missing ends a test that lacks something which .ci/run provides.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("ANCHORD_TEST_REQUIRE_ALL") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}
