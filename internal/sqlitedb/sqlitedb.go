// Package sqlitedb opens anchord's SQLite files: private, in WAL mode, and
// marked with what they are and with their format's version.
package sqlitedb

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

func init() {
	// As durable as fsync, without waiting for timestamps. Where the system has
	// no such call, SQLite keeps to its own.
	_, _ = sqlite.Fdatasync(true)
}

// ErrNewerFormat marks a file that a later anchord wrote.
var ErrNewerFormat = errors.New("upgrade anchord to open it")

// A Format describes one kind of database.
type Format struct {
	Name    string // For messages, such as "log".
	ID      int32  // SQLite's application_id.
	Version int
	Schema  string
	// Rebuildable data is not synced at each commit.
	Rebuildable bool
}

// Create makes a database at path, which must not exist.
func (f Format) Create(path string) error {
	// SQLite gives its -wal and -shm files the mode of this one.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	db, err := f.connect(path, "rw")
	if err != nil {
		return err
	}
	_, err = db.Exec(fmt.Sprintf(`PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;
		BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s; COMMIT`, f.ID, f.Version, f.Schema))
	return errors.Join(err, db.Close())
}

// Open opens a database that exists and is of this format.
func (f Format) Open(path string) (*sql.DB, error) { return f.open(path, "rw") }

// OpenReadOnly is Open for a caller that must not write.
func (f Format) OpenReadOnly(path string) (*sql.DB, error) { return f.open(path, "ro") }

func (f Format) open(path, mode string) (*sql.DB, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	db, err := f.connect(path, mode)
	if err != nil {
		return nil, err
	}
	var id int32
	var version int
	err = db.QueryRow(`SELECT * FROM pragma_application_id, pragma_user_version`).Scan(&id, &version)
	switch {
	case err != nil:
		err = fmt.Errorf("%s: %w", path, err)
	case id != f.ID:
		err = fmt.Errorf("%s is not an anchord %s", path, f.Name)
	case version > f.Version:
		err = fmt.Errorf("%s has %s format %d, newer than this program's %d: %w", path, f.Name, version, f.Version, ErrNewerFormat)
	default:
		return db, nil
	}
	return nil, errors.Join(err, db.Close())
}

func (f Format) connect(path, mode string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	synchronous := "synchronous(FULL)"
	if f.Rebuildable {
		synchronous = "synchronous(NORMAL)"
	}
	query := url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": {
		"busy_timeout(2000)", synchronous, "fullfsync(1)", "journal_size_limit(67108864)",
	}}
	uri := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: query.Encode()}
	return sql.Open("sqlite", uri.String())
}

// IsBusy reports whether err says that another connection holds the write lock.
func IsBusy(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}
