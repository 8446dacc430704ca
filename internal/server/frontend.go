package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/s3"
)

// openS3 opens the shared storage, which must hold the log of the directory's key.
func (c *Config) openS3(ctx context.Context) (*s3.Store, error) {
	dir := Directory(c.Data)
	vkey, err := dir.readLine(VKeyFile)
	if err != nil {
		return nil, err
	}
	storage, err := s3.Open(ctx, c.S3, vkey)
	if errors.Is(err, s3.ErrNoLog) || errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s has %s but its log is not in the storage (%w), and signing an empty tree would fork the log", dir, KeyFile, err)
	}
	return storage, err
}

// prepareFrontEnd is prepare for a log on S3. An empty directory makes a new log
// in empty storage, and one that has just a log's key joins that log.
func (d Directory) prepareFrontEnd(ctx context.Context, config *Config) error {
	trace := slices.IndexFunc(logFiles, d.Has)
	switch {
	case d.Has(LogFile):
		return fmt.Errorf("%s holds a log of its own in %s, so it cannot be a front end for %s: see 'anchord migrate --help'", d, LogFile, config.S3)
	case d.Has(KeyFile):
	case trace >= 0 && !d.Has(unfinishedFile):
		return fmt.Errorf("%s has %s but no %s: put the key back, or start a new log in an empty directory", d, logFiles[trace], KeyFile)
	default:
		if err := d.createOnS3(ctx, config); errors.Is(err, s3.ErrTaken) {
			return fmt.Errorf("%w. To add a front end to that log, copy its %s, %s and %s into %s", err, KeyFile, VKeyFile, PolicyFile, d)
		} else if err != nil {
			return err
		}
	}
	storage, err := config.openS3(ctx)
	if err != nil {
		return err
	}
	defer storage.Close()
	if !d.Has(PolicyFile) && config.Witnesses == "" {
		// It would store checkpoints with no cosignatures, in the other front ends' stead.
		stored, err := storage.ReadCheckpoint(ctx)
		if n, _ := checkpoint.ParseUnverified(stored); len(n.Signatures) > 1 {
			return fmt.Errorf("this log has witnesses: copy its %s into %s, or name them with --witnesses", PolicyFile, d)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if !d.Has(MarkFile) && !d.Has(IndexFile) {
		if err := d.writeEmptyMark(); err != nil {
			return err
		}
	}
	return d.finish()
}

// createOnS3 keeps the new key in unfinishedFile until the storage is ready, so
// that an interrupted run can be repeated, and KeyFile never exists without its log.
func (d Directory) createOnS3(ctx context.Context, config *Config) error {
	storage, err := s3.Connect(ctx, config.S3)
	if err != nil {
		return err
	}
	defer storage.Close()
	var pair keyPair
	draft, _ := d.readLine(unfinishedFile) // Without one, a new key is refused by storage that is in use.
	if pair.key, pair.vkey, _ = strings.Cut(draft, "\n"); pair.vkey == "" {
		if pair, err = config.newKeyPair(); err != nil {
			return err
		}
		if err := storage.CheckVacant(ctx, pair.vkey); err != nil {
			return err
		}
		if err := durable.WriteFile(d.Path(unfinishedFile), []byte(pair.key+"\n"+pair.vkey+"\n"), 0o600); err != nil {
			return err
		}
	}
	if storage.Attach(ctx, pair.vkey) != nil {
		if err := storage.Claim(ctx, pair.vkey); err != nil {
			return err
		}
		if err := replaceTokens(ctx, storage, nil); err != nil {
			return err
		}
		if err := d.issueTokens(ctx, storage); err != nil {
			return err
		}
		if err := storage.Finish(ctx); err != nil {
			return err
		}
	}
	return d.installKey(pair)
}

func replaceTokens(ctx context.Context, store ingest.TokenStore, list []byte) error {
	return store.UpdateTokens(ctx, func([]byte) ([]byte, error) { return list, nil })
}
