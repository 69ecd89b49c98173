package web_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	token  = "the token/+%"
	markup = `<img src=x onerror=alert(1)>`
	script = `
CREATE SOURCE orders (id BIGINT, note TEXT, extra JSON) WITH (path = '{node}.jsonl', format = 'json', nodes = 'role=shop');
CREATE QUERY everything AS SELECT id, note AS "<b>", extra FROM orders;`
	orders = `{"id": 9223372036854775807, "note": "` + markup + `\u202e\"},{", "extra": {"n": [18446744073709551615, {}]}}
{"id": "` + markup + `"}
{"id": -9007199254740993}
`
)

// serveOverlay starts three real nodes with one query, and serves the first.
func serveOverlay(t *testing.T) (*cluster.Cluster, *httptest.Server) {
	dir := t.TempDir()
	var many []byte
	for n := range 1000 {
		many = fmt.Appendf(many, "{\"n\": %d}\n", n)
	}
	for name, text := range map[string]string{"north": orders, "south": "", "many": string(many)} {
		if err := os.WriteFile(filepath.Join(dir, name+".jsonl"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	shop := map[string]string{"role": "shop", "motto": "<script>"}
	nodes, err := cluster.Start(cluster.Config{BaseDir: dir, Overlay: &emulate.Overlay{
		Nodes:    []emulate.Node{{Name: "hq"}, {Name: "north", Labels: shop}, {Name: "south", Labels: shop}},
		Defaults: emulate.Shape{RTT: 20 * time.Millisecond},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nodes.Close)
	if _, err := nodes.Apply(t.Context(), apply.Script{Text: script}, apply.Options{}); err != nil {
		t.Fatal(err)
	}
	// Under a prefix, as behind a proxy.
	server := httptest.NewServer(http.StripPrefix("/weir", (&api.Server{Node: nodes.First, Token: token}).Handler()))
	t.Cleanup(server.Close)
	return nodes, server
}

func TestOnlyThePageNeedsNoToken(t *testing.T) {
	_, server := serveOverlay(t)
	for path, want := range map[string]int{
		"/": 200, "/static/main.js": 200, "/static/absent.js": 404, "/static/..%2fweb.go": 404, "/other": 404, "/metrics": 401, "/api/v1/status": 401,
	} {
		response, err := http.Get(server.URL + "/weir" + path)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != want || strings.Contains(string(body), token) || strings.Contains(string(body), "north") {
			t.Errorf("%s: status %d, want %d and no data:\n%s", path, response.StatusCode, want, body)
		}
		if policy := response.Header.Get("Content-Security-Policy"); want == 200 && !strings.HasPrefix(policy, "default-src 'none'") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
}

// TestOnRealNodes goes through the dashboard as an operator would, with the keyboard alone.
func TestOnRealNodes(t *testing.T) {
	findBrowser(t)
	t.Parallel()
	nodes, server := serveOverlay(t)
	b := openBrowser(t)
	for _, step := range []func(browser){
		func(b browser) { signIn(b, server.URL+"/weir") }, readQuery, readNodes, useConsole,
	} {
		step(b)
	}

	b.visit("#/")
	if err := nodes.Event(emulate.Event{Node: "south", State: emulate.Down}); err != nil {
		t.Fatal(err)
	}
	b.see("h1", "everything is not hearing from south")
	b.shoot("three-nodes-one-down")
	b.visit("#/sql")
	b.call("#run", "click")
	// The query may give up on it before it counts as unreachable.
	b.await("/south (is unreachable|has not answered), so its rows are missing/.test($('.notes').textContent)", "true")
	if err := nodes.Event(emulate.Event{Node: "hq", State: emulate.Down}); err != nil {
		t.Fatal(err)
	}
	b.see(".banner", "Not live: the node is down")
	if err := nodes.Event(emulate.Event{Node: "hq", State: emulate.Up}); err != nil {
		t.Fatal(err)
	}
	b.await("$('.banner')", "null")
}

func TestABadRowIsOneClickFromTheOverview(t *testing.T) {
	findBrowser(t)
	t.Parallel()
	_, server := serveOverlay(t)
	b := openBrowser(t)
	b.do(chromedp.Navigate(api.Access{URL: server.URL + "/weir", Token: token}.Dashboard()))
	b.see(".verdict.warn a", "north: of 3 rows in the last 5 minutes, 1 rejected")
	b.call(".verdict a", "click")
	b.await("$$('.by-node').map((row) => [...row.children].slice(0, 3).map((e) => e.textContent).join(' '))", "north 3 1,south 0 0")
	b.see(".by-node .notes", "north.jsonl:2: rejected")
	b.see(".by-node .notes", markup)
	b.await("$$('main img').length", "0")
	b.shoot("bad-row")
}

func signIn(b browser, url string) {
	b.do(chromedp.Navigate(url + "/"))
	b.tabTo("#token")
	b.press("wrong" + kb.Enter)
	b.see(".failure", "did not accept")
	b.shoot("sign-in")
	b.run(fmt.Sprintf("location.href = %q", api.Access{URL: url, Token: token}.Dashboard()))
	b.see("h1", "everything is in need of a look")
	b.await("location.hash", "#/")
	b.do(chromedp.Reload())
	b.await("$$('#map .node text').map((e) => e.textContent)", "hq,north,south")
	b.shoot("three-nodes")
}

func readQuery(b browser) {
	b.tabTo(".queries a")
	b.press(kb.Enter)
	b.await("$$('.results td').map((e) => e.textContent).join('|')",
		`-9007199254740993|NULL|NULL|9223372036854775807|`+markup+`\u202e"},{|{"n":[18446744073709551615,{}]}`)
	b.see(".results th", "<b>")
	b.see(".notes", "north.jsonl:2")
	b.see(".tile", "Rejected1of 3 rows read")
	b.see("td", "the results are wanted here")
	b.see("pre", "FROM orders")
	b.await("$$('main img, main script, .results b').length", "0")
	b.shoot("query")
}

func readNodes(b browser) {
	b.tabTo("nav a[href='#/nodes']")
	b.press(kb.Enter)
	b.see(".tag", "motto=<script>")
	b.tabTo("#filter")
	b.press("shop")
	b.await("$$('tbody b').map((e) => e.textContent)", "north,south")
	b.tabTo("thead button")
	b.press(kb.Enter + kb.Enter)
	b.await("$$('tbody b').map((e) => e.textContent)", "south,north")
}

func useConsole(b browser) {
	run := func(sql string, modifiers ...chromedp.Modifier) {
		b.t.Helper()
		b.tabTo("#sql")
		b.call("#sql", "select")
		if _, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: sql}); err != nil {
			b.t.Fatal(err)
		}
		b.press(kb.Enter, append(modifiers, chromedp.ModifierCtrl)...)
	}
	b.visit("#/sql")
	run("SELECT id,\n  '😀😀' AS a, noet\nFROM orders")
	b.await("$('.editor mark')?.textContent", "noet")
	b.see("#fault", "Line 2, column 14")
	b.shoot("console")

	run("CREATE SOURCE once (id BIGINT) WITH (path = 'north.jsonl', follow = false, nodes = 'name=north');\nSELECT sum(id) + 1 AS total FROM once")
	b.await("$$('.results td').map((e) => e.textContent)", "9214364837600034815")
	b.see("#progress", "done, 1 row")
	b.see(".notes", "rejected: 1 of 3 rows read")
	b.await("$('.editor mark')", "null")

	run("CREATE SOURCE many WITH (path = 'many.jsonl', follow = false, nodes = 'name=north');\nSELECT n FROM many ORDER BY n DESC")
	b.see("#progress", "done, 1,000 rows")
	b.await("[0, 199, 200, 399].map((i) => $$('.results td')[i].textContent)", "999,800,199,0")

	b.run("$('#since').value = '2h', $('#since').dispatchEvent(new Event('input'))")
	run("SELECT id FROM orders")
	b.see("#fault", "orders cannot be read by time")
	b.run("$('#since').value = '', $('#since').dispatchEvent(new Event('input'))")

	run("SELECT id FROM orders")
	b.see("#progress", "running")
	b.press(kb.Escape)
	b.see("#progress", "stopped")

	run("SELECT id FROM orders", chromedp.ModifierShift)
	b.see(".graph", "north")
	b.shoot("explain")
}
