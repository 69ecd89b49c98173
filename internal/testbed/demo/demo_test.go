package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/weblog"
)

// TestTheStoryComesTrue takes each turn of the story as soon as the nodes have answered the last.
func TestTheStoryComesTrue(t *testing.T) {
	const patience = 3 * time.Minute
	d, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.declare(t.Context()); err != nil {
		t.Fatal(err)
	}
	await := func(name, what string, holds func(status.Query) bool) {
		t.Helper()
		for deadline := time.Now().Add(patience); !holds(d.query(name)); time.Sleep(lookEvery) {
			if time.Now().After(deadline) {
				t.Fatalf("%s never %s: %+v", name, what, d.query(name))
			}
		}
	}
	await(mergingQuery, "emitted", func(q status.Query) bool { return q.Rows.Emitted > 0 })

	var told strings.Builder
	s := story{d, func(format string, args ...any) { fmt.Fprintf(&told, format+"\n", args...) }}
	if s.slowLink(t.Context(), patience); !strings.Contains(told.String(), "usage down") {
		t.Fatalf("no task moved for a gain:\n%s", &told)
	}

	// With equal shares the heavy query would fall ever further behind. A starved machine can only delay it for a while.
	d.swell(t.Context())
	await(lightQuery, "shed", func(q status.Query) bool { return q.Rows.Shed > 10*floodRate })
	await(heavyQuery, "was whole and fresh", func(q status.Query) bool { return q.Rows.Shed == 0 && q.LagMS < 1000 })
}

func TestLogsDoNotGrowWithoutEnd(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := &site{path: filepath.Join(dir, "a.log"), requests: weblog.NewSite(0)}
		s.rate.Store(10)
		ctx, cancel := context.WithTimeout(t.Context(), 10*rotateEvery+rotateEvery/2+writeEvery/2)
		defer cancel()
		if err := s.serve(ctx); ctx.Err() == nil {
			t.Fatal(err)
		}
	})
	lines := 0
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		lines += strings.Count(string(text), "\n")
	}
	if want := 15 * int(rotateEvery.Seconds()); lines != want {
		t.Errorf("%d lines are kept in %v, want %d", lines, files, want)
	}
}
