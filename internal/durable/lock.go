package durable

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// LockDir makes a private directory if need be, and takes the lock file in it.
// It returns busy if another holds that.
func LockDir(dir, file string, busy error) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, file))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, busy)
	}
	return lock, nil
}

// Exists reports whether a file is there. One that cannot be examined counts as there.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
