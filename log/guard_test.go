package log

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/store"
)

func openLog(t *testing.T, now func() time.Time) *Log {
	dir := t.TempDir()
	key, vkey, _ := note.GenerateKey(rand.Reader, "example.org/log")
	config := Config{MarkPath: filepath.Join(dir, "mark"), IndexPath: filepath.Join(dir, "index"), SealInterval: time.Hour, Now: now}
	config.Signer, _ = note.NewSigner(key)
	config.Policy, _ = (*checkpoint.Policy)(nil).WithLog(vkey, "")
	err := errors.Join(sqlite.Create(filepath.Join(dir, "log")), WriteMark(config.MarkPath, store.Tree{Root: checkpoint.EmptyRoot()}))
	if err == nil {
		config.Backend, err = sqlite.Open(t.Context(), filepath.Join(dir, "log"))
	}
	if err != nil {
		t.Fatal(err)
	}
	l, err := Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func appendOne(t *testing.T, l *Log) (entry.Leaf, error) {
	objects := []entry.Object{{Leaf: entry.Leaf{Kind: entry.Root, Object: entry.DomainHash("test", rand.Text())}}}
	_, err := l.Append(t.Context(), objects, nil)
	return objects[0].Leaf, err
}

func TestTheSignerRefusesASecondHistory(t *testing.T) {
	for name, change := range map[string]func(now, before checkpoint.Checkpoint) checkpoint.Checkpoint{
		"another root":  func(now, _ checkpoint.Checkpoint) checkpoint.Checkpoint { now.Root[0]++; return now },
		"an older tree": func(_, before checkpoint.Checkpoint) checkpoint.Checkpoint { return before },
	} {
		l := openLog(t, nil)
		_, _ = appendOne(t, l)
		before := l.Published().Checkpoint
		_, _ = appendOne(t, l)
		if _, err := l.guard.Sign(l.Published().Marshal()); err != nil {
			t.Fatalf("the same tree again: %v", err)
		}
		if signature, err := l.guard.Sign(change(l.Published().Checkpoint, before).Marshal()); signature != nil || !errors.Is(err, ErrWouldFork) {
			t.Errorf("%s: got %v", name, err)
		}
		_, err := appendOne(t, l)
		for _, err := range []error{err, l.Ready(t.Context()), l.AwaitSeal(t.Context(), 0)} {
			if !errors.Is(err, ErrHalted) {
				t.Errorf("%s: afterwards got %v", name, err)
			}
		}
	}
}

func TestAnOlderCheckpointIsNotServed(t *testing.T) {
	l := openLog(t, nil)
	_, _ = appendOne(t, l)
	older := l.Published().Note
	_, _ = appendOne(t, l)
	if l.publish(older); l.Published().Size != 2 || l.Halted() != nil {
		t.Errorf("size %d, %v", l.Published().Size, l.Halted())
	}
}

func TestLogTimeNeverGoesBack(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	now := start
	l := openLog(t, func() time.Time { return now })
	for _, step := range []struct{ clock, want time.Duration }{{0, 0}, {-time.Hour, 0}, {time.Hour, time.Hour}, {0, time.Hour}, {2 * time.Hour, 2 * time.Hour}} {
		now = start.Add(step.clock)
		if leaf, err := appendOne(t, l); err != nil || leaf.LoggedAt.Sub(start) != step.want {
			t.Errorf("with the clock at %s: logged at %s, %v", step.clock, leaf.LoggedAt, err)
		}
	}
}
