package metrics_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/metrics"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestANodeDescribesOnlyItself(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "in.jsonl"), []byte("{\"n\": 1}\n{\"n\": 2}\nbroken\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	nodes, err := cluster.Start(cluster.Config{BaseDir: dir, Version: "v1.2.3", Overlay: &emulate.Overlay{Nodes: []emulate.Node{{Name: "hq"}, {Name: "shop"}}}})
	if err != nil {
		t.Fatal(err)
	}
	defer nodes.Close()
	_, err = nodes.Run(t.Context(), apply.Script{Text: `
		CREATE SOURCE s (n BIGINT) WITH (path = 'in.jsonl', format = 'json', nodes = 'name=shop');
		CREATE QUERY q AS SELECT n FROM s`}, cluster.RunOptions{})
	if err != nil {
		t.Fatal(err)
	}
	scrape := func(name string) string {
		request, answer := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer secret")
		server := api.Server{Node: func() *node.Node { return nodes.Node(name) }, Token: "secret"}
		server.Handler().ServeHTTP(answer, request)
		text, _ := io.ReadAll(answer.Body)
		return string(text)
	}
	hq, shop := scrape("hq"), scrape("shop")
	for line, on := range map[string][2]bool{
		`weir_build_info{node="hq",version="v1.2.3"} 1`:                           {true, false},
		`weir_query_health{health="warning",query="q"} 1`:                         {true, false},
		`weir_query_health{health="ok",query="q"} 0`:                              {true, false},
		`weir_nodes{state="left"} 0`:                                              {true, true},
		`weir_rows_emitted_total{query="q"} 2`:                                    {true, false},
		`weir_rows_read_total{query="q",task="source-shop"} 3`:                    {false, true},
		`weir_rows_rejected_total{query="q",task="source-shop"} 1`:                {false, true},
		`weir_source_condition{condition="ended",query="q",task="source-shop"} 1`: {false, true},
	} {
		if got := [2]bool{strings.Contains(hq, line+"\n"), strings.Contains(shop, line+"\n")}; got != on {
			t.Errorf("%s: on hq and shop %v, want %v\n%s\n%s", line, got, on, hq, shop)
		}
	}
	t.Run("promtool", func(t *testing.T) { checkWithPromtool(t, hq, shop) })
}

// everyMetric has a part of each kind, under a name that needs escaping.
func everyMetric() string {
	read := source.Report{Task: "source-a"}
	read.Counters.Read, read.Condition.State = 1<<40, "quiet"
	answer := httptest.NewRecorder()
	metrics.Handler(metrics.Node{Health: map[string]string{"a": "ok"}, Members: []membership.Member{{State: membership.Alive}}, Report: reporting.Report{
		Traffic: []link.Traffic{{Query: "a", To: "b", Bytes: 1}, {Query: "b", To: "b", Bytes: 2, Relayed: true}},
		RTTs:    map[string]time.Duration{"b": time.Second},
		Queries: []reporting.QueryReport{
			{Name: "a\"\\\n\xff", Sources: []source.Report{read}, Merges: []merge.Report{{Task: "merge-1"}, {Task: "moved", Stopped: true}}, Home: new(reporting.HomeReport)},
			{ID: "adhoc-1", Name: "adhoc-1", Home: new(reporting.HomeReport)},
		},
	}}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return answer.Body.String()
}

func TestText(t *testing.T) {
	text := everyMetric()
	for _, line := range []string{`weir_rows_read_total{query="a\"\\\n` + "\ufffd" + `",task="source-a"} 1.099511627776e+12`, `weir_link_sent_bytes_total{to="b"} 3`} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no %s in:\n%s", line, text)
		}
	}
	if strings.Contains(text, "adhoc") || strings.Contains(text, "moved") {
		t.Errorf("an ad-hoc query, or a task that has left, has series:\n%s", text)
	}
	t.Run("promtool", func(t *testing.T) { checkWithPromtool(t, text) })
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/dashboard.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(everyMetric(), -1) {
		if !strings.Contains(string(manual), "`"+match[1]+"`") {
			t.Errorf("%s is not in the manual", match[1])
		}
	}
}

func checkWithPromtool(t *testing.T, texts ...string) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	for _, text := range texts {
		check := exec.Command("promtool", "check", "metrics")
		check.Stdin = strings.NewReader(text)
		if out, err := check.CombinedOutput(); err != nil {
			t.Errorf("promtool: %v\n%s\n%s", err, out, text)
		}
	}
}
