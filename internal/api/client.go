package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/backup"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/status"
)

// Client asks a node over HTTP. A refusal is an [*Error].
type Client struct{ Access }

// open sends a request, with its body as JSON unless that is nil.
func (c Client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+prefix+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no node answers at %s; is weir node running? (%w)", c.URL, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &Error{Status: response.StatusCode}
	if json.NewDecoder(io.LimitReader(response.Body, maxRequest)).Decode(refusal) != nil || refusal.Message == "" {
		refusal.Message = fmt.Sprintf("%s answered %s", c.URL, response.Status)
	}
	return nil, refusal
}

func ask[Reply any](ctx context.Context, c Client, method, path string, request any) (reply Reply, err error) {
	body, err := c.open(ctx, method, path, request)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&reply)
	return reply, err
}

// Status returns the status document.
func (c Client) Status(ctx context.Context) (status.Document, error) {
	return ask[status.Document](ctx, c, http.MethodGet, "/status", nil)
}

// Apply declares a script.
func (c Client) Apply(ctx context.Context, script apply.Script, options apply.Options) (apply.Result, error) {
	return ask[apply.Result](ctx, c, http.MethodPost, "/apply", applyRequest{script, options})
}

// List returns what has been applied.
func (c Client) List(ctx context.Context) ([]node.Listed, error) {
	return ask[[]node.Listed](ctx, c, http.MethodGet, "/definitions", nil)
}

// Remove takes away a source, sink, view or query, and reports whether there was one.
func (c Client) Remove(ctx context.Context, name string) (bool, error) {
	answer, err := ask[removal](ctx, c, http.MethodDelete, "/definitions/"+url.PathEscape(name), nil)
	return answer.Removed, err
}

// Explain tries a script for a few seconds, and returns what was measured.
func (c Client) Explain(ctx context.Context, script apply.Script) (status.Document, error) {
	return ask[status.Document](ctx, c, http.MethodPost, "/explain", script)
}

// Move moves or unpins a task.
func (c Client) Move(ctx context.Context, request node.MoveRequest) error {
	_, err := ask[done](ctx, c, http.MethodPost, "/queries/"+url.PathEscape(request.Query)+"/move", request)
	return err
}

// JoinToken makes a join token.
func (c Client) JoinToken(ctx context.Context, request TokenRequest) (string, error) {
	answer, err := ask[tokenReply](ctx, c, http.MethodPost, "/tokens", request)
	return answer.Token, err
}

// CreateToken makes a limited API token.
func (c Client) CreateToken(ctx context.Context, scope Scope) (LimitedToken, error) {
	return ask[LimitedToken](ctx, c, http.MethodPost, "/api-tokens", scopeRequest{scope})
}

// ListTokens describes the limited API tokens, oldest first.
func (c Client) ListTokens(ctx context.Context) ([]LimitedToken, error) {
	return ask[[]LimitedToken](ctx, c, http.MethodGet, "/api-tokens", nil)
}

// RevokeToken ends a limited API token, and the requests that use it.
func (c Client) RevokeToken(ctx context.Context, id string) error {
	_, err := ask[done](ctx, c, http.MethodDelete, "/api-tokens/"+url.PathEscape(id), nil)
	return err
}

// NewRecoveryKey makes the overlay's one recovery key.
func (c Client) NewRecoveryKey(ctx context.Context) (string, error) {
	answer, err := ask[recoveryKey](ctx, c, http.MethodPost, "/authority/recovery-key", nil)
	return answer.Key, err
}

// ReplaceAuthority makes the node the overlay's only admin.
func (c Client) ReplaceAuthority(ctx context.Context, key string, readmit ...string) error {
	_, err := ask[done](ctx, c, http.MethodPost, "/authority/replace", replaceRequest{recoveryKey{key}, readmit})
	return err
}

// Backup returns the content of a backup file, which it has checked.
func (c Client) Backup(ctx context.Context) ([]byte, error) {
	body, err := c.open(ctx, http.MethodPost, "/backup", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var file bytes.Buffer
	if _, err := backup.Read(io.TeeReader(body, &file)); err != nil {
		return nil, fmt.Errorf("the answer of %s: %w", c.URL, err)
	}
	return file.Bytes(), nil
}

// SetTrust makes a node a host or an edge node.
func (c Client) SetTrust(ctx context.Context, name string, trust identity.Trust) error {
	_, err := ask[done](ctx, c, http.MethodPost, "/nodes/"+url.PathEscape(name)+"/trust", trustRequest{trust})
	return err
}

// ActOn does "retire", "revoke", "drain" or "uncordon" to a node.
func (c Client) ActOn(ctx context.Context, name, action string) error {
	_, err := ask[done](ctx, c, http.MethodPost, "/nodes/"+url.PathEscape(name)+"/"+action, nil)
	return err
}

// Query runs an ad-hoc query until it or ctx ends, and returns its counters.
func (c Client) Query(ctx context.Context, question node.Question, output node.Output) (*status.Rows, error) {
	return c.stream(ctx, http.MethodPost, "/query?encoding=batch", question, output)
}

// Tail follows a standing query, starting with up to recent of its latest rows.
func (c Client) Tail(ctx context.Context, name string, recent int, output node.Output) error {
	path := fmt.Sprintf("/queries/%s/rows?encoding=batch&follow=true&recent=%d", url.PathEscape(name), recent)
	_, err := c.stream(ctx, http.MethodGet, path, nil, output)
	return err
}

func (c Client) stream(ctx context.Context, method, path string, request any, output node.Output) (*status.Rows, error) {
	body, err := c.open(ctx, method, path, request)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return readEvents(body, output)
}
