package api

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/atomicfile"
	"github.com/weirstream/weir/internal/node"
)

const (
	tokensFile    = "api-tokens.json"
	tokensVersion = 1
	maxTokens     = 1000
)

// Scope is what an API token may do.
type Scope string

// Each scope includes those before it. Only the node's own token has the last.
const (
	Read  Scope = "read"
	Apply Scope = "apply"
	full  Scope = "full"
)

func (s Scope) allows(needed Scope) bool {
	return s == full || s == needed || s == Apply && needed == Read
}

// LimitedToken describes an API token that has a scope.
type LimitedToken struct {
	ID      string    `json:"id"`
	Scope   Scope     `json:"scope"`
	Created time.Time `json:"created"`
	// Token is its id, a dot and a secret. It is given only when it is made.
	Token string `json:"token,omitempty"`
}

// keptToken needs no salt or slow hash, since the secret is 128 random bits.
type keptToken struct {
	LimitedToken
	SHA256 []byte `json:"sha256"`

	valid  context.Context
	revoke context.CancelFunc
}

type keptTokens struct {
	Version int         `json:"version"`
	Tokens  []keptToken `json:"tokens"`
}

// Tokens is a node's limited tokens. It is safe for concurrent use.
type Tokens struct {
	path string
	mu   sync.Mutex
	kept []keptToken
}

// OpenTokens reads those of a data folder.
func OpenTokens(dir string) (*Tokens, error) {
	path, file := filepath.Join(dir, tokensFile), keptTokens{Version: tokensVersion}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w; deleting it revokes the limited API tokens", path, err)
	}
	if file.Version != tokensVersion {
		return nil, fmt.Errorf("%s has format %d, and this Weir reads %d: upgrade Weir", path, file.Version, tokensVersion)
	}
	for i := range file.Tokens {
		file.Tokens[i].valid, file.Tokens[i].revoke = context.WithCancel(context.Background())
	}
	return &Tokens{path: path, kept: file.Tokens}, nil
}

func (t *Tokens) save(next []keptToken) error {
	data, err := json.MarshalIndent(keptTokens{tokensVersion, next}, "", "  ")
	if err == nil {
		err = atomicfile.Write(t.path, append(data, '\n'), true)
	}
	if err != nil {
		return fmt.Errorf("the API tokens are unchanged: %w", err)
	}
	t.kept = next
	return nil
}

func (t *Tokens) create(scope Scope) (LimitedToken, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if scope != Read && scope != Apply {
		return LimitedToken{}, &node.InputError{Err: fmt.Errorf("a token's scope is read or apply, not %q", scope)}
	}
	if len(t.kept) >= maxTokens {
		return LimitedToken{}, &node.InputError{Err: fmt.Errorf("a node keeps at most %d API tokens: revoke one first", maxTokens)}
	}
	made := LimitedToken{ID: strings.ToLower(rand.Text()[:12]), Scope: scope, Created: time.Now().UTC().Truncate(time.Second)}
	kept := keptToken{LimitedToken: made}
	made.Token = made.ID + "." + rand.Text()
	kept.SHA256 = hash(made.Token)
	kept.valid, kept.revoke = context.WithCancel(context.Background())
	return made, t.save(append(slices.Clone(t.kept), kept))
}

func (t *Tokens) list() []LimitedToken {
	t.mu.Lock()
	defer t.mu.Unlock()
	listed := []LimitedToken{}
	for _, kept := range t.kept {
		listed = append(listed, kept.LimitedToken)
	}
	return listed
}

func (t *Tokens) revoke(id string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.kept, func(kept keptToken) bool { return strings.EqualFold(kept.ID, id) })
	if i < 0 { // the id is not quoted, in case it is a whole token
		return &node.InputError{Err: errors.New("no API token has that id: weir api-token list shows them")}
	}
	revoked := t.kept[i]
	if err := t.save(slices.Delete(slices.Clone(t.kept), i, i+1)); err != nil {
		return err
	}
	revoked.revoke()
	return nil
}

// find returns a token's scope, or none, and a context that ends when it is revoked.
func (t *Tokens) find(token string) (Scope, context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum := hash(token)
	for _, kept := range t.kept {
		if subtle.ConstantTimeCompare(sum, kept.SHA256) == 1 {
			return kept.Scope, kept.valid
		}
	}
	return "", nil
}

func hash(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}
