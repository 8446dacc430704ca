package witness

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log/checkpoint"
)

// The files in a witness's directory.
const (
	keyFile   = "witness.key"
	vkeyFile  = "witness.vkey"
	stateFile = "witness.db"
	lockFile  = "witness.lock"
)

const privatePrefix = "PRIVATE+KEY+"

// Init prepares a directory as Open would, and returns the witness's public keys.
func Init(config Config) ([]checkpoint.Key, error) {
	w, err := Open(config)
	if err != nil {
		return nil, err
	}
	return w.Keys(), w.Close()
}

// PolicyLines returns the lines that name a witness in a c2sp.org/tlog-policy
// file, one for each key. The URL may be empty.
func PolicyLines(keys []checkpoint.Key, url string) string {
	var lines strings.Builder
	for i, key := range keys {
		name := key.Name
		if i > 0 {
			name += "-ml-dsa"
		}
		lines.WriteString(strings.TrimSpace(fmt.Sprintf("witness %s %s %s", name, key, url)) + "\n")
	}
	return lines.String()
}

func lockDir(dir string) (*flock.Flock, error) {
	return durable.LockDir(dir, lockFile, fmt.Errorf("another process is running the witness in %s", dir))
}

func loadOrCreate(config Config) (cosigners []checkpoint.Cosigner, err error) {
	keyPath, statePath := filepath.Join(config.Dir, keyFile), filepath.Join(config.Dir, stateFile)
	switch hasKey, hasState := durable.Exists(keyPath), durable.Exists(statePath); {
	case hasKey && hasState:
		cosigners, err = readKeys(keyPath)
	case hasKey:
		err = fmt.Errorf("%s has no %s beside it. A witness that has forgotten what it signed could cosign two histories: put the state back, or make a new witness in an empty directory", keyPath, stateFile)
	case hasState:
		err = fmt.Errorf("%s has no %s beside it: put the key back, or make a new witness in an empty directory", statePath, keyFile)
	default:
		cosigners, err = create(config, keyPath, statePath)
	}
	if err != nil {
		return nil, err
	}
	keys := publicKeys(cosigners)
	if config.Name != "" && config.Name != keys[0].Name {
		return nil, fmt.Errorf("the witness in %s is named %q, not %q; a name cannot change", config.Dir, keys[0].Name, config.Name)
	}
	for _, algorithm := range config.Algorithms {
		if !slices.ContainsFunc(keys, func(k checkpoint.Key) bool { return k.Algorithm == algorithm }) {
			return nil, fmt.Errorf("the witness in %s was made without a key of that algorithm; keys cannot change", config.Dir)
		}
	}
	if vkeyPath := filepath.Join(config.Dir, vkeyFile); !durable.Exists(vkeyPath) {
		err = durable.WriteFile(vkeyPath, vkeyLines(keys), 0o644)
	}
	return cosigners, err
}

// create writes the state before the key, so that no crash leaves a key without its state.
func create(config Config, keyPath, statePath string) (cosigners []checkpoint.Cosigner, err error) {
	name := cmp.Or(config.Name, "anchord-witness/"+strings.ToLower(rand.Text()[:10]))
	algorithms := slices.Compact(slices.Sorted(slices.Values(config.Algorithms)))
	if len(algorithms) == 0 {
		algorithms = []checkpoint.Algorithm{checkpoint.Ed25519Cosignature}
	}
	var file []byte
	for _, algorithm := range algorithms {
		var seed [32]byte
		rand.Read(seed[:])
		cosigner, err := checkpoint.NewCosigner(name, algorithm, seed)
		if err != nil {
			return nil, err
		}
		secret := base64.StdEncoding.EncodeToString(append([]byte{byte(algorithm)}, seed[:]...))
		file = fmt.Appendf(file, "%s%s+%08x+%s\n", privatePrefix, name, cosigner.Key.ID, secret)
		cosigners = append(cosigners, cosigner)
	}
	if err := createStore(statePath, publicKeys(cosigners)); err != nil {
		return nil, err
	}
	if err := durable.Create(keyPath, file, 0o600); err != nil {
		return nil, err
	}
	return cosigners, durable.WriteFile(filepath.Join(config.Dir, vkeyFile), vkeyLines(publicKeys(cosigners)), 0o644)
}

// readKeys reads signed-note private keys, one to a line. No error quotes the file.
func readKeys(path string) (cosigners []checkpoint.Cosigner, err error) {
	file, err := textfile.Read(path, 64<<10)
	if err != nil {
		return nil, err
	}
	damaged := fmt.Errorf("%s is damaged, or is not a witness's private key", path)
	for line := range strings.FieldsSeq(string(file)) {
		parts := strings.SplitN(strings.TrimPrefix(line, privatePrefix), "+", 3)
		secret, err := base64.StdEncoding.DecodeString(parts[len(parts)-1])
		if len(parts) != 3 || err != nil || len(secret) != 33 {
			return nil, damaged
		}
		cosigner, err := checkpoint.NewCosigner(parts[0], checkpoint.Algorithm(secret[0]), [32]byte(secret[1:]))
		if err != nil || fmt.Sprintf("%08x", cosigner.Key.ID) != parts[1] {
			return nil, damaged
		}
		cosigners = append(cosigners, cosigner)
	}
	if cosigners == nil {
		return nil, damaged
	}
	return cosigners, nil
}

func publicKeys(cosigners []checkpoint.Cosigner) (keys []checkpoint.Key) {
	for _, cosigner := range cosigners {
		keys = append(keys, cosigner.Key)
	}
	return keys
}

func vkeyLines(keys []checkpoint.Key) (lines []byte) {
	for _, key := range keys {
		lines = fmt.Appendln(lines, key)
	}
	return lines
}
