package server

import (
	"context"

	"github.com/anchord/anchord/log/entry"
	"github.com/anchord/anchord/log/sqlite"
)

// An Archive is a Reader that can also erase objects.
type Archive interface {
	Reader
	// Erase removes the objects of a stream's entries, whose indices rise, and counts those that were there.
	Erase(ctx context.Context, stream entry.Hash, indices []uint64) (erased int, err error)
}

// OpenArchive opens the storage that the settings choose, to erase from it.
func (c *Config) OpenArchive(ctx context.Context) (Archive, error) {
	if c.OnS3() {
		return c.openS3(ctx)
	}
	return sqlite.OpenArchive(ctx, Directory(c.Data).Path(LogFile))
}
