package submit

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/parallel"
	"github.com/anchord/anchord/log/entry"
)

const (
	stateVersion = 1
	stateFile    = "state.json"
	queueDir     = "queue"
	refusedDir   = "refused"
	// A queued item is a line: its file, line and number, a tab, and its canonical JSON.
	queuedPlace = "%q %d %d"
)

// A state is a follower's directory. What has been read is queued there first, so
// that an outage of the log does not depend on the files staying as they are.
type state struct {
	dir  string
	lock *flock.Flock
	last uint64 // The number of the newest file in the queue.
}

// progress is the content of stateFile. Its version is that of the whole directory.
type progress struct {
	Version int `json:"version"`
	// Scope is a digest of the log, key and namespace for which the marks hold.
	Scope string          `json:"scope"`
	Marks map[string]mark `json:"marks"`
}

func openState(dir string) (_ *state, saved progress, err error) {
	s := &state{dir: dir}
	for _, each := range []string{queueDir, refusedDir} {
		if err := os.MkdirAll(filepath.Join(dir, each), 0o700); err != nil {
			return nil, saved, err
		}
	}
	busy := fmt.Errorf("another 'anchord submit --follow' is using %s; give each its own --state", dir)
	if s.lock, err = durable.LockDir(dir, "lock", busy); err != nil {
		return nil, saved, err
	}
	// Marks that are lost or damaged only cause files to be sent again.
	text, _ := os.ReadFile(filepath.Join(dir, stateFile))
	if json.Unmarshal(text, &saved) != nil {
		saved.Marks = nil
	}
	queued, err := s.queued()
	if saved.Version > stateVersion {
		err = fmt.Errorf("%s has version %d, but this program reads only version %d; upgrade it", dir, saved.Version, stateVersion)
	} else if len(queued) > 0 {
		_, err = fmt.Sscanf(filepath.Base(queued[len(queued)-1]), "%x", &s.last)
	}
	if err != nil {
		return nil, saved, errors.Join(err, s.lock.Unlock())
	}
	return s, saved, nil
}

func (s *state) save(p progress) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(s.dir, stateFile), text, 0o600)
}

func (s *state) enqueue(b batch) error {
	text := make([]byte, 0, b.bytes+64*len(b.items))
	for _, it := range b.items {
		text = fmt.Appendf(text, queuedPlace+"\t%s\n", it.file, it.line, it.item, it.object.Canonical)
	}
	s.last++
	return durable.WriteFile(filepath.Join(s.dir, queueDir, fmt.Sprintf("%016x", s.last)), text, 0o600)
}

// queued lists the queue's files, oldest first.
func (s *state) queued() (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, queueDir))
	for _, each := range entries {
		if !strings.HasPrefix(each.Name(), ".") { // Still being written.
			paths = append(paths, filepath.Join(s.dir, queueDir, each.Name()))
		}
	}
	return paths, err
}

func readQueued(path string) ([]item, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines := bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))
	items := make([]item, len(lines))
	parallel.For(len(lines), func(i int) {
		it := &items[i]
		where, object, _ := bytes.Cut(lines[i], []byte("\t"))
		if _, err := fmt.Sscanf(string(where), queuedPlace, &it.file, &it.line, &it.item); err != nil {
			it.place = place{path, i + 1, i}
		}
		it.text = object
		it.object, it.err = entry.ParseObject(object)
	})
	return items, nil
}

// setAside keeps a bad item with its reason, and returns the reason's path, or
// nothing if it is already there.
func (s *state) setAside(it item) (string, error) {
	digest := sha256.New()
	digest.Write(it.text)
	digest.Write([]byte(it.err.Error()))
	name := filepath.Join(s.dir, refusedDir, fmt.Sprintf("%.8x", digest.Sum(nil)))
	if _, err := os.Stat(name + ".txt"); !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if bytes.ContainsRune(it.text, '{') { // Other text is no evidence, and may be a secret.
		if err := durable.WriteFile(name+".json", it.text, 0o600); err != nil {
			return "", err
		}
	}
	return name + ".txt", durable.WriteFile(name+".txt", fmt.Appendf(nil, "%s: %v\n", it.place, it.err), 0o600)
}
