package s3

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/crypto/cryptobyte"

	"github.com/anchord/anchord/log/entry"
)

// A pack is the archived objects of one commit, by digest. It is stored as
// packHeader and one zstd frame of (digest, 32-bit length, object).
type pack map[entry.Hash][]byte

const packHeader = "anchord-pack/v1\n"

// A packID is a pack's random name; empty stands for none.
type packID string

func newPackID() packID {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It cannot fail.
	return packID(id[:])
}

func (id packID) path() string { return "archive/" + hex.EncodeToString([]byte(id)) }

// column is the id as MySQL stores it, where nil is NULL.
func (id packID) column() []byte {
	if id == "" {
		return nil
	}
	return []byte(id)
}

// These fail only for a bad option.
var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
		return encoder
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxObjectSize))
		return decoder
	})
)

func compareHashes(a, b entry.Hash) int { return bytes.Compare(a[:], b[:]) }

func (p pack) marshal() []byte {
	var body []byte
	for _, digest := range slices.SortedFunc(maps.Keys(p), compareHashes) {
		body = append(binary.BigEndian.AppendUint32(append(body, digest[:]...), uint32(len(p[digest]))), p[digest]...)
	}
	return packer().EncodeAll(body, []byte(packHeader))
}

func parsePack(data []byte) (pack, error) {
	frame, ok := bytes.CutPrefix(data, []byte(packHeader))
	if !ok || len(frame) == 0 {
		return nil, fmt.Errorf("it is not of the format %q", packHeader)
	}
	body, err := unpacker().DecodeAll(frame, nil)
	if err != nil {
		return nil, err
	}
	p := pack{}
	for rest := cryptobyte.String(body); !rest.Empty(); {
		var digest entry.Hash
		var length uint32
		var object []byte
		if !rest.CopyBytes(digest[:]) || !rest.ReadUint32(&length) || !rest.ReadBytes(&object, int(length)) {
			return nil, errors.New("it is cut short")
		}
		p[digest] = slices.Clip(object)
	}
	return p, nil
}
