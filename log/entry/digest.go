package entry

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
)

// A Hash is a stream id, the digest of an object, or a rolling root.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText writes the hash in hex.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads hex in either case.
func (h *Hash) UnmarshalText(text []byte) error {
	raw, err := hex.AppendDecode(nil, text)
	if err != nil || len(raw) != len(h) {
		return fmt.Errorf("%.80q is not 64 hex digits", text)
	}
	*h = Hash(raw)
	return nil
}

// DomainHash is SHA-256 over "anchord/v1/" and domain, a zero byte, and each
// part behind its length as a big-endian uint64.
func DomainHash[T ~string | ~[]byte](domain string, parts ...T) Hash {
	preimage := make([]byte, 0, 256)
	preimage = append(append(append(preimage, "anchord/v1/"...), domain...), 0)
	for _, part := range parts {
		preimage = append(binary.BigEndian.AppendUint64(preimage, uint64(len(part))), part...)
	}
	return sha256.Sum256(preimage)
}

// LeaseStream is the stream of one lease, whoever signs it and under whatever manifest.
func LeaseStream(weightsHash, leaseID string) Hash {
	return DomainHash("lease-stream", weightsHash, leaseID)
}

// SweepStream is the stream of the sweeps that answer one challenge.
func SweepStream(nonce string) Hash { return DomainHash("sweep-stream", nonce) }

// DeviceStream is the stream of one VSTD-3 device.
func DeviceStream(namespace, deviceID string) Hash {
	return DomainHash("device-stream", namespace, deviceID)
}

// DigestForm says how a Digest was written in the signed object.
type DigestForm uint8

// The forms of a Digest.
const (
	NoDigest   DigestForm = iota // Null or absent.
	SHA256                       // "sha256:" and 64 lower-case hex digits.
	SHAKE256                     // "shake256:" and the same.
	HashedText                   // Any other text, of which only a hash is published.
)

var digestPrefixes = [...]string{SHA256: "sha256:", SHAKE256: "shake256:", HashedText: "text:"}

// A Digest stands for a member that is a digest by custom but may hold any text.
type Digest struct {
	Form DigestForm
	Sum  Hash
}

// DigestOf returns the publishable form of a member's text.
func DigestOf(text string) Digest {
	for _, form := range []DigestForm{SHA256, SHAKE256} {
		if digits, ok := strings.CutPrefix(text, digestPrefixes[form]); ok && len(digits) == 2*sha256.Size {
			digest := Digest{Form: form}
			if _, err := hex.Decode(digest.Sum[:], []byte(digits)); err == nil && isLowerCase(digits) {
				return digest
			}
		}
	}
	return Digest{HashedText, DomainHash("text", text)}
}

// isLowerCase takes hex digits in eights. Only A to F among them lack the bit 0x20.
func isLowerCase(digits string) bool {
	const caseBits = 0x2020_2020_2020_2020
	all := uint64(caseBits)
	for ; digits != ""; digits = digits[8:] {
		all &= binary.LittleEndian.Uint64([]byte(digits[:8]))
	}
	return all == caseBits
}

func (d Digest) String() string {
	if d.Form == NoDigest {
		return ""
	}
	return digestPrefixes[d.Form] + d.Sum.String()
}

// MarshalText writes the digest behind its form: "sha256:", "shake256:" or "text:".
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
