package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestCheckFailsUnlessEveryQueryIsOK(t *testing.T) {
	t.Setenv(tokenVariable, "token")
	for health, want := range map[string]string{"ok": "<nil>", "warning": "not ok: q", "failing": "not ok: q", "": "hq runs a release that does not report health"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"seen_from":"hq","queries":[{"name":"fine","health":"ok"},{"name":"q","health":%q}]}`, health)
		}))
		command := statusCommand{clientFlags: clientFlags{Server: server.URL}, Check: true}
		if err := command.Run(t.Context(), console{stdout: io.Discard}); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("for the health %q, got %v", health, err)
		}
		server.Close()
	}
}
