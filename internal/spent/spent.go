// Package spent keeps the ledger of things that may be used once: nonces,
// renewals and receipt ids.
//
// The file is a header line, then 32 bytes for each use: a hash, so that it
// gives away no nonce. It is only ever appended to, under a file lock.
package spent

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/anchord/anchord/internal/durable"
)

const (
	headerPrefix = "anchord spent ledger v"
	header       = headerPrefix + "1\n"
)

// Spend records id, of the given kind, in the ledger at path, which it creates
// if need be. It reports whether this was the first use, which is then on disk.
// Of any number of concurrent callers, in any process, one is the first.
func Spend(path, kind, id string) (first bool, err error) {
	if first, err = spend(path, sha256.Sum256([]byte("anchord/v1/spent\x00"+kind+"\x00"+id))); err != nil {
		return false, fmt.Errorf("spent ledger %s: %w", path, err)
	}
	return first, nil
}

func spend(path string, use [sha256.Size]byte) (first bool, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	defer file.Close()
	// Every link to the ledger must lead to one lock. That is a file of its own because Windows bars reading a locked one.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return false, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return false, err
	}
	defer lock.Close()

	end, found, err := search(bufio.NewReaderSize(file, 64<<10), use)
	if found || err != nil {
		return false, err
	}
	addition := use[:]
	if end == 0 {
		addition = append([]byte(header), addition...)
	}
	if _, err := file.WriteAt(addition, end); err != nil {
		return false, err
	}
	return true, errors.Join(file.Sync(), durable.SyncDir(filepath.Dir(path)))
}

// search returns where the last whole entry ends. A torn one after it never
// gave a verdict, and is written over.
func search(r io.Reader, use [sha256.Size]byte) (end int64, found bool, err error) {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(header))))
	switch {
	case err != nil:
		return 0, false, err
	case string(start) == header:
	case string(start) == header[:len(start)]:
		return 0, false, nil
	case bytes.HasPrefix(start, []byte(headerPrefix)):
		return 0, false, errors.New("a newer anchor-verify wrote it")
	default:
		return 0, false, errors.New("it is some other file, and was left as it is")
	}
	var entry [sha256.Size]byte
	for end = int64(len(header)); ; end += sha256.Size {
		if _, err := io.ReadFull(r, entry[:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return end, false, nil
		} else if err != nil || entry == use {
			return end, err == nil, err
		}
	}
}
