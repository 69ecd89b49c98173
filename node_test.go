package weir_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/internal/api"
)

// ledger is a sink that stores each delivery once. The first time that it sees one, it stores it and then fails.
type ledger struct {
	mu   sync.Mutex
	ids  []string
	rows []string
}

func (l *ledger) write(_ context.Context, d weir.Delivery) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.ids, d.ID) {
		return nil
	}
	l.ids = append(l.ids, d.ID)
	for _, row := range d.Rows {
		l.rows = append(l.rows, d.Argument+string(row))
	}
	return errors.New("the answer was lost")
}

func (l *ledger) await(t *testing.T, rows int) []string {
	t.Helper()
	for deadline := time.Now().Add(4 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		l.mu.Lock()
		stored := slices.Clone(l.rows)
		l.mu.Unlock()
		if len(stored) >= rows {
			return stored
		}
	}
	t.Fatalf("the sink never had %d rows", rows)
	return nil
}

func start(t *testing.T, config weir.Config) *weir.Node {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	n, err := weir.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func TestASourceAnOperatorAndASinkGoOnAfterARestart(t *testing.T) {
	t.Parallel()
	var available atomic.Int64
	var sink ledger
	config := weir.Config{Dir: t.TempDir(), Name: "solo", Extensions: testExtensions()}
	config.Extensions.Sinks = map[string]weir.Sink{"ledger": sink.write}
	config.Extensions.Sources["numbers"] = func(_ context.Context, in weir.Input) error {
		for i := int64(number(in.Position)); i < available.Load(); i++ {
			row := fmt.Appendf(nil, `{"i":%d,"time":%q}`, i, time.Unix(i, 0).UTC().Format(time.RFC3339))
			if err := in.Emit(row, fmt.Append(nil, i+1)); err != nil {
				return err
			}
			if i == 1500 {
				return errors.New("the connection broke")
			}
		}
		return nil
	}
	const script = `
		CREATE SOURCE t (i BIGINT, time TIMESTAMP, WATERMARK FOR time AS time) WITH (connector = 'go', name = 'numbers', nodes = '*', idle_timeout = '1h');
		CREATE SINK s WITH (connector = 'go', name = 'ledger', argument = '>', node = 'solo');
		CREATE QUERY q INTO s AS SELECT i, n FROM OPERATOR(t, 'tally', time, i % 2) (n BIGINT)`
	var n *weir.Node
	var want []string
	for range 2 {
		if n != nil {
			n.Close()
		}
		n = start(t, config)
		if err := n.Apply(t.Context(), script); err != nil {
			t.Fatal(err)
		}
		// The last row waits for a later one.
		for last := int(available.Add(2000)) - 1; len(want) < last; {
			want = append(want, fmt.Sprintf(`>{"i":%d,"n":%d}`, len(want), len(want)/2+1))
		}
		if got := sink.await(t, len(want)); !slices.Equal(got, want) {
			t.Fatalf("got %d rows up to %s, want %d up to %s", len(got), got[len(got)-1], len(want), want[len(want)-1])
		}
	}

	changed := strings.Replace(script, "SELECT i, n", "SELECT i, -n AS n", 1)
	if err := n.Apply(t.Context(), changed); err == nil {
		t.Fatal("a changed query was applied without Replace")
	}
	if err := n.Replace(t.Context(), changed); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(4 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		stored := sink.await(t, 0)
		if available.Add(10); strings.Contains(stored[len(stored)-1], `"n":-`) {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the new query emits nothing")
		}
	}
	if err := errors.Join(n.Remove(t.Context(), "q"), n.Remove(t.Context(), "t"), n.Remove(t.Context(), "t")); err != nil {
		t.Fatal(err)
	}
}

func TestANodeThatHasLostAnExtensionWaitsUntilItsQueryIsReplaced(t *testing.T) {
	t.Parallel()
	var sink ledger
	config := weir.Config{Dir: t.TempDir(), Name: "solo", HTTP: "127.0.0.1:0", Extensions: testExtensions()}
	config.Extensions.Sinks = map[string]weir.Sink{"ledger": sink.write}
	config.Extensions.Sources["readings"] = func(context.Context, weir.Input) error { return nil }
	const script = declareReadings + `
		CREATE SINK s WITH (connector = 'go', name = 'ledger', node = 'solo');
		CREATE QUERY q INTO s AS SELECT celsius FROM `
	n := start(t, config)
	if err := errors.Join(n.Apply(t.Context(), script+"PROGRAM(temps, 'same')"), n.Close()); err != nil {
		t.Fatal(err)
	}
	config.Extensions.Programs, config.Extensions.Sources["readings"] = nil, readings
	n = start(t, config)
	access, err := api.ReadAccess(config.Dir)
	for deadline, text := time.Now().Add(4*time.Minute), ""; !strings.Contains(text, "solo: it has no program same"); time.Sleep(20 * time.Millisecond) {
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("the status is %s, %v", text, err)
		}
		text, err = statusText(t.Context(), access)
	}
	if err := n.Replace(t.Context(), script+"temps"); err != nil {
		t.Fatal(err)
	}
	if got := sink.await(t, 6); len(got) != 6 || got[0] != `{"celsius":4}` {
		t.Errorf("got %s", got)
	}
}

func statusText(ctx context.Context, access api.Access) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, access.URL+"/api/v1/status", nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+access.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

func TestAQueryReadsARange(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	if err := os.WriteFile(filepath.Join(files, "t.csv"), []byte("ts,v\n2026-01-01T00:00:00Z,1\n2026-01-01T00:00:01.5Z,2\n2026-01-01T00:00:02Z,4\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	n, second := start(t, weir.Config{Dir: t.TempDir(), Name: "solo", AllowPaths: []string{files}}), time.Date(2026, 1, 1, 1, 0, 1, 0, time.FixedZone("", 3600))
	var got []string
	for row, err := range n.QueryWith(t.Context(), "CREATE SOURCE t (WATERMARK FOR ts AS ts) WITH (path = 't.csv'); SELECT sum(v) AS v FROM t",
		weir.QueryOptions{Since: second.Add(time.Second / 2), Until: second.Add(time.Second), Wait: time.Hour, Partial: true}) {
		got = append(got, fmt.Sprintf("%s %v", row, err))
	}
	if fmt.Sprint(got) != `[{"v":2} <nil>]` {
		t.Errorf("got %q", got)
	}
}

func TestClosingEndsAQuery(t *testing.T) {
	t.Parallel()
	n := start(t, weir.Config{Dir: t.TempDir(), Name: "solo"})
	var got []string
	for row, err := range n.Query(t.Context(), "SELECT node, tasks FROM overlay_load") {
		got = append(got, fmt.Sprintf("%s %v", row, err))
		n.Close()
	}
	if got[0] != `{"node":"solo","tasks":2} <nil>` || got[len(got)-1] != " the node is closed" {
		t.Errorf("got %q", got)
	}
	if err := n.Apply(t.Context(), "SELECT 1"); err == nil || err.Error() != "the node is closed" {
		t.Errorf("got %v", err)
	}
}
