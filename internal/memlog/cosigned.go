package memlog

import (
	"time"

	"github.com/anchord/anchord/internal/must"
	"github.com/anchord/anchord/log/checkpoint"
)

// Cosigned returns the checkpoint at a size, signed, and cosigned at a chosen time.
func (l *Log) Cosigned(size uint64, at time.Time) []byte {
	signed := l.Unwitnessed(size)
	return must.Get(l.witness.Cosign(must.Get(checkpoint.ParseUnverified(signed)), at)).AppendLine(signed)
}
