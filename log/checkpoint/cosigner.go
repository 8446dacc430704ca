package checkpoint

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"filippo.io/mldsa"

	"github.com/anchord/anchord/internal/edsig"
)

// A Cosigner is a witness's private key. It is safe for concurrent use.
type Cosigner struct {
	Key  Key
	sign func(message []byte) ([]byte, error)
}

// NewCosigner derives an Ed25519Cosignature or MLDSA44 key from a secret seed.
func NewCosigner(name string, algorithm Algorithm, seed [32]byte) (c Cosigner, err error) {
	var public []byte
	switch algorithm {
	case Ed25519Cosignature:
		private := ed25519.NewKeyFromSeed(seed[:])
		public = private[ed25519.SeedSize:]
		c.sign = func(message []byte) ([]byte, error) {
			signature := edsig.Sign(private, message)
			return signature[:], nil
		}
	case MLDSA44:
		private, err := mldsa.NewPrivateKey(mldsa.MLDSA44(), seed[:])
		if err != nil {
			return c, err
		}
		public = private.PublicKey().Bytes()
		c.sign = func(message []byte) ([]byte, error) { return private.Sign(nil, message, nil) }
	default:
		return c, fmt.Errorf("a key of type %#02x cannot cosign", byte(algorithm))
	}
	c.Key, err = newKey(name, algorithm, public)
	return c, err
}

// Cosign signs that n was the log's latest checkpoint at the given time.
func (c Cosigner) Cosign(n Note, at time.Time) (Signature, error) {
	message, ok := c.Key.cosignedMessage(n, at.Unix())
	if !ok {
		return Signature{}, errors.New("cannot cosign: the time is before 1970, or the origin is too long for ML-DSA")
	}
	signature, err := c.sign(message)
	return Signature{c.Key.Name, c.Key.ID, append(binary.BigEndian.AppendUint64(nil, uint64(at.Unix())), signature...)}, err
}
