// Package keyfile reads Ed25519 keys in the forms that people keep them in.
package keyfile

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/textfile"
)

const maxSize = 64 << 10

// Public reads a public key given as base64 or hex, or as the name of a file
// that holds one of those, PEM or DER.
func Public(keyOrPath string) (edsig.PublicKey, error) {
	if key, ok := PublicFromText(keyOrPath); ok {
		return key, nil
	}
	data, err := textfile.ReadRaw(keyOrPath, maxSize)
	if errors.Is(err, os.ErrNotExist) {
		return edsig.PublicKey{}, fmt.Errorf("%.100q is neither an Ed25519 public key (43 characters of base64, or 64 of hex) nor a file", keyOrPath)
	} else if err != nil {
		return edsig.PublicKey{}, err
	}
	text, _ := textfile.Decode(data)
	if key, ok := PublicFromText(string(text)); ok {
		return key, nil
	}
	parsed, _ := x509.ParsePKIXPublicKey(der(data))
	if key, ok := parsed.(ed25519.PublicKey); ok {
		return edsig.PublicKey(key), nil
	}
	return edsig.PublicKey{}, fmt.Errorf("%s holds no Ed25519 public key in base64, hex, PEM or DER", keyOrPath)
}

// PublicAll is Public for each of a list.
func PublicAll(keysOrPaths []string) (keys []edsig.PublicKey, err error) {
	keys = make([]edsig.PublicKey, len(keysOrPaths))
	for i, each := range keysOrPaths {
		if keys[i], err = Public(each); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// PublicFromText reads a public key given as base64 or hex.
func PublicFromText(text string) (edsig.PublicKey, bool) {
	text = strings.TrimSpace(text)
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawURLEncoding.DecodeString, base64.URLEncoding.DecodeString, base64.StdEncoding.DecodeString} {
		if raw, err := decode(text); err == nil && len(raw) == ed25519.PublicKeySize {
			return edsig.PublicKey(raw), true
		}
	}
	return edsig.PublicKey{}, false
}

// Private reads a PKCS #8 private key in PEM or DER.
func Private(path string) (ed25519.PrivateKey, error) {
	data, err := textfile.ReadRaw(path, maxSize)
	if err != nil {
		return nil, err
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(der(data))
	if key, ok := parsed.(ed25519.PrivateKey); ok {
		return key, nil
	}
	return nil, fmt.Errorf("%s holds no unencrypted Ed25519 private key in PKCS #8 (PEM or DER)", path)
}

// MarshalPrivate writes a key as Private reads it.
func MarshalPrivate(key ed25519.PrivateKey) ([]byte, error) {
	raw, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: raw}), err
}

func der(data []byte) []byte {
	if blocks := PEMBlocks(data); len(blocks) > 0 {
		return blocks[0].Bytes
	}
	return data
}

// PEMBlocks returns the PEM blocks of a file, however it is encoded or indented.
func PEMBlocks(data []byte) (blocks []*pem.Block) {
	text, _ := textfile.Decode(data)
	text = regexp.MustCompile(`\s*[\r\n]\s*`).ReplaceAll(bytes.TrimSpace(text), []byte("\n"))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}
