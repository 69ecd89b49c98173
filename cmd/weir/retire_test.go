package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/connector/connectortest"
)

func TestARetiredNodeDeliversItsOpenWindowAndExitsWithZero(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	flags := func(name string) string {
		return fmt.Sprintf("--data %[1]s --name %[1]s --allow-path . --listen %s --http %s", name, connectortest.FreeAddress(t), connectortest.FreeAddress(t))
	}
	r.startNode("weir node " + flags("hq"))
	line := "exec weir node " + flags("shop") + " --join " + r.mustRun("weir token --data hq")
	shop := r.command(line)
	if err := shop.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = shop.Process.Kill() })
	r.until(func() error { _, err := r.run("weir status --data shop"); return err })
	r.mustRun(`echo '{"ts": "2026-01-01T10:00:00Z"}' > sales.jsonl
weir apply --data hq - <<'END'
CREATE SOURCE sales (ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '1 second')
  WITH (connector = 'file', path = 'sales.jsonl', format = 'json', nodes = 'name=shop', idle_timeout = '1h');
CREATE SINK totals WITH (connector = 'file', path = 'totals.jsonl', format = 'json', node = 'hq');
CREATE QUERY daily INTO totals AS SELECT count(*) AS n FROM TUMBLE(sales, ts, INTERVAL '1 day') GROUP BY window_start;
END`)
	if said := r.mustRun("weir retire shop --data hq 2>&1"); !strings.HasSuffix(said, "shop is retired\n") {
		t.Errorf("it said %q", said)
	}
	if err := shop.Wait(); err != nil {
		t.Errorf("the node ended with %v", err)
	}
	r.mustRun(line)
	r.mustRun("weir status --data hq | grep 'shop .*left .*retired'")
	r.until(func() error {
		if written, _ := os.ReadFile(filepath.Join(r.dir, "totals.jsonl")); string(written) != `{"n":1}`+"\n" {
			return fmt.Errorf("it wrote %q", written)
		}
		return nil
	})
}
