package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/status"
)

func TestExitCodesAndMessages(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	r.mustRun(`printf 'status\n200\nx\n' > t.csv; printf 'SELECT\n  staus FROM \047t.csv\047' > typo.sql
		printf 'nodes: [{name: a, uplnk: 1Mbit}]' > typo.yaml; printf 'lisen: ":1"' > node.yaml; : > empty.sql`)
	const numbers = `CREATE SOURCE t (status BIGINT) WITH (connector = 'file', path = 't.csv'`
	for _, c := range []struct {
		command string
		exit    int
		stdout  string
		stderr  string
	}{
		{`weir run "` + numbers + `); SELECT * FROM t"`, 0, `{"status":200}` + "\n", "t.csv:3: rejected"},
		{`weir run -o csv "SELECT status FROM 't.csv' WHERE false"`, 0, "status\n", ""},
		{`weir run -o csv "SELECT status FROM 't.csv' LIMIT 1"`, 0, "status\n200\n", ""},
		{`echo '{"v":4}' | weir run "CREATE SOURCE t WITH (connector = 'stdin'); SELECT v + 1 AS v FROM t"`, 0, `{"v":5}` + "\n", ""},
		{`weir run "` + numbers + `, format = 'json'); SELECT count(*) FROM t"`, 1, "", "all rows of t were rejected"},
		{`printf 'v\n1\n' > a.csv; printf 'v\nx\n' > b.csv; printf 'nodes: [{name: a}, {name: b}]' > two.yaml
			weir run --overlay two.yaml "CREATE SOURCE t (v BIGINT) WITH (connector = 'file', path = '{node}.csv'); SELECT sum(v) AS v FROM t"`,
			0, `{"v":1}` + "\n", "b: b.csv:2: rejected"},
		{`printf '{"v":9}\n{"v":10}\n' > a.json; : > b.json; echo '{"v":"-"}' > c.json; echo '{"v' > d.json
			printf 'nodes: [{name: b}, {name: a}, {name: c}, {name: d}]' > four.yaml
			weir run --overlay four.yaml "SELECT max(v) AS v FROM '{node}.json'"`, 0, `{"v":10}` + "\n", "d: d.json:1: rejected"},
		{`weir run "SELECT * FROM 'b.json'"`, 2, "", "b.json: the input is empty"},
		{`weir run -o csv "` + numbers + `, format = 'json'); SELECT count(*) AS n FROM REJECTED(t)"`, 0, "n\n3\n", "t.csv:1: rejected"},
		{`weir run "CREATE SOURCE t (a TEXT) WITH (path = 't.csv'); SELECT * FROM t"`, 2, "", "names none of the columns"},
		{`weir run -o table "SELECT status AS a FROM 't.csv' LIMIT 1; SELECT status AS b FROM 't.csv' LIMIT 1" | tr -d ' \n─' | grep -Eo 'main(_2)?:[ab]200' | LC_ALL=C sort`,
			0, "main:a200\nmain_2:b200\n", ""},
		{`weir run typo.sql`, 2, "", "typo.sql:2:3"},
		{`weir run absent.sql`, 2, "", "there is no script absent.sql"},
		{`weir run empty.sql`, 2, "", "the script has no query"},
		{`weir run "SELECT * FROM 'absent.csv'"`, 2, "", "absent.csv"},
		{`weir run "` + numbers + `, nodes = 'role=none'); SELECT * FROM t"`, 2, "", "no node matches"},
		{`weir run --overlay typo.yaml typo.sql`, 2, "", "did you mean uplink?"},
		{`weir run --report no/such/r.json typo.sql`, 2, "", "--report"},
		{`weir run --placement best typo.sql`, 2, "", "--placement"},
		{`weir node --config node.yaml`, 2, "", "node.yaml:1:1: unknown setting lisen; did you mean listen?"},
		{`WEIR_SPOOL=lots weir node`, 2, "", "--spool"},
		{`weir status --data nowhere`, 2, "", "no node has run in nowhere"},
	} {
		var stdout, stderr strings.Builder
		cmd := r.command(c.command)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
			t.Fatal(err)
		}
		if exit := cmd.ProcessState.ExitCode(); exit != c.exit || stdout.String() != c.stdout || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("%s\nexit %d, printed %q and %q\nwant %d, %q and %q", c.command, exit, &stdout, &stderr, c.exit, c.stdout, c.stderr)
		}
	}
}

func TestAnInterruptFlushesOpenWindowsAndWritesTheReport(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	r.mustRun(`printf 'ts\n2026-01-01 00:00:01\n2026-01-01 00:01:01\n2026-01-01 00:01:02\n' > t.csv`)
	cmd := r.command(`exec weir run --report report.json "
		CREATE SOURCE t (ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'file', path = 't.csv', follow = true, idle_timeout = '1h');
		SELECT count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1 minute') GROUP BY window_start"`)
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(pipe)
	first, _ := lines.ReadString('\n')
	_ = cmd.Process.Signal(os.Interrupt)
	rest, _ := io.ReadAll(lines)
	if err := cmd.Wait(); err != nil || first+string(rest) != "{\"n\":1}\n{\"n\":2}\n" {
		t.Fatalf("printed %q then %q; %v", first, rest, err)
	}
	var report status.Document
	data, _ := os.ReadFile(filepath.Join(r.dir, "report.json"))
	if err := json.Unmarshal(data, &report); err != nil || report.Queries[0].State != status.Finished || report.Queries[0].Rows.Read != 3 {
		t.Errorf("the report is %s; %v", data, err)
	}
}

func TestAFlagWinsOverTheEnvironmentAndThatOverTheConfigFile(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	r.mustRun(`printf 'data: d\nname: from-file\nlabels: {role: pop, zone: eu}\nspool: lots\nlisten: nonsense\n' > node.yaml`)
	r.startNode("env WEIR_NAME=from-env WEIR_SPOOL=1MB WEIR_LISTEN=nonsense weir node --config node.yaml --listen 127.0.0.1:0 --http " + connectortest.FreeAddress(t))
	var document status.Document
	if err := json.Unmarshal([]byte(r.mustRun("weir status --data d --json")), &document); err != nil {
		t.Fatal(err)
	}
	if n := document.Nodes[0]; n.Name != "from-env" || n.Labels["role"] != "pop" || n.Labels["zone"] != "eu" {
		t.Errorf("the node is %+v", n)
	}
}
