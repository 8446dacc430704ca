package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchord/anchord/ingest"
	"github.com/anchord/anchord/internal/durable"
	"github.com/anchord/anchord/internal/keyfile"
	"github.com/anchord/anchord/internal/textfile"
	"github.com/anchord/anchord/log"
	"github.com/anchord/anchord/log/checkpoint"
	"github.com/anchord/anchord/log/sqlite"
	"github.com/anchord/anchord/log/store"
)

// The files of a data directory.
const (
	LogFile         = "log.db"
	IndexFile       = "index.db"
	KeyFile         = "log.key"
	VKeyFile        = "log.vkey"
	MarkFile        = "log.mark"
	PolicyFile      = "policy"
	TokensFile      = "tokens.json"
	SubmitTokenFile = "submit.token"
	AuditTokenFile  = "audit.token"
	// ReadOnlyFile, while it exists, says why the log must not sign.
	ReadOnlyFile = "read-only"

	lockFile = "lock"
	// unfinishedFile exists while a new log is being made, which has signed nothing yet.
	unfinishedFile = "unfinished"
)

var logFiles = []string{KeyFile, LogFile, MarkFile, VKeyFile, IndexFile, TokensFile, SubmitTokenFile, AuditTokenFile}

// A Directory is the path of a log's data directory.
type Directory string

// Path returns the path of one of its files.
func (d Directory) Path(file string) string { return filepath.Join(string(d), file) }

// Has reports whether a file is there. One that cannot be examined counts as there.
func (d Directory) Has(file string) bool { return durable.Exists(d.Path(file)) }

// Lock makes the directory if need be, and becomes its one writer until the lock is closed.
func (d Directory) Lock() (*flock.Flock, error) {
	return durable.LockDir(string(d), lockFile, fmt.Errorf("another anchord is using %s", d))
}

// prepare makes a new log in a locked directory that has no trace of one, and refuses half of one.
func (d Directory) prepare(ctx context.Context, config *Config) error {
	if config.OnS3() {
		return d.prepareFrontEnd(ctx, config)
	}
	if d.Has(unfinishedFile) && !d.Has(KeyFile) {
		for _, file := range append([]string{LogFile + "-wal", LogFile + "-shm"}, logFiles...) {
			if err := os.RemoveAll(d.Path(file)); err != nil {
				return err
			}
		}
	}
	switch trace := slices.IndexFunc(logFiles, d.Has); {
	case trace < 0:
		if err := d.create(ctx, config); err != nil {
			return err
		}
	case !d.Has(KeyFile):
		return fmt.Errorf("%s has %s but no %s: put the key back, or start a new log in an empty directory", d, logFiles[trace], KeyFile)
	case !d.Has(LogFile):
		return fmt.Errorf("%s has %s but no %s, and signing an empty tree would fork the log: see 'anchord restore --help'", d, KeyFile, LogFile)
	}
	return d.finish()
}

func (d Directory) finish() error {
	if !d.Has(unfinishedFile) {
		return nil
	}
	return errors.Join(os.Remove(d.Path(unfinishedFile)), durable.SyncDir(string(d)))
}

// A keyPair is a log's key and its public half, as their files hold them.
type keyPair struct{ key, vkey string }

func (c *Config) newKeyPair() (pair keyPair, err error) {
	_, publicName, _ := strings.Cut(strings.TrimRight(c.PublicURL, "/"), "://")
	origin := cmp.Or(c.Origin, publicName, "anchord.local/"+strings.ToLower(rand.Text()[:10]))
	if pair.key, pair.vkey, err = note.GenerateKey(rand.Reader, origin); err == nil {
		_, err = checkpoint.ParseLogKey(pair.vkey)
	}
	if err != nil {
		return pair, fmt.Errorf("%q cannot be an origin, which has no space or plus sign: %w", origin, err)
	}
	return pair, nil
}

