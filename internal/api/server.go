// Package api is a node's HTTP interface, and the client for it that the command line uses.
package api

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/web"
)

const (
	prefix = "/api/v1"
	// maxRequest bounds a request's body. It leaves room for the largest script, escaped.
	maxRequest = 16 << 20
	// TrialLength is how long a script is run to explain it, unless its input ends sooner.
	TrialLength = 3 * time.Second
)

// Server serves a node over HTTP.
type Server struct {
	// Node returns nil while the node is down.
	Node func() *node.Node
	// Token may do anything. Limited is nil for a node that has no lasting folder.
	Token   string
	Limited *Tokens
}

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s.Handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	stopped := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
	})
	err := server.Serve(listener)
	if stop() {
		return err
	}
	<-stopped
	return nil
}

// Handler returns the routes.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if s.Node() == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	web.Mount(mux)
	mux.Handle("GET /metrics", s.guard(Read, getMetrics))
	for needed, handlers := range routes() {
		for pattern, handle := range handlers {
			method, path, _ := strings.Cut(pattern, " ")
			mux.Handle(method+" "+prefix+path, s.guard(needed, handle))
		}
	}
	return mux
}

// scopeOf returns a token's scope, or none, and a context that ends when it is revoked.
func (s *Server) scopeOf(token string) (Scope, context.Context) {
	switch {
	case s.Token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(s.Token)) == 1:
		return full, context.Background()
	case s.Limited != nil:
		return s.Limited.find(token)
	}
	return "", nil
}

// guard asks for the token even on loopback, where any local user or web page could otherwise get in.
func (s *Server) guard(needed Scope, handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		scope, valid := s.scopeOf(token)
		if scope == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, &Error{Status: http.StatusUnauthorized, Message: "the API token is missing, wrong or revoked: the node's own is in " + accessFile + " in its data folder"})
			return
		}
		if !scope.allows(needed) {
			wanted := map[Scope]string{Apply: "one with the scope apply", full: "the node's own, in " + accessFile}[needed]
			writeError(w, &Error{Status: http.StatusForbidden, Message: fmt.Sprintf("this API token has the scope %s, and that needs %s", scope, wanted)})
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(valid, cancel)() // a stream must not outlast its token
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		if n := s.Node(); n == nil {
			writeError(w, &Error{Status: http.StatusServiceUnavailable, Message: "the node is down"})
		} else if err := handle.serve(call{r, n, s.Limited, w}); err != nil {
			writeError(w, describe(err))
		}
	})
}

func (handle handler) serve(c call) error {
	result, err := handle(c)
	if err != nil || result == nil {
		return err
	}
	body, err := json.Marshal(result)
	if err == nil {
		c.w.Header().Set("Content-Type", "application/json")
		_, _ = c.w.Write(append(body, '\n'))
	}
	return err
}

// Error is the body of every answer that is not a success.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	// Line and Column locate a fault in a script.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
}

func (e *Error) Error() string { return e.Message }

func describe(err error) *Error {
	described := &Error{Status: http.StatusInternalServerError, Message: err.Error()}
	if located, ok := errors.AsType[*sql.Error](err); ok {
		described.Line, described.Column = located.Line, located.Column
	}
	if _, ok := errors.AsType[*node.InputError](err); ok {
		described.Status = http.StatusBadRequest
	} else if errors.Is(err, node.ErrNotAdmin) {
		described.Status = http.StatusForbidden
	}
	return described
}

func writeError(w http.ResponseWriter, e *Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.Status)
	_ = json.NewEncoder(w).Encode(e)
}
