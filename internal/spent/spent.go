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

type use = [sha256.Size]byte

// Spend records id, of the given kind, in the ledger at path, which it creates
// if need be. It reports whether this was the first use, which is then on disk.
// Of any number of concurrent callers, in any process, one is the first.
func Spend(path, kind, id string) (first bool, err error) {
	firsts, err := SpendAll(path, kind, []string{id})
	return err == nil && firsts[0], err
}

// SpendAll is Spend for each id in turn, with one pass over the ledger and one sync.
func SpendAll(path, kind string, ids []string) (firsts []bool, err error) {
	uses := make([]use, len(ids))
	for i, id := range ids {
		uses[i] = sha256.Sum256([]byte("anchord/v1/spent\x00" + kind + "\x00" + id))
	}
	if firsts, err = spend(path, uses); err != nil {
		return nil, fmt.Errorf("spent ledger %s: %w", path, err)
	}
	return firsts, nil
}

func spend(path string, uses []use) (firsts []bool, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Every link to the ledger must lead to one lock. That is a file of its own because Windows bars reading a locked one.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()

	unspent := make(map[use]bool, len(uses))
	for _, each := range uses {
		unspent[each] = true
	}
	end, err := strike(bufio.NewReaderSize(file, 64<<10), unspent)
	if err != nil {
		return nil, err
	}
	var addition []byte
	for _, each := range uses {
		if firsts = append(firsts, unspent[each]); unspent[each] {
			addition, unspent[each] = append(addition, each[:]...), false
		}
	}
	if addition == nil {
		return firsts, nil
	}
	if end == 0 {
		addition = append([]byte(header), addition...)
	}
	if _, err := file.WriteAt(addition, end); err != nil {
		return nil, err
	}
	return firsts, errors.Join(file.Sync(), durable.SyncDir(filepath.Dir(path)))
}

// strike removes from unspent what the ledger holds, and returns where its last
// whole entry ends. A torn one after it never gave a verdict, and is written over.
func strike(r io.Reader, unspent map[use]bool) (end int64, err error) {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(header))))
	switch {
	case err != nil:
		return 0, err
	case string(start) == header:
	case string(start) == header[:len(start)]:
		return 0, nil
	case bytes.HasPrefix(start, []byte(headerPrefix)):
		return 0, errors.New("a newer anchor-verify wrote it")
	default:
		return 0, errors.New("it is some other file, and was left as it is")
	}
	var entry use
	for end = int64(len(header)); ; end += sha256.Size {
		if _, err := io.ReadFull(r, entry[:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return end, nil
		} else if err != nil {
			return 0, err
		}
		delete(unspent, entry)
	}
}
