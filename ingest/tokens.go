package ingest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchord/anchord/internal/edsig"
	"github.com/anchord/anchord/log/entry"
)

// A Role is what a token may do.
type Role string

// The roles. Neither includes the other.
const (
	Submitter Role = "submitter"
	Auditor   Role = "auditor"
)

// A Grant is what is stored of a token.
type Grant struct {
	Name string     `json:"name"`
	Role Role       `json:"role"`
	Hash entry.Hash `json:"hash"`
	// Signers, if any, are the only keys whose objects the token may submit.
	Signers []edsig.PublicKey `json:"signers,omitempty"`
	// Quota is in new entries a minute; zero means the log's default.
	Quota int `json:"quota,omitempty"`

	allows func(edsig.PublicKey) bool // Set on a grant that admits requests.
}

// allowing returns the test for a list of allowed signers, which allows all if it is empty.
func allowing(signers []edsig.PublicKey) func(edsig.PublicKey) bool {
	if len(signers) == 0 {
		return func(edsig.PublicKey) bool { return true }
	}
	return edsig.Among(signers)
}

const tokenListVersion = 1

type tokenList struct {
	Version int     `json:"version"`
	Grants  []Grant `json:"tokens"`
}

// A TokenStore keeps the list of grants where every front end can read it.
type TokenStore interface {
	// LoadTokens returns the list's bytes, which are empty before the first update.
	LoadTokens(ctx context.Context) ([]byte, error)
	// UpdateTokens replaces them, atomically and durably.
	UpdateTokens(ctx context.Context, change func([]byte) ([]byte, error)) error
}

// RevocationDelay is how long a server may go on honouring a revoked token.
const RevocationDelay = 200 * time.Millisecond

// Tokens are a log's bearer tokens. They are safe for concurrent use.
type Tokens struct {
	store   TokenStore
	loading sync.Mutex
	loaded  atomic.Pointer[loadedTokens]
}

type loadedTokens struct {
	at     time.Time
	byHash map[entry.Hash]*Grant
}

// NewTokens returns the tokens kept in store.
func NewTokens(store TokenStore) *Tokens { return &Tokens{store: store} }

func parseTokenList(data []byte) (list tokenList, err error) {
	if len(data) == 0 {
		return tokenList{Version: tokenListVersion}, nil
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return list, fmt.Errorf("the token list is damaged: %w", err)
	}
	if list.Version != tokenListVersion {
		return list, fmt.Errorf("the token list has format %d, and this program reads %d", list.Version, tokenListVersion)
	}
	return list, nil
}

// List returns every grant.
func (t *Tokens) List(ctx context.Context) ([]Grant, error) {
	data, err := t.store.LoadTokens(ctx)
	if err != nil {
		return nil, err
	}
	list, err := parseTokenList(data)
	return list.Grants, err
}

func (t *Tokens) update(ctx context.Context, name string, change func(grants []Grant, at int) ([]Grant, error)) error {
	return t.store.UpdateTokens(ctx, func(data []byte) ([]byte, error) {
		list, err := parseTokenList(data)
		if err == nil {
			list.Grants, err = change(list.Grants, slices.IndexFunc(list.Grants, func(g Grant) bool { return g.Name == name }))
		}
		if err != nil {
			return nil, err
		}
		return json.MarshalIndent(list, "", "  ")
	})
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Add stores a grant under a new token, which it returns. Only its hash is kept.
func (t *Tokens) Add(ctx context.Context, grant Grant) (token string, err error) {
	if !validName.MatchString(grant.Name) {
		return "", fmt.Errorf("the name %q is not 1 to 64 letters, digits, dots, dashes and underscores", grant.Name)
	}
	token = "anchord_" + rand.Text()
	grant.Hash = hashToken(token)
	return token, t.update(ctx, grant.Name, func(grants []Grant, at int) ([]Grant, error) {
		if at >= 0 {
			return nil, fmt.Errorf("a token named %q exists; revoke it first", grant.Name)
		}
		return append(grants, grant), nil
	})
}

// Revoke removes a grant. Servers stop honouring it within RevocationDelay.
func (t *Tokens) Revoke(ctx context.Context, name string) error {
	return t.update(ctx, name, func(grants []Grant, at int) ([]Grant, error) {
		if at < 0 {
			return nil, fmt.Errorf("no token is named %q", name)
		}
		return slices.Delete(grants, at, at+1), nil
	})
}

// A token has 130 random bits, so a fast hash protects it.
func hashToken(token string) entry.Hash { return entry.DomainHash("token", token) }

// The ways in which a token is refused.
var (
	ErrNoToken   = errors.New("this needs a valid bearer token")
	ErrForbidden = errors.New("not allowed")
)

// Authorize returns the grant of a token that has the role.
func (t *Tokens) Authorize(ctx context.Context, token string, role Role) (*Grant, error) {
	if token == "" {
		return nil, ErrNoToken
	}
	hash, now := hashToken(token), time.Now()
	loaded, err := t.load(ctx, now.Add(-RevocationDelay))
	if err == nil && loaded.byHash[hash] == nil {
		loaded, err = t.load(ctx, now) // It may have been added a moment ago.
	}
	if err != nil {
		return nil, err
	}
	grant := loaded.byHash[hash]
	if grant == nil {
		return nil, ErrNoToken
	}
	if grant.Role != role {
		return nil, fmt.Errorf("%w: this needs the role %s, and the token's is %s", ErrForbidden, role, grant.Role)
	}
	return grant, nil
}

// load returns the grants as they stood at some time since the given one.
func (t *Tokens) load(ctx context.Context, since time.Time) (*loadedTokens, error) {
	if loaded := t.loaded.Load(); loaded != nil && !loaded.at.Before(since) {
		return loaded, nil
	}
	t.loading.Lock()
	defer t.loading.Unlock()
	if loaded := t.loaded.Load(); loaded != nil && !loaded.at.Before(since) {
		return loaded, nil
	}
	loaded := &loadedTokens{time.Now(), make(map[entry.Hash]*Grant)}
	grants, err := t.List(ctx)
	if err != nil {
		return nil, err
	}
	for i := range grants {
		grants[i].allows = allowing(grants[i].Signers)
		loaded.byHash[grants[i].Hash] = &grants[i]
	}
	t.loaded.Store(loaded)
	return loaded, nil
}
