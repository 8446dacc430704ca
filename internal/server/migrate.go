package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/s3"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/store"
)

// Migrate moves the stopped log in old to the storage that config names, and
// makes config's data directory its first front end. The old directory cannot
// sign from before the first entry is copied, and the storage cannot be opened
// until after the last. Called again after an interruption, it carries on.
func Migrate(ctx context.Context, old Directory, config Config, advanced func(done, total uint64)) (tree store.Tree, err error) {
	dir := Directory(config.Data)
	if !old.Has(LogFile) || !old.Has(KeyFile) {
		return tree, fmt.Errorf("%s holds no log to move: that takes %s and %s", old, LogFile, KeyFile)
	}
	vkey, err := old.readLine(VKeyFile)
	if err != nil {
		return tree, err
	}
	if there, _ := dir.readLine(VKeyFile); dir.Has(LogFile) || there != vkey && slices.ContainsFunc(logFiles, dir.Has) {
		return tree, fmt.Errorf("%s is in use: give the first front end a new directory, with --data or in the config file", dir)
	}
	for _, d := range []Directory{old, dir} {
		lock, err := d.Lock()
		if err != nil {
			return tree, err
		}
		defer lock.Close()
	}
	source, err := sqlite.OpenReader(ctx, old.Path(LogFile))
	if err != nil {
		return tree, err
	}
	defer source.Close()
	if err := old.checkLatest(ctx, source); err != nil {
		return tree, err
	}
	storage, err := s3.Connect(ctx, config.S3)
	if err != nil {
		return tree, err
	}
	defer storage.Close()

	// Once retired, the directory may be older than the log, so it can only finish the move that retired it.
	retired := fmt.Sprintf("this log has moved to %s", config.S3)
	switch found, reason := storage.Attach(ctx, vkey), old.ReadOnly(); {
	case reason == retired && found == nil:
	case reason == "", reason == retired && errors.Is(found, s3.ErrUnfinished):
		if err := old.moveTo(ctx, storage, source, vkey, retired, advanced); err != nil {
			return tree, err
		}
	case reason == retired && errors.Is(found, store.ErrUnavailable):
		return tree, found
	default:
		return tree, fmt.Errorf("%s is read-only (%s), and a second copy that signs would fork the log", old, reason)
	}
	tree, _ = source.Tree(ctx) // It is in memory.
	return tree, old.handOver(dir)
}

// checkLatest refuses a log that lacks what its directory remembers: front ends that join later would not know.
func (d Directory) checkLatest(ctx context.Context, source store.Reader) error {
	if !d.Has(MarkFile) {
		return fmt.Errorf("%s has no %s, so it may not be the latest copy: see 'anchord restore --help'", d, MarkFile)
	}
	policy, err := d.Policy(NoWitnesses, "")
	if err != nil {
		return err
	}
	past, err := log.RememberedPast(d.Path(MarkFile), d.Path(IndexFile))
	if err == nil {
		_, err = past.AddStored(ctx, source, policy)
	}
	if err != nil {
		return err
	}
	return past.HeldBy(ctx, source)
}

func (d Directory) moveTo(ctx context.Context, storage *s3.Store, source store.Reader, vkey, retired string, advanced func(done, total uint64)) error {
	if err := storage.Claim(ctx, vkey); err != nil {
		return err
	}
	if err := durable.WriteFile(d.Path(ReadOnlyFile), []byte(retired+"\n"), 0o644); err != nil {
		return err
	}
	if err := storage.Import(ctx, source, advanced); err != nil {
		return fmt.Errorf("%w. %s is now read-only; run the same command again to carry on", err, d)
	}
	tokens, err := d.LoadTokens(ctx)
	if err == nil {
		err = replaceTokens(ctx, storage, tokens)
	}
	if err != nil {
		return err
	}
	return storage.Finish(ctx)
}

// handOver gives a front end's directory those of the log's files that it lacks: the public key first, and the key last.
func (d Directory) handOver(to Directory) error {
	for _, file := range []string{VKeyFile, MarkFile, PolicyFile, SubmitTokenFile, AuditTokenFile, KeyFile} {
		info, err := os.Stat(d.Path(file))
		if errors.Is(err, fs.ErrNotExist) || to.Has(file) {
			continue
		} else if err != nil {
			return err
		}
		data, err := os.ReadFile(d.Path(file))
		if err == nil {
			err = durable.Create(to.Path(file), data, info.Mode().Perm())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
