package server

import (
	"context"
	"fmt"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/store"
)

// openBackend opens the storage that the settings choose, to append to it.
func (c *Config) openBackend(ctx context.Context) (store.Backend, error) {
	return sqlite.Open(ctx, Directory(c.Data).Path(LogFile))
}

// Tokens returns the tokens of the log that the settings name, which may be running.
func (c *Config) Tokens(context.Context) (*ingest.Tokens, error) {
	dir := Directory(c.Data)
	if !dir.Has(KeyFile) {
		return nil, fmt.Errorf("%s holds no log", dir)
	}
	return ingest.NewTokens(dir), nil
}

// A Reader is a log's storage, opened beside any running server.
type Reader interface {
	store.Reader
	Close() error
}

// OpenReader opens the storage that the settings choose, only to read it.
func (c *Config) OpenReader(ctx context.Context) (Reader, error) {
	return sqlite.OpenReader(ctx, Directory(c.Data).Path(LogFile))
}
