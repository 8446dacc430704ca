package checkpoint

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"filippo.io/mldsa"

	"github.com/anchord/anchord/internal/edsig"
)

// An Algorithm is the type byte of a vkey.
type Algorithm byte

// The algorithms that keys may have.
const (
	Ed25519            Algorithm = 0x01 // Logs.
	ECDSA              Algorithm = 0x02 // Logs.
	Ed25519Cosignature Algorithm = 0x04 // Witnesses.
	MLDSA44            Algorithm = 0x06 // Logs and witnesses.
)

// A Key is a named public key. Keys compare with ==.
type Key struct {
	Name      string
	Algorithm Algorithm
	ID        uint32
	public    string
}

func newKey(name string, algorithm Algorithm, public []byte) (Key, error) {
	if !validName(name) || (algorithm == MLDSA44 && len(name) > math.MaxUint8) {
		return Key{}, fmt.Errorf("%.60q cannot name a key: it is empty or too long, or holds a space or a +", name)
	}
	id := sha256.Sum256(append(append([]byte(name), '\n', byte(algorithm)), public...))
	var wellFormed bool
	switch algorithm {
	case Ed25519, Ed25519Cosignature:
		wellFormed = len(public) == ed25519.PublicKeySize
	case MLDSA44:
		wellFormed = len(public) == mldsa.MLDSA44PublicKeySize
	case ECDSA:
		id, wellFormed = sha256.Sum256(public), parseECDSA(public) != nil
	default:
		return Key{}, fmt.Errorf("the key of %.60q has the unsupported type %#02x", name, byte(algorithm))
	}
	if !wellFormed {
		return Key{}, fmt.Errorf("the key of %.60q is not a public key of type %#02x", name, byte(algorithm))
	}
	return Key{name, algorithm, binary.BigEndian.Uint32(id[:]), string(public)}, nil
}

func parseECDSA(der []byte) *ecdsa.PublicKey {
	parsed, _ := x509.ParsePKIXPublicKey(der)
	key, _ := parsed.(*ecdsa.PublicKey)
	return key
}

// ParseKey reads a vkey: NAME+ID+BASE64.
func ParseKey(vkey string) (Key, error) {
	if strings.HasPrefix(vkey, "PRIVATE+KEY+") {
		return Key{}, errors.New("this is a private key; want its public vkey")
	}
	name, rest, _ := strings.Cut(vkey, "+")
	id, encoded, _ := strings.Cut(rest, "+")
	raw, ok := decodeBase64(encoded)
	if !ok || len(raw) == 0 {
		return Key{}, fmt.Errorf("%.60q is not a vkey (NAME+ID+BASE64)", vkey)
	}
	key, err := newKey(name, Algorithm(raw[0]), raw[1:])
	if err == nil && !strings.EqualFold(id, fmt.Sprintf("%08x", key.ID)) {
		return Key{}, fmt.Errorf("the vkey of %.60q is damaged: its ID does not match its name and key", name)
	}
	return key, err
}

// ParseLogKey reads the vkey of a log.
func ParseLogKey(vkey string) (Key, error) {
	key, err := ParseKey(vkey)
	if key.Algorithm == Ed25519Cosignature {
		return Key{}, fmt.Errorf("the vkey of %.60q is a witness's, not a log's", key.Name)
	}
	return key, err
}

// parseWitnessKey also takes a plain Ed25519 vkey, which some witnesses publish
// for the cosignatures that they make with the same key.
func parseWitnessKey(vkey string) (Key, error) {
	key, err := ParseKey(vkey)
	switch key.Algorithm {
	case Ed25519:
		return newKey(key.Name, Ed25519Cosignature, []byte(key.public))
	case ECDSA:
		return Key{}, fmt.Errorf("the vkey of %.60q is ECDSA, which cannot cosign", key.Name)
	}
	return key, err
}

// String returns the vkey.
func (k Key) String() string {
	return fmt.Sprintf("%s+%08x+%s", k.Name, k.ID, strictBase64.EncodeToString(append([]byte{byte(k.Algorithm)}, k.public...)))
}

// Matches reports whether a signature claims to be by this key.
func (k Key) Matches(s Signature) bool { return s.KeyID == k.ID && s.Name == k.Name }

// Blank returns a signature of zeros, as long as any that the key makes.
func (k Key) Blank() Signature {
	const timeSize, maxECDSASize = 8, 139
	size := map[Algorithm]int{
		Ed25519: ed25519.SignatureSize, ECDSA: maxECDSASize,
		Ed25519Cosignature: timeSize + ed25519.SignatureSize, MLDSA44: timeSize + mldsa.MLDSA44SignatureSize,
	}[k.Algorithm]
	return Signature{k.Name, k.ID, make([]byte, size)}
}

// Verify checks one signature on a note, and returns its Unix time if it has one.
func (k Key) Verify(n Note, s Signature) (unix int64, ok bool) {
	message, signature := n.Text, s.Bytes
	if k.Algorithm == Ed25519Cosignature || k.Algorithm == MLDSA44 {
		if len(signature) < 8 {
			return 0, false
		}
		unix, signature = int64(binary.BigEndian.Uint64(signature)), signature[8:]
		if message, ok = k.cosignedMessage(n, unix); !ok {
			return 0, false
		}
	}
	switch k.Algorithm {
	case Ed25519, Ed25519Cosignature:
		ok = len(signature) == ed25519.SignatureSize &&
			edsig.Verify(edsig.PublicKey([]byte(k.public)), message, edsig.Signature(signature)) == nil
	case MLDSA44:
		public, err := mldsa.NewPublicKey(mldsa.MLDSA44(), []byte(k.public))
		ok = err == nil && mldsa.Verify(public, message, signature, nil) == nil
	case ECDSA:
		digest := sha256.Sum256(message)
		ok = ecdsa.VerifyASN1(parseECDSA([]byte(k.public)), digest[:], signature)
	}
	return unix, ok && k.Matches(s)
}

func (k Key) cosignedMessage(n Note, unix int64) (message []byte, ok bool) {
	if k.Algorithm == Ed25519Cosignature {
		return fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", unix, n.Text), unix >= 0
	}
	message = append(append([]byte("subtree/v1\n\x00"), byte(len(k.Name))), k.Name...)
	message = binary.BigEndian.AppendUint64(message, uint64(unix))
	message = append(append(message, byte(len(n.Origin))), n.Origin...)
	message = binary.BigEndian.AppendUint64(message, 0) // The subtree's start.
	message = binary.BigEndian.AppendUint64(message, n.Size)
	return append(message, n.Root[:]...), unix >= 0 && len(n.Origin) <= math.MaxUint8
}
