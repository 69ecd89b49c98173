package api

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/node"
)

// downServer answers 503 to whatever passes its guard.
func downServer(t *testing.T, dir string) *Server {
	tokens, err := OpenTokens(dir)
	if err != nil {
		t.Fatal(err)
	}
	return &Server{Node: func() *node.Node { return nil }, Token: "own", Limited: tokens}
}

func mustCreate(t *testing.T, s *Server, scope Scope) LimitedToken {
	made, err := s.Limited.create(scope)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func answer(s *Server, route, token string) int {
	method, path, _ := strings.Cut(route, " ")
	request, recorder := httptest.NewRequest(method, prefix+path, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	s.Handler().ServeHTTP(recorder, request)
	return recorder.Code
}

func TestEachScopeReachesOnlyItsRoutes(t *testing.T) {
	s := downServer(t, t.TempDir())
	read := []string{"GET /status", "GET /definitions", "GET /queries/{name}/rows"}
	apply := append([]string{"POST /apply", "DELETE /definitions/{name}", "POST /query", "POST /explain", "POST /queries/{name}/move"}, read...)
	for token, allowed := range map[string][]string{mustCreate(t, s, Read).Token: read, mustCreate(t, s, Apply).Token: apply, "own": nil} {
		for _, handlers := range routes() {
			for route := range handlers {
				want := http.StatusForbidden
				if token == "own" || slices.Contains(allowed, route) {
					want = http.StatusServiceUnavailable
				}
				if got := answer(s, route, token); got != want {
					t.Errorf("%s with a token for %q: %d, want %d", route, allowed, got, want)
				}
			}
		}
	}
	for _, scope := range []Scope{full, ""} {
		if _, err := s.Limited.create(scope); err == nil {
			t.Errorf("made a token with the scope %q", scope)
		}
	}
}

func TestTokensAndRevocationsOutlastARestart(t *testing.T) {
	dir := t.TempDir()
	s := downServer(t, dir)
	kept, revoked := mustCreate(t, s, Read), mustCreate(t, s, Read)
	_, valid := s.scopeOf(revoked.Token)
	if err := s.Limited.revoke(revoked.ID); err != nil || valid.Err() == nil {
		t.Fatalf("revoking: %v; its requests: %v", err, valid.Err())
	}
	for _, s := range []*Server{s, downServer(t, dir)} {
		for token, passes := range map[string]bool{kept.Token: true, revoked.Token: false, kept.ID: false, "": false} {
			if got := answer(s, "GET /status", token); (got != http.StatusUnauthorized) != passes {
				t.Errorf("the token %q gets %d", token, got)
			}
		}
	}
	stored, err := os.ReadFile(filepath.Join(dir, tokensFile))
	if _, secret, _ := strings.Cut(kept.Token, "."); err != nil || strings.Contains(string(stored), secret) {
		t.Errorf("the file holds %s: %v", stored, err)
	}
}
