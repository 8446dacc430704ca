package submit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchord/anchord/log/entry"
)

const (
	// A file is read once more when it has been still this long. That finds a change within
	// one tick of its clock, and whole items inside one that its writer never finished.
	settleTime = 2 * time.Second
	// linger is how long a file that has lost its name is watched for late writes.
	linger       = time.Minute
	saveInterval = 5 * time.Second
	maxOpenFiles = 512
	maxRecent    = 1 << 17
)

// A tail copies what is new in a follower's files to its queue.
type tail struct {
	*Follower
	state  *state
	queued chan<- struct{}
	next   batch

	named   map[string]*source
	renamed []*source
	// open holds the most recently changed files, so that they can be finished after a rotation.
	open *lru.Cache[*source, *os.File]
	// recent spares the log and the receipts file the old part of a file that is rewritten whole.
	recent *lru.Cache[entry.Hash, struct{}]

	scope    string
	savedAt  time.Time
	unsaved  bool
	problems map[string]bool // Those of the last pass, which are not reported again.
}

// A source is one file, whatever becomes of its name.
type source struct {
	path    string
	mark    mark
	info    fs.FileInfo // As it was when last read.
	changed time.Time   // Or when it lost its name.
	settled bool
	rest    time.Time // A large file is not read again before this.
}

func newTail(f *Follower, state *state, saved progress, queued chan<- struct{}) *tail {
	t := &tail{Follower: f, state: state, queued: queued, scope: saved.Scope, named: map[string]*source{}, unsaved: true}
	t.open, _ = lru.NewWithEvict(maxOpenFiles, func(_ *source, file *os.File) { file.Close() }) // These fail only for a size below 1.
	t.recent, _ = lru.New[entry.Hash, struct{}](maxRecent)
	for path, mark := range saved.Marks {
		t.named[path] = &source{path: path, mark: mark}
	}
	return t
}

// An unreadable error concerns one file, which is tried again. Any other ends the run.
type unreadable struct{ error }

// pass queues what has changed.
func (t *tail) pass(last bool) error {
	problems := map[string]bool{}
	report := func(err error) {
		if problems[err.Error()] = true; !t.problems[err.Error()] {
			t.Notice(err)
		}
	}
	for _, file := range t.list(report) {
		err := t.visit(file, last)
		if _, ok := errors.AsType[unreadable](err); ok {
			report(err)
		} else if err != nil {
			return err
		}
	}
	t.problems = problems
	if err := t.flush(); err != nil || !t.unsaved || !last && time.Since(t.savedAt) < saveInterval {
		return err
	}
	marks := make(map[string]mark, len(t.named))
	for path, file := range t.named {
		marks[path] = file.mark
	}
	t.savedAt, t.unsaved = time.Now(), false
	return t.state.save(progress{stateVersion, t.scope, marks})
}

// list returns the files to look at, with those that were rotated away first.
func (t *tail) list(report func(error)) (files []*source) {
	t.renamed = slices.DeleteFunc(t.renamed, func(file *source) bool {
		return !t.open.Contains(file) || file.settled && time.Since(file.changed) > linger && t.open.Remove(file)
	})
	named := make(map[string]*source, len(t.named))
	for _, root := range t.Paths {
		paths, err := t.Files(root)
		if err != nil {
			report(err)
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil || named[path] != nil {
				continue
			}
			if !info.Mode().IsRegular() {
				report(fmt.Errorf("%s is not a regular file, and cannot be followed", path))
				continue
			}
			file := t.named[path]
			if file == nil || file.info != nil && !os.SameFile(file.info, info) {
				fresh := &source{path: path}
				if file != nil {
					fresh.mark = file.mark // A replacement often begins as the old file did.
				}
				file = fresh
			}
			named[path], files = file, append(files, file)
		}
	}
	for path, file := range t.named {
		if named[path] == file {
			continue
		}
		if t.unsaved = true; t.open.Contains(file) {
			file.changed, t.renamed = time.Now(), append(t.renamed, file)
		} else {
			t.openCopies(file)
		}
	}
	t.named = named
	return slices.Concat(t.renamed, files)
}