func (d Directory) create(ctx context.Context, config *Config) error {
	pair, err := config.newKeyPair()
	if err != nil {
		return err
	}
	if err := durable.WriteFile(d.Path(unfinishedFile), nil, 0o600); err != nil {
		return err
	}
	if err := sqlite.Create(d.Path(LogFile)); err != nil {
		return err
	}
	if err := d.issueTokens(ctx, d); err != nil {
		return err
	}
	return d.installKey(pair)
}

// issueTokens gives a new log its first two tokens.
func (d Directory) issueTokens(ctx context.Context, list ingest.TokenStore) error {
	tokens := ingest.NewTokens(list)
	for file, role := range map[string]ingest.Role{SubmitTokenFile: ingest.Submitter, AuditTokenFile: ingest.Auditor} {
		token, err := tokens.Add(ctx, ingest.Grant{Name: strings.TrimSuffix(file, ".token"), Role: role})
		if err == nil {
			err = durable.WriteFile(d.Path(file), []byte(token+"\n"), 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// installKey writes the key last, so that a crash leaves either a whole log or no key.
func (d Directory) installKey(pair keyPair) error {
	if err := errors.Join(
		d.writeEmptyMark(),
		durable.WriteFile(d.Path(VKeyFile), []byte(pair.vkey+"\n"), 0o644),
		durable.SyncDir(filepath.Dir(filepath.Clean(string(d)))),
	); err != nil {
		return err
	}
	return durable.Create(d.Path(KeyFile), []byte(pair.key+"\n"), 0o600)
}

func (d Directory) writeEmptyMark() error {
	return log.WriteMark(d.Path(MarkFile), store.Tree{Root: checkpoint.EmptyRoot()})
}

func (d Directory) readLine(file string) (string, error) {
	text, err := textfile.Read(d.Path(file), 64<<10)
	return strings.TrimSpace(string(text)), err
}

// Signer returns the log's key.
func (d Directory) Signer() (note.Signer, error) {
	key, err := d.readLine(KeyFile)
	if err != nil {
		return nil, err
	}
	signer, err := note.NewSigner(key)
	if err != nil {
		return nil, fmt.Errorf("%s is not a log's private key", d.Path(KeyFile))
	}
	return signer, nil
}

// Policy returns the policy for this log's verifiers. Unless witnesses names
// another policy file or is NoWitnesses, the log keeps the witnesses that it has.
func (d Directory) Policy(witnesses, url string) (*checkpoint.Policy, error) {
	vkey, err := d.readLine(VKeyFile)
	if err != nil {
		return nil, err
	}
	if witnesses == "" && d.Has(PolicyFile) {
		witnesses = d.Path(PolicyFile)
	}
	var policy *checkpoint.Policy
	if witnesses != "" && witnesses != NoWitnesses {
		if policy, err = keyfile.Policy(witnesses); err != nil {
			return nil, err
		}
	}
	return policy.WithLog(vkey, url)
}

// ReadOnly returns why the log must not sign, or nothing.
func (d Directory) ReadOnly() string {
	if !d.Has(ReadOnlyFile) {
		return ""
	}
	reason, _ := d.readLine(ReadOnlyFile) // The file's presence decides, not its text.
	return cmp.Or(reason, d.Path(ReadOnlyFile)+" exists")
}

// LoadTokens implements ingest.TokenStore.
func (d Directory) LoadTokens(context.Context) ([]byte, error) {
	data, err := os.ReadFile(d.Path(TokensFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// UpdateTokens implements ingest.TokenStore. It works beside a running server.
func (d Directory) UpdateTokens(ctx context.Context, change func([]byte) ([]byte, error)) error {
	lock := flock.New(d.Path("tokens.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	data, err := d.LoadTokens(ctx)
	if err == nil {
		data, err = change(data)
	}
	if err != nil {
		return err
	}
	return durable.WriteFile(d.Path(TokensFile), append(data, '\n'), 0o600)
}
