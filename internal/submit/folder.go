package submit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ownFiles are what the program writes or keeps secret, under whatever name.
type ownFiles []fs.FileInfo

func (s *Submitter) ownFiles() (own ownFiles) {
	add := func(info fs.FileInfo, err error) {
		if err == nil && (info.Mode().IsRegular() || info.IsDir()) {
			own = append(own, info)
		}
	}
	for _, path := range append([]string{s.Receipts}, s.Own...) {
		add(os.Stat(path))
	}
	add(os.Stdout.Stat())
	add(os.Stderr.Stat())
	return own
}

func (own ownFiles) has(info fs.FileInfo) bool {
	return slices.ContainsFunc(own, func(o fs.FileInfo) bool { return os.SameFile(o, info) })
}

// Files returns path itself or, for a folder, the files under it in order of name,
// less hidden ones and the program's own. With an error it returns those that it could list.
func (s *Submitter) Files(path string) (files []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	own := s.ownFiles()
	if own.has(info) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("it is one of this program's own files, not evidence")}
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	return own.filesUnder(path)
}

func (own ownFiles) filesUnder(dir string) (files []string, failures error) {
	entries, failures := os.ReadDir(dir)
	for _, each := range entries {
		path := filepath.Join(dir, each.Name())
		switch info, err := os.Stat(path); {
		case strings.HasPrefix(each.Name(), "."), errors.Is(err, fs.ErrNotExist):
		case err != nil:
			failures = errors.Join(failures, err)
		case own.has(info):
		case each.IsDir(): // Not a link to one, which could loop.
			deeper, err := own.filesUnder(path)
			files, failures = append(files, deeper...), errors.Join(failures, err)
		case info.Mode().IsRegular():
			files = append(files, path)
		}
	}
	return files, failures
}
