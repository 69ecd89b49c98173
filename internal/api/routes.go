package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/metrics"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
)

// call is a request that has passed the guard.
type call struct {
	*http.Request
	node   *node.Node
	tokens *Tokens
	w      http.ResponseWriter
}

// handler returns the result to send as JSON, or nil if it has written its own answer. An error comes before anything is written.
type handler func(call) (any, error)

// routes has the handlers by the scope that they need. An ad-hoc query or a trial is no mere read: its script can open any
// allowed file, run a program, and send a secret to a server.
func routes() map[Scope]map[string]handler {
	return map[Scope]map[string]handler{
		Read: {
			"GET /status":              func(c call) (any, error) { return c.node.Status(c.Context()), nil },
			"GET /definitions":         func(c call) (any, error) { return c.node.List() },
			"GET /queries/{name}/rows": getRows,
		},
		Apply: {
			"POST /apply":                withBody(postApply),
			"DELETE /definitions/{name}": deleteDefinition,
			"POST /query":                withBody(postQuery),
			"POST /explain":              withBody(postExplain),
			"POST /queries/{name}/move":  withBody(postMove),
		},
		full: {
			"POST /backup":                 postBackup,
			"POST /tokens":                 withBody(postToken),
			"POST /authority/recovery-key": postRecoveryKey,
			"POST /authority/replace":      withBody(postReplace),
			"POST /nodes/{name}/trust":     withBody(postTrust),
			"POST /nodes/{name}/revoke":    func(c call) (any, error) { return done{}, c.node.Revoke(c.Context(), c.PathValue("name")) },
			"POST /nodes/{name}/retire":    func(c call) (any, error) { return done{}, c.node.Retire(c.PathValue("name")) },
			"POST /nodes/{name}/drain":     func(c call) (any, error) { return done{}, c.node.Drain(c.Context(), c.PathValue("name")) },
			"POST /nodes/{name}/uncordon":  func(c call) (any, error) { return done{}, c.node.Uncordon(c.PathValue("name")) },
			"POST /api-tokens":             withTokens(withBody(func(c call, request scopeRequest) (any, error) { return c.tokens.create(request.Scope) })),
			"GET /api-tokens":              withTokens(func(c call) (any, error) { return c.tokens.list(), nil }),
			"DELETE /api-tokens/{id}":      withTokens(func(c call) (any, error) { return done{}, c.tokens.revoke(c.PathValue("id")) }),
		},
	}
}

type scopeRequest struct {
	Scope Scope `json:"scope"`
}

func withTokens(handle handler) handler {
	return func(c call) (any, error) {
		if c.tokens == nil {
			return nil, &node.InputError{Err: errors.New("an emulated node keeps no API tokens")}
		}
		return handle(c)
	}
}

func withBody[T any](handle func(call, T) (any, error)) handler {
	return func(c call) (any, error) {
		var body T
		decoder := json.NewDecoder(c.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return nil, &node.InputError{Err: fmt.Errorf("the request's body: %w", err)}
		}
		if err := c.Context().Err(); err != nil {
			return nil, err // its token was revoked while the body came
		}
		return handle(c, body)
	}
}

// done is the answer to a request that has no result.
type done struct{}

func getMetrics(c call) (any, error) {
	n := c.node
	metrics.Handler(metrics.Node{Name: n.Name(), Members: n.Members(), Report: n.Report(false), Health: n.Health(c.Context())}).ServeHTTP(c.w, c.Request)
	return nil, nil
}

type applyRequest struct {
	apply.Script
	apply.Options
}

func postApply(c call, request applyRequest) (any, error) {
	return c.node.Apply(c.Context(), request.Script, request.Options)
}

type removal struct {
	Removed bool `json:"removed"`
}

func deleteDefinition(c call) (any, error) {
	removed, err := c.node.Remove(c.PathValue("name"))
	return removal{removed}, err
}

func postQuery(c call, question node.Question) (any, error) {
	stream := newEventStream(c)
	question.Wait = cmp.Or(question.Wait, "10s")
	q, err := c.node.Ask(c.Context(), question, stream)
	if q.Name == "" { // it never ran
		return nil, stream.end(nil, err)
	}
	return nil, stream.end(&q.Rows, err)
}

func postExplain(c call, script apply.Script) (any, error) {
	return c.node.Trial(c.Context(), script, TrialLength)
}

func getRows(c call) (any, error) {
	parameters, stream := c.URL.Query(), newEventStream(c)
	recent, err := strconv.Atoi(cmp.Or(parameters.Get("recent"), "0"))
	if err != nil || recent < 0 {
		return nil, &node.InputError{Err: fmt.Errorf("recent must be a whole number, not %q", parameters.Get("recent"))}
	}
	return nil, stream.end(nil, c.node.Tail(c.Context(), c.PathValue("name"), recent, parameters.Get("follow") == "true", stream))
}

func postMove(c call, request node.MoveRequest) (any, error) {
	if request.Query = c.PathValue("name"); request.Node == "" && !request.Unpin {
		return nil, &node.InputError{Err: errors.New("name the node to move to, or ask to unpin")}
	}
	return done{}, c.node.Move(c.Context(), request)
}

type recoveryKey struct {
	Key string `json:"recovery_key"`
}

type replaceRequest struct {
	recoveryKey
	Readmit []string `json:"readmit,omitempty"`
}

func postReplace(c call, request replaceRequest) (any, error) {
	return done{}, c.node.ReplaceAuthority(request.Key, request.Readmit...)
}

func postRecoveryKey(c call) (any, error) {
	key, err := c.node.NewRecoveryKey()
	return recoveryKey{key}, err
}

func postBackup(c call) (any, error) {
	file, err := c.node.Backup(c.Context())
	if err == nil {
		c.w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = c.w.Write(file) // it has a checksum, by which the client finds it cut short
	}
	return nil, err
}

type trustRequest struct {
	Trust identity.Trust `json:"trust"`
}

func postTrust(c call, request trustRequest) (any, error) {
	return done{}, c.node.SetTrust(c.PathValue("name"), request.Trust)
}

// TokenRequest asks for a join token. TTL is a duration such as "1h".
type TokenRequest struct {
	TTL    string            `json:"ttl,omitempty"`
	Admin  bool              `json:"admin,omitempty"`
	Host   bool              `json:"host,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

type tokenReply struct {
	Token string `json:"token"`
}

func postToken(c call, request TokenRequest) (any, error) {
	ttl, err := spec.ParseDuration(cmp.Or(request.TTL, "1h"))
	if err == nil && ttl == 0 {
		err = errors.New("a token's ttl must be above zero")
	}
	if err != nil {
		return nil, &node.InputError{Err: err}
	}
	trust := identity.Edge
	if request.Admin {
		trust = identity.Admin
	} else if request.Host {
		trust = identity.Host
	}
	token, err := c.node.Token(ttl, trust, request.Labels)
	return tokenReply{token}, err
}
