package history

import (
	"fmt"
	"strings"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
)

// KeyKind says what a Key lists.
type KeyKind uint8

// The kinds of key. Every entry is listed under its pair, and the first entry of
// each pair also under the other three.
const (
	Pair KeyKind = iota
	Stream
	Signer
	Model // Runtime records only.
	keyKinds
)

func (k KeyKind) String() string { return [keyKinds]string{"pair", "stream", "signer", "model"}[k] }

// A Key names one list of the map. Members that its kind lacks are zero, so keys compare with ==.
type Key struct {
	Kind    KeyKind
	Stream  entry.Hash
	Signer  edsig.PublicKey
	Weights entry.Digest
}

// PairKey lists all that one signer has in one stream.
func PairKey(stream entry.Hash, signer edsig.PublicKey) Key {
	return Key{Kind: Pair, Stream: stream, Signer: signer}
}

// StreamKey lists each signer's first entry in a stream.
func StreamKey(stream entry.Hash) Key { return Key{Kind: Stream, Stream: stream} }

// SignerKey lists a signer's first entry in each stream.
func SignerKey(signer edsig.PublicKey) Key { return Key{Kind: Signer, Signer: signer} }

// ModelKey lists each signer's first record in each lease of a model.
// Pass entry.DigestOf(weightsHash).
func ModelKey(weights entry.Digest) Key { return Key{Kind: Model, Weights: weights} }

// KeyOf returns the key of the given kind that a leaf belongs to, if it has one.
func KeyOf(kind KeyKind, leaf *entry.Leaf) (key Key, ok bool) {
	switch kind {
	case Pair:
		key = PairKey(leaf.Stream, leaf.Signer)
	case Stream:
		key = StreamKey(leaf.Stream)
	case Signer:
		key = SignerKey(leaf.Signer)
	default:
		return ModelKey(leaf.Weights), leaf.Kind == entry.Record
	}
	return key, leaf.Kind != entry.Seal
}

// Lists reports whether a leaf belongs to k.
func (k Key) Lists(leaf *entry.Leaf) bool {
	own, ok := KeyOf(k.Kind, leaf)
	return ok && own == k
}

// leads returns the keys that a lookup of k goes on to from a leaf in k's list:
// from a stream to a pair, and from a model to a stream and a pair.
func (k Key) leads(leaf *entry.Leaf) []Key {
	switch k.Kind {
	case Stream:
		return []Key{PairKey(leaf.Stream, leaf.Signer)}
	case Model:
		return []Key{StreamKey(leaf.Stream), PairKey(leaf.Stream, leaf.Signer)}
	}
	return nil
}

// ID is the key's place in the map.
func (k Key) ID() entry.Hash {
	switch k.Kind {
	case Pair:
		return entry.DomainHash("pair-key", k.Stream[:], k.Signer[:])
	case Stream:
		return entry.DomainHash("stream-key", k.Stream[:])
	case Signer:
		return entry.DomainHash("signer-key", k.Signer[:])
	default:
		return entry.DomainHash("model-key", []byte{byte(k.Weights.Form)}, k.Weights.Sum[:])
	}
}

// String returns pair:STREAM:SIGNER, stream:STREAM, signer:SIGNER or model:DIGEST.
func (k Key) String() string {
	switch k.Kind {
	case Pair:
		return "pair:" + k.Stream.String() + ":" + k.Signer.String()
	case Stream:
		return "stream:" + k.Stream.String()
	case Signer:
		return "signer:" + k.Signer.String()
	default:
		return "model:" + k.Weights.String()
	}
}

// ParseKey reads what String writes, with hex in either case.
func ParseKey(text string) (k Key, err error) {
	kind, rest, _ := strings.Cut(text, ":")
	first, second, _ := strings.Cut(rest, ":")
	switch kind {
	case "pair":
		if k.Signer, err = edsig.ParsePublicKey(second); err == nil {
			err = k.Stream.UnmarshalText([]byte(first))
		}
	case "stream":
		k.Kind, err = Stream, k.Stream.UnmarshalText([]byte(rest))
	case "signer":
		k.Kind = Signer
		k.Signer, err = edsig.ParsePublicKey(rest)
	case "model":
		k.Kind = Model
		k.Weights, err = parseDigest(first, second)
	default:
		return Key{}, fmt.Errorf("key %.140q is not of the kind pair, stream, signer or model", text)
	}
	if err != nil {
		return Key{}, fmt.Errorf("key %.140q: %w", text, err)
	}
	return k, nil
}

func parseDigest(form, digits string) (d entry.Digest, err error) {
	for d.Form = entry.SHA256; d.Form <= entry.HashedText; d.Form++ {
		if strings.HasPrefix(d.String(), form+":") {
			err = d.Sum.UnmarshalText([]byte(digits))
			return d, err
		}
	}
	return d, fmt.Errorf("%.20q is not sha256, shake256 or text", form)
}

// MarshalText writes the key as String does.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads the key as ParseKey does.
func (k *Key) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKey(string(text))
	return err
}