// openCopies finds where a file went that was rotated unseen: under its name and a suffix,
// and with the text that it had. In a folder that is followed, it is found anyway.
func (t *tail) openCopies(gone *source) (copies []*source) {
	if gone.mark.Bytes == 0 || !slices.Contains(t.Paths, gone.path) {
		return nil
	}
	dir, name := filepath.Split(gone.path)
	entries, _ := os.ReadDir(filepath.Dir(gone.path))
	for _, each := range entries {
		if each.Name() == name || !strings.HasPrefix(each.Name(), name) || !each.Type().IsRegular() {
			continue
		}
		file, err := os.Open(dir + each.Name())
		if err != nil {
			continue
		}
		if !newScanner(file).resume(gone.mark) {
			file.Close()
			continue
		}
		found := &source{path: file.Name(), mark: gone.mark}
		t.open.Add(found, file)
		copies = append(copies, found)
	}
	t.renamed = append(t.renamed, copies...)
	return copies
}

// visit reads a file if it is due.
func (t *tail) visit(s *source, last bool) error {
	file, isOpen := t.open.Peek(s)
	stat := file.Stat
	if !isOpen {
		stat = func() (fs.FileInfo, error) { return os.Stat(s.path) }
	}
	info, err := stat()
	if err != nil {
		return unreadable{err}
	}
	changed := s.info == nil || info.Size() != s.info.Size() || !info.ModTime().Equal(s.info.ModTime())
	settling := last || !changed && time.Since(s.changed) > settleTime
	if !changed && (s.settled || !settling) || !last && time.Now().Before(s.rest) {
		return nil
	}
	if !isOpen {
		if file, err = os.Open(s.path); err != nil {
			return unreadable{err}
		}
		if info, err = file.Stat(); err != nil { // The name may have moved on since.
			return unreadable{errors.Join(err, file.Close())}
		}
	}
	t.open.Add(s, file)
	if err := t.read(s, file, settling); err != nil {
		return err
	}
	if s.info, s.settled = info, settling; changed {
		s.changed = time.Now()
	}
	return nil
}

// read queues what follows the mark or, if the text before it is not as it was, everything.
func (t *tail) read(s *source, file *os.File, salvage bool) error {
	fromStart := func() *scanner {
		_, _ = file.Seek(0, io.SeekStart) // It is a regular file.
		return newScanner(file)
	}
	began := time.Now()
	rest := func() { s.rest = time.Now().Add(10 * time.Since(began)) } // Rereading takes a tenth of a core at most.
	text := fromStart()
	resumed := text.resume(s.mark)
	if rest(); !resumed {
		text = fromStart()
		for _, rotated := range t.openCopies(s) {
			if err := t.visit(rotated, false); err != nil {
				return err
			}
		}
	}
	torn, err := t.queue(s.path, text)
	if err != nil {
		rest()
		return err
	}
	s.mark, t.unsaved = text.mark(), true
	if torn != nil && salvage {
		t.Notice(fmt.Errorf("%s: waiting for its end: %w", torn, errTorn))
		text.salvage = true
		_, err = t.queue(s.path, text)
	}
	return err
}

// queue takes a scanner's items, and returns the place of an unfinished one.
func (t *tail) queue(path string, text *scanner) (torn *place, err error) {
	for it := range t.items(path, text) {
		switch {
		case errors.Is(it.err, errTorn):
			torn = &it.place
		case it.err != nil && text.salvage: // It may yet turn out to be part of something whole.
		case it.err != nil:
			err = t.setAside(t.state, it)
		default:
			if sent, _ := t.recent.ContainsOrAdd(it.object.Leaf.Object, struct{}{}); !sent && t.next.add(it) {
				err = t.flush()
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if text.failure != nil {
		return nil, unreadable{fmt.Errorf("%s: %w", path, text.failure)}
	}
	return torn, nil
}

func (t *tail) flush() error {
	if len(t.next.items) == 0 {
		return nil
	}
	err := t.state.enqueue(t.next)
	t.next = batch{}
	select {
	case t.queued <- struct{}{}:
	default:
	}
	return err
}
