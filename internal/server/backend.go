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
	if c.OnS3() {
		return c.openS3(ctx)
	}
	return sqlite.Open(ctx, Directory(c.Data).Path(LogFile))
}

// Tokens returns the tokens of the log that the settings name, which may be
// running. It is for commands: a connection to MySQL lasts as long as the process.
func (c *Config) Tokens(ctx context.Context) (*ingest.Tokens, error) {
	switch dir := Directory(c.Data); {
	case !dir.Has(KeyFile):
		return nil, fmt.Errorf("%s holds no log", dir)
	case c.OnS3():
		storage, err := c.openS3(ctx)
		return ingest.NewTokens(storage), err
	case !dir.Has(LogFile):
		return nil, fmt.Errorf("%s has no %s: if the log is kept in S3, name its --config", dir, LogFile)
	default:
		return ingest.NewTokens(dir), nil
	}
}

// tokensBeside returns the tokens that go with an open back end.
func (c *Config) tokensBeside(backend store.Reader) *ingest.Tokens {
	if shared, ok := backend.(ingest.TokenStore); ok {
		return ingest.NewTokens(shared)
	}
	return ingest.NewTokens(Directory(c.Data))
}

// A Reader is a log's storage, opened beside any running server.
type Reader interface {
	store.Reader
	Close() error
}

// OpenReader opens the storage that the settings choose, only to read it.
func (c *Config) OpenReader(ctx context.Context) (Reader, error) {
	if c.OnS3() {
		return c.openS3(ctx)
	}
	return sqlite.OpenReader(ctx, Directory(c.Data).Path(LogFile))
}
