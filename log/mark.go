package log

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/store"
)

const markHeader = "anchord-mark/v1"

// The mark is the largest tree that the key has signed. Its length is fixed and
// within one sector, so that one write in place replaces it whole.
func marshalMark(tree store.Tree) []byte {
	return fmt.Appendf(nil, "%s\n%020d\n%s\n", markHeader, tree.Size, tree.Root)
}

// WriteMark durably sets the mark of a log that is not running.
func WriteMark(path string, tree store.Tree) error {
	return durable.WriteFile(path, marshalMark(tree), 0o600)
}

// ReadMark returns the largest tree that the log has signed.
func ReadMark(path string) (tree store.Tree, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return tree, err
	}
	if lines := strings.Split(string(data), "\n"); len(lines) == 4 {
		// Writing it again shows any error.
		tree.Size, _ = strconv.ParseUint(lines[1], 10, 64)
		tree.Root, _ = tlog.ParseHash(lines[2])
	}
	if string(marshalMark(tree)) != string(data) {
		return tree, fmt.Errorf("%s is damaged, or is not of the format %s", path, markHeader)
	}
	return tree, nil
}
