// Package durable writes files that are whole or absent after a crash.
package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// WriteFile replaces path with data, which is on disk when it returns.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return Write(path, mode, bytesWriter(data))
}

// Write replaces path with what fill writes, which is on disk when it returns.
func Write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	return place(path, mode, fill, os.Rename)
}

// Create is WriteFile for a file that must not exist yet, such as a key.
func Create(path string, data []byte, mode fs.FileMode) error {
	err := place(path, mode, bytesWriter(data), os.Link)
	if errors.Is(err, fs.ErrExist) {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return err
}

func bytesWriter(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func place(path string, mode fs.FileMode, fill func(io.Writer) error, move func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fill(file), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := move(file.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory.
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
