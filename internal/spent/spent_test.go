package spent

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func want(t *testing.T, path, kind, id string, wantFirst bool) {
	t.Helper()
	if first, err := Spend(path, kind, id); err != nil || first != wantFirst {
		t.Fatalf("Spend(%s, %s) = %v, %v; want %v", kind, id, first, err, wantFirst)
	}
}

func TestEachIDIsFirstOncePerKind(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	want(t, path, "nonce", "secret", true)
	want(t, path, "renewal", "secret", true)
	want(t, path, "nonce", "other", true)
	want(t, path, "nonce", "secret", false)
	if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("secret")) {
		t.Error("the ledger holds an id in the clear")
	}
}

func TestTornAtEveryByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	want(t, path, "nonce", "a", true)
	want(t, path, "nonce", "b", true)
	whole, _ := os.ReadFile(path)
	for size := range len(whole) {
		if err := os.WriteFile(path, whole[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		want(t, path, "nonce", "a", size < len(header)+32)
		want(t, path, "nonce", "b", true)
		if got, _ := os.ReadFile(path); !bytes.Equal(got, whole) {
			t.Fatalf("cut to %d bytes, the ledger did not recover", size)
		}
	}
}

func TestOneOfManyIsFirst(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	var firsts atomic.Int32
	var group sync.WaitGroup
	for i := range 32 {
		group.Go(func() {
			if first, err := Spend(path, "nonce", string(rune('a'+i%4))); err != nil {
				t.Error(err)
			} else if first {
				firsts.Add(1)
			}
		})
	}
	if group.Wait(); firsts.Load() != 4 {
		t.Errorf("4 ids were first %d times", firsts.Load())
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	for content, message := range map[string]string{headerPrefix + "2\n": "newer", "lease_keys: []\n": "some other file"} {
		path := filepath.Join(t.TempDir(), "ledger")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		first, err := Spend(path, "nonce", "a")
		if after, _ := os.ReadFile(path); first || err == nil || !strings.Contains(err.Error(), message) || string(after) != content {
			t.Errorf("%q: got %v, %v and left %q", content, first, err, after)
		}
	}
}
