package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestDemoServesAndCleansUp(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv(tokenVariable, "")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	results, stdout := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		exit <- run(ctx, []string{"demo"}, console{stdout: stdout, stderr: t.Output()})
		stdout.Close()
	}()
	link, _ := bufio.NewReader(results).ReadString('\n')
	server, token, _ := strings.Cut(strings.TrimSpace(link), "/#token=")

	t.Setenv("WEIR_SERVER", server)
	t.Setenv(tokenVariable, "wrong")
	if code := run(ctx, []string{"dashboard"}, console{stdout: io.Discard, stderr: io.Discard}); code != exitFailed {
		t.Errorf("weir dashboard with a wrong token: exit %d", code)
	}
	t.Setenv(tokenVariable, token)
	if got := printed(t, "dashboard"); got != link {
		t.Errorf("weir dashboard printed %q, and the demo %q", got, link)
	}
	for line, want := range map[string]string{"tail ": "clicks products traffic", "drain s": "seoul singapore sydney", "move traffic merge-1": "merge-1"} {
		for deadline := time.Now().Add(time.Minute); completions(t, strings.Split(line, " ")...) != want; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Errorf("%q does not complete to %q", line, want)
				break
			}
		}
	}
	private := filepath.Join(t.TempDir(), "private.csv")
	if err := os.WriteFile(private, []byte("a\n1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var refusal strings.Builder
	if run(ctx, []string{"query", "SELECT * FROM '" + private + "' LIMIT 1"}, console{stdout: io.Discard, stderr: &refusal}); !strings.Contains(refusal.String(), "allow") {
		t.Errorf("a query on a file that is not the demo's: %q", &refusal)
	}

	interrupt()
	if code := <-exit; code != 0 {
		t.Errorf("exit %d", code)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
