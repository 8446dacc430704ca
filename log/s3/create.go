package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"
)

const (
	formatVersion = 1
	// ownerFile, in each bucket, holds the public key of the log that uses it.
	ownerFile = "log.vkey"
)

// These tables stand beside Tessera's own.
var schema = []string{
	// One row: whose log this is, whether it is whole, and its tokens.
	`anchord_log (id TINYINT PRIMARY KEY, format INT NOT NULL, vkey TEXT NOT NULL, ready BOOL NOT NULL, tokens LONGBLOB)`,
	// One row, whose lock is the turn to append. See turn.
	`anchord_turn (id TINYINT PRIMARY KEY, listed BIGINT UNSIGNED NOT NULL, logged_at BIGINT NOT NULL,
		sealed BIGINT UNSIGNED NOT NULL, seal BIGINT UNSIGNED NOT NULL)`,
	// Each object's first entry, and the pack that holds it, if any does.
	`anchord_objects (digest BINARY(32) PRIMARY KEY, entry BIGINT UNSIGNED NOT NULL, pack BINARY(16))`,
	// Packs that may hold objects which no row above leads to.
	`anchord_loose_packs (pack BINARY(16) PRIMARY KEY, since BIGINT NOT NULL)`,
}

var (
	// ErrNoLog means that the database holds no log.
	ErrNoLog = errors.New("the MySQL database holds no log")
	// ErrUnfinished means that the log's creation or import was begun and not finished.
	ErrUnfinished = errors.New("the stored log is unfinished: run the command that began it again")
	// ErrTaken means that the storage belongs to a log with another key.
	ErrTaken = errors.New("the storage holds another log")
)

// owns returns nil if the database holds the whole log of vkey.
func (s *Store) owns(ctx context.Context, vkey string) error {
	var format int
	var owner string
	var ready bool
	switch err := scan(ctx, s.db, `SELECT format, vkey, ready FROM anchord_log`, nil, &format, &owner, &ready); {
	case isEmpty(err):
		return ErrNoLog
	case err != nil:
		return err
	case format != formatVersion:
		return fmt.Errorf("the MySQL database has format %d, and this program reads %d", format, formatVersion)
	case owner != vkey:
		return fmt.Errorf("%w: the MySQL database belongs to %s", ErrTaken, owner)
	case !ready:
		return ErrUnfinished
	}
	return nil
}

// owns returns nil if the bucket is marked as vkey's, and fs.ErrNotExist if it is nobody's.
func (b bucket) owns(ctx context.Context, vkey string) error {
	text, err := b.get(ctx, ownerFile)
	if owner := strings.TrimSpace(string(text)); err == nil && owner != vkey {
		return fmt.Errorf("%w: %s names %.200q", ErrTaken, b.url(ownerFile), owner)
	}
	return err
}

// Attach checks that the database and both buckets hold the log of vkey.
// If one of them is empty, the error is ErrNoLog or fs.ErrNotExist.
func (s *Store) Attach(ctx context.Context, vkey string) error {
	if err := s.owns(ctx, vkey); err != nil {
		return err
	}
	for _, b := range []bucket{s.public, s.archive} {
		if err := b.owns(ctx, vkey); err != nil {
			return err
		}
	}
	p, err := s.progress(ctx, s.db)
	if err == nil {
		_, err = s.checkpointAt(ctx, p)
	}
	return err
}

// CheckVacant returns nil if the storage has no trace of a log, or only of an unfinished one of vkey.
func (s *Store) CheckVacant(ctx context.Context, vkey string) error {
	switch err := s.owns(ctx, vkey); {
	case err == nil:
		return fmt.Errorf("%s holds this log already", s.config)
	case errors.Is(err, ErrUnfinished):
	case !errors.Is(err, ErrNoLog):
		return err
	default:
		if err := s.checkUnused(ctx); err != nil {
			return err
		}
	}
	for _, b := range []bucket{s.public, s.archive} {
		if err := b.owns(ctx, vkey); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// checkUnused looks for a log that something else has made with Tessera.
func (s *Store) checkUnused(ctx context.Context) error {
	if p, err := s.progress(ctx, s.db); err != nil && !isEmpty(err) {
		return err
	} else if p.next > 0 {
		return fmt.Errorf("%w: the MySQL database has %d entries", ErrTaken, p.next)
	}
	_, err := s.ReadCheckpoint(ctx)
	if err == nil {
		return fmt.Errorf("%w: %s exists", ErrTaken, s.public.url(layout.CheckpointPath))
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Claim makes vacant storage into an empty, unfinished log of vkey, which nobody
// can open before Finish. It may be called again after an interruption.
func (s *Store) Claim(ctx context.Context, vkey string) error {
	if err := s.CheckVacant(ctx, vkey); err != nil {
		return err
	}
	driver, err := s.tessera(ctx, nil)
	if err != nil {
		return err
	}
	// This is the one way to have Tessera make its tables and sign nothing.
	if _, err := tessera.NewMigrationTarget(ctx, driver, tessera.NewMigrationOptions()); err != nil {
		return err
	}
	for _, table := range schema {
		if err := exec(ctx, s.db, `CREATE TABLE IF NOT EXISTS `+table+` ENGINE=InnoDB`); err != nil {
			return err
		}
	}
	if err := exec(ctx, s.db, `INSERT IGNORE INTO anchord_turn VALUES (0, 0, 0, 0, 0)`); err != nil {
		return err
	}
	if err := exec(ctx, s.db, `INSERT IGNORE INTO anchord_log VALUES (0, ?, ?, FALSE, NULL)`, formatVersion, vkey); err != nil {
		return err
	}
	if err := s.owns(ctx, vkey); !errors.Is(err, ErrUnfinished) {
		return err // Another key came first.
	}
	owner := []byte(vkey + "\n")
	for _, b := range []bucket{s.public, s.archive} {
		if err := b.putOnce(ctx, ownerFile, owner, textHeaders); err != nil {
			return err
		}
	}
	// Tessera counts on this refusal to keep a tile from ever changing.
	if err = s.public.send(ctx, ownerFile, owner, textHeaders, new("*")); err == nil {
		return errors.New("this S3 store ignores If-None-Match, so it cannot keep a log safely")
	} else if errorCode(err) != preconditionFailed {
		return err
	}
	return nil
}

// Finish lets front ends open a claimed log, and so sign for it.
func (s *Store) Finish(ctx context.Context) error {
	return exec(ctx, s.db, `UPDATE anchord_log SET ready = TRUE`)
}
