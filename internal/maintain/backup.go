package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/server"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/store"
)

// aCopy is the reason for which a backup, and what is restored from it, signs nothing.
const aCopy = "this is a copy of the log, which may lack entries that it has signed; see 'anchord restore --help'"

// smallFiles are copied with a log. The mark and the index are not: they speak for the original.
var smallFiles = []string{server.VKeyFile, server.PolicyFile, server.TokensFile, server.KeyFile}

// Backup copies a log, which may be running, into a new directory. The copy holds
// the key and the archive, and is read-only until it is restored.
func Backup(ctx context.Context, from, to server.Directory) (store.Tree, error) {
	if entries, err := os.ReadDir(string(to)); len(entries) > 0 {
		return store.Tree{}, fmt.Errorf("%s is not empty", to)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return store.Tree{}, err
	}
	if err := requireLog(from); err != nil {
		return store.Tree{}, err
	}
	lock, err := to.Lock()
	if err != nil {
		return store.Tree{}, err
	}
	defer lock.Close()
	return copyLog(ctx, from, to)
}

func requireLog(dir server.Directory) error {
	if !dir.Has(server.LogFile) {
		return fmt.Errorf("%s holds no %s", dir, server.LogFile)
	}
	return nil
}

func markAsCopy(dir server.Directory, reason string) error {
	return durable.WriteFile(dir.Path(server.ReadOnlyFile), []byte(cmp.Or(dir.ReadOnly(), reason, aCopy)+"\n"), 0o600)
}

// copyLog fills in what the locked directory to lacks. The log's file comes last,
// and under its name only when it is whole.
func copyLog(ctx context.Context, from, to server.Directory) (tree store.Tree, err error) {
	source, err := sqlite.OpenReader(ctx, from.Path(server.LogFile))
	if err != nil {
		return tree, err
	}
	defer source.Close()
	if err := markAsCopy(to, from.ReadOnly()); err != nil {
		return tree, err
	}
	for _, file := range smallFiles {
		if to.Has(file) || !from.Has(file) {
			continue
		}
		data, err := os.ReadFile(from.Path(file))
		if err == nil {
			err = durable.Create(to.Path(file), data, 0o600)
		}
		if err != nil {
			return tree, err
		}
	}
	partial := to.Path(server.LogFile + ".partial")
	defer os.Remove(partial)
	if err := source.CopyTo(ctx, partial); err != nil {
		return tree, err
	}
	if tree, err = checkCopy(ctx, to, partial); err != nil {
		return tree, err
	}
	if err := os.Rename(partial, to.Path(server.LogFile)); err != nil {
		return tree, err
	}
	return tree, durable.SyncDir(string(to))
}

// checkCopy makes sure that a file is the directory's log, and that its right edge is sound.
func checkCopy(ctx context.Context, dir server.Directory, path string) (tree store.Tree, err error) {
	policy, err := dir.Policy(server.NoWitnesses, "")
	if err != nil {
		return tree, err
	}
	copied, err := sqlite.OpenArchive(ctx, path) // Unlike a read-only one, this leaves no files behind.
	if err != nil {
		return tree, err
	}
	defer copied.Close()
	past := log.Past{}
	if _, err = past.AddStored(ctx, copied, policy); err == nil {
		err = past.HeldBy(ctx, copied)
	}
	if err != nil {
		return tree, err
	}
	return copied.Tree(ctx)
}
