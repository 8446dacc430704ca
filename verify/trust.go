package verify

import (
	"fmt"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/internal/textfile"
)

// A Key is a signer's Ed25519 public key.
type Key = edsig.PublicKey

// ParseKey reads a key given as base64 or hex, or as the name of a file that
// holds one of those, PEM or DER.
func ParseKey(keyOrPath string) (Key, error) { return keyfile.Public(keyOrPath) }

// Keys is a list of trusted keys. It is also a repeatable command-line flag.
type Keys []Key

// Set adds a key in any form that ParseKey reads.
func (k *Keys) Set(keyOrPath string) error {
	key, err := ParseKey(keyOrPath)
	if err == nil {
		*k = append(*k, key)
	}
	return err
}

// Type names the flag's value in help.
func (k *Keys) Type() string { return "KEY" }

func (k *Keys) String() string { return "" }

// UnmarshalYAML reads one key or a list of them, each in base64 or hex.
func (k *Keys) UnmarshalYAML(node *yaml.Node) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		var text string
		if err := item.Decode(&text); err != nil {
			return err
		}
		key, ok := keyfile.PublicFromText(text)
		if !ok {
			return fmt.Errorf("line %d: %.100q is not an Ed25519 public key (43 characters of base64, or 64 of hex)", item.Line, text)
		}
		*k = append(*k, key)
	}
	return nil
}

// Trust is what a verifier believes before it sees any evidence. It comes from
// the verifier's own file, never from evidence or from the log.
type Trust struct {
	WCMTrust  `yaml:",inline"`
	VSTDTrust `yaml:",inline"`
	// IgnoredKeys are signers whose entries in a stream do not make it UNKNOWN.
	IgnoredKeys Keys     `yaml:"ignored_keys"`
	SNP         SNPTrust `yaml:"snp"`
	Log         LogTrust `yaml:"log"`

	dir string
}

// LoadTrust reads a YAML trust file. An unknown setting is an error.
func LoadTrust(path string) (*Trust, error) {
	text, err := textfile.Read(path, 16<<20)
	if err != nil {
		return nil, err
	}
	trust := &Trust{dir: filepath.Dir(path)}
	if err := textfile.DecodeYAML(text, trust); err != nil {
		return nil, fmt.Errorf("trust file %s: %w", path, err)
	}
	return trust, nil
}

// Path resolves a file name from the trust file, relative to that file.
func (t *Trust) Path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(t.dir, name)
}
