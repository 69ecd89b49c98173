package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
)

const killedScript = `
CREATE SOURCE t (id BIGINT, ts TIMESTAMP, pad TEXT, WATERMARK FOR ts AS ts)
  WITH (connector = 'file', path = 'in.jsonl', format = 'json', nodes = 'name=site', idle_timeout = '1h');
CREATE SINK rows_out WITH (connector = 'file', path = 'rows.out', format = 'json', node = 'hq');
CREATE SINK sums_out WITH (connector = 'file', path = 'sums.out', format = 'json', node = 'hq');
CREATE QUERY copied INTO rows_out AS SELECT id, pad FROM t WHERE id >= 0;
CREATE QUERY summed INTO sums_out AS SELECT count(*) AS n, sum(id) AS total FROM TUMBLE(t, ts, INTERVAL '1 second') GROUP BY window_start;`

// process is a node that can be killed and started again.
type process struct {
	*terminal
	name, flags string
	cmd         *exec.Cmd
}

func (p *process) start(more string) {
	p.cmd = p.command(fmt.Sprintf("exec weir node --data %s %s %s 2>>%[1]s.log", p.name, p.flags, more))
	if err := p.cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	if _ = p.cmd.Wait(); p.cmd.ProcessState.Exited() {
		log, _ := os.ReadFile(filepath.Join(p.dir, p.name+".log"))
		p.t.Errorf("%s had stopped by itself:\n%s", p.name, log)
	}
}

func TestRowsAreExactThoughNodesAreKilledUnderLoad(t *testing.T) {
	t.Parallel()
	const rounds, burstsPerRound, burst = 6, 20, 300
	r, random := newTerminal(t, t.TempDir()), rand.New(rand.NewPCG(1, 2))
	r.mustRun("mkdir files && touch files/in.jsonl && cat > script.sql <<'EOF'" + killedScript + "\nEOF")
	start := func(name, more string) *process {
		p := &process{terminal: r, name: name}
		p.flags = fmt.Sprintf("--name %s --allow-path files --listen %s --http %s", name, connectortest.FreeAddress(t), connectortest.FreeAddress(t))
		p.start(more)
		t.Cleanup(p.kill)
		r.until(func() error { _, err := r.run("weir status --data " + name); return err })
		return p
	}
	hq := start("hq", "")
	nodes := []*process{hq, start("site", "--join "+strings.TrimSpace(r.mustRun("weir token --data hq")))}
	r.mustRun("weir apply --data hq script.sql")

	input, err := os.OpenFile(filepath.Join(r.dir, "files/in.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	lines := func(name string) []string {
		data, _ := os.ReadFile(filepath.Join(r.dir, "files", name))
		return slices.Sorted(slices.Values(strings.Fields(string(data))))
	}
	// Each burst of rows is one window.
	var rows, sums []string
	write := func() {
		var text []byte
		first, at := len(rows), time.Unix(1767225600+int64(len(sums)), 0).UTC().Format(time.RFC3339)
		for id := first; id < first+burst; id++ {
			pad := fmt.Sprintf("%x%x%x%x", random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())
			text = fmt.Appendf(text, `{"id":%d,"ts":%q,"pad":%q}`+"\n", id, at, pad)
			rows = append(rows, fmt.Sprintf(`{"id":%d,"pad":%q}`, id, pad))
		}
		sums = append(sums, fmt.Sprintf(`{"n":%d,"total":%d}`, burst, burst*first+burst*(burst-1)/2))
		if _, err := input.Write(text); err != nil {
			t.Fatal(err)
		}
	}
	for round := range rounds {
		// Rows are flowing again before each kill, which comes in the midst of more.
		write()
		r.until(func() error {
			if got := len(lines("rows.out")); got < len(rows) {
				return fmt.Errorf("%d of %d rows in round %d", got, len(rows), round)
			}
			return nil
		})
		killAt := 5 + random.IntN(burstsPerRound-5)
		for i := range burstsPerRound {
			write()
			time.Sleep(20 * time.Millisecond)
			if i == killAt {
				nodes[round%2].kill()
				nodes[round%2].start("")
			}
		}
	}
	r.mustRun(`echo '{"id":-1,"ts":"2026-01-02T00:00:00Z"}' >> files/in.jsonl`)
	for name, want := range map[string][]string{"rows.out": rows, "sums.out": sums} {
		slices.Sort(want)
		r.until(func() error {
			if got := lines(name); !slices.Equal(got, want) {
				return fmt.Errorf("%s has %d rows, which are not the %d that it must have", name, len(got), len(want))
			}
			return nil
		})
	}
}
