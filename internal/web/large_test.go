package web_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/web"
)

// largeStatus describes 100 nodes in five regions, each region with a merge. Real ones would be too heavy for a test.
func largeStatus(age time.Duration, moved bool) status.Document {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	regions := []struct {
		name string
		x, y float64
	}{{"eu", 0, 0}, {"us", -90, 20}, {"asia", 150, 10}, {"latam", -110, -80}, {"africa", 40, -75}}
	document := status.Document{SeenFrom: "eu-0", AsOf: now}
	q := status.Query{Name: "errors", State: status.Waiting, WaitingFor: []string{"us-7"}, Home: "eu-0", Weight: 1, Admitted: 1, Coverage: 0.99, Moves: []status.Move{}}
	q.Health, q.Reasons = status.Failing, []string{"us-7 has been unreachable for 1h0m0s"}
	q.Rows.Read, q.Rows.Lost = int64(5000*age.Seconds()), new(int64(0))
	send := func(t status.Task, to string) {
		q.Tasks = append(q.Tasks, t)
		if bytes := int64(t.BytesPerSecond * age.Seconds()); t.Node != to {
			document.Links = append(document.Links, status.Link{From: t.Node, To: to, Bytes: bytes, RTTMS: 30, Queries: map[string]int64{q.Name: bytes}})
			q.NetworkBytes, q.ShippedBytes = q.NetworkBytes+bytes, q.ShippedBytes+20*bytes
		}
	}
	sink := status.Task{ID: "sink", Kind: "sink", Node: "eu-0"}
	for r, region := range regions {
		merge := status.Task{ID: fmt.Sprint("merge-", r+1), Kind: "merge", Node: region.name + "-1", Free: true, BytesPerSecond: 40_000, Reason: "it is cheapest"}
		if moved && region.name == "asia" {
			merge.Node = "eu-5"
			q.Moves = append(q.Moves, status.Move{Task: merge.ID, From: "asia-1", To: merge.Node, Reason: "usage down 41%", At: now})
		}
		for i := range 20 {
			n := status.Node{Name: fmt.Sprint(region.name, "-", i), State: "alive", Labels: map[string]string{"region": region.name}, LastContact: now}
			n.Coordinate.Point = costspace.Point{region.x + 12*random.NormFloat64(), region.y + 12*random.NormFloat64(), 4 * random.NormFloat64()}
			source := status.Task{ID: "source-" + n.Name, Kind: "source", Node: n.Name, BytesPerSecond: 5000 * random.Float64()}
			if n.Name == "us-7" {
				n.State, n.LastContact, source.Condition, source.BytesPerSecond = "unreachable", now.Add(-time.Hour), "unreachable", 0
			}
			document.Nodes, merge.Inputs = append(document.Nodes, n), append(merge.Inputs, source.ID)
			send(source, merge.Node)
		}
		send(merge, sink.Node)
		sink.Inputs = append(sink.Inputs, merge.ID)
	}
	q.Tasks = append(q.Tasks, sink)
	document.Queries = []status.Query{q}
	return document
}

// clashes counts the pairs of elements that overlap, and the elements that leave the map.
const clashes = `((boxes, frame) =>
	boxes.flatMap((a, i) => boxes.slice(0, i).filter((b) =>
		a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2)).length +
	boxes.filter((a) => a.left < frame.left || a.right > frame.right || a.top < frame.top || a.bottom > frame.bottom).length
)($$('#map .dot, #map .node text, #map .task rect').map((e) => e.getBoundingClientRect()), $('#map svg').getBoundingClientRect())`

// faint lists the colours of text whose contrast with a card or the page is under the 4.5 that WCAG asks for.
const faint = `((light) => [...new Set($$('h1, h2, a, .muted, .badge, .value, #map .node text').map((e) => getComputedStyle(e)[e.closest('svg') ? 'fill' : 'color']))]
	.filter((colour) => colour !== 'rgb(0, 0, 0)' && [document.body, $('.card')].map((e) => (light(colour) + 0.05) / (light(getComputedStyle(e).backgroundColor) + 0.05))
		.some((ratio) => Math.max(ratio, 1 / ratio) < 4.5))
)((colour) => colour.match(/\d+/g).slice(0, 3).reduce((sum, c, i) => sum + [0.2126, 0.7152, 0.0722][i] * ((c / 255 + 0.055) / 1.055) ** 2.4, 0))`

func TestWithAHundredNodes(t *testing.T) {
	findBrowser(t)
	t.Parallel()
	var moved atomic.Bool
	mux, began := http.NewServeMux(), time.Now().Add(-time.Hour)
	web.Mount(mux)
	mux.HandleFunc("GET /api/v1/status", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(largeStatus(time.Since(began), moved.Load()))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	b := openBrowser(t)
	b.do(chromedp.Navigate(server.URL + "/#token=any"))

	b.see("h1", "errors is waiting for us-7")
	b.await("[$$('#map .node').length, $$('#map .task').length, $$('#map .node text').length >= 40]", "100,5,true")
	b.see("#map .unreachable text", "us-7")
	b.await(clashes, "0")
	// Distance on the map follows distance in the cost space.
	b.await(`((x) => Math.abs(x('us-3') - x('asia-3')) > 2 * Math.abs(x('us-3') - x('latam-3')))((name) => $('#dot-' + name).getBoundingClientRect().x)`, "true")

	for _, theme := range [][2]string{{"light", "rgb(244, 246, 249)"}, {"dark", "rgb(12, 16, 23)"}} {
		b.tabTo("#theme")
		b.press(kb.Enter)
		b.await("getComputedStyle(document.body).backgroundColor", theme[1])
		b.await(faint, "")
		b.shoot("hundred-nodes-" + theme[0])
	}

	// The test turns the page's clock, so that it sees a move's middle however few frames a busy machine draws.
	const way = `((x) => Math.round(2 * (x('[data-key$=merge-3]') - x('#dot-asia-1 .dot')) / (x('#dot-eu-5 .dot') - x('#dot-asia-1 .dot'))) / 2 + 0)
		((selector) => ((box) => box.x + box.width / 2)($(selector).getBoundingClientRect()))`
	b.run("window.clock = performance.now() + 10_000, performance.now = () => clock")
	moved.Store(true)
	b.see(".events", "merge-3 moved from asia-1 to eu-5, usage down 41%")
	for _, fraction := range []string{"0", "0.5", "1"} {
		b.await(way, fraction)
		b.run("clock += 1000")
	}
	b.await("$$('.trail').length", "1")
	b.shoot("hundred-nodes-moved")

	b.tabTo("#map .node")
	b.see(".caption", "eu-0 is alive")
	b.press(kb.ArrowLeft)
	b.await("document.activeElement.matches('.node.active:not(#dot-eu-0)')", "true")
	b.press(kb.Enter)
	b.see("h1", "Nodes")
	b.visit("#/nodes")
	b.await("[$$('tbody tr').length, $('tbody b')?.textContent]", "100,us-7")

	b.visit("#/queries/errors")
	b.see(".graph .troubled", "us-7")
	b.see(".graph .folded", "19 nodes")
	b.await(clashes, "0")
	b.shoot("hundred-nodes-query")

	b.do(chromedp.EmulateViewport(400, 800))
	for _, hash := range []string{"#/queries/errors", "#/"} {
		b.visit(hash)
		b.await("[$(`[data-key='${location.hash}'] #map svg`)?.clientWidth < 400, document.documentElement.scrollWidth <= 400]", "true,true")
	}
	b.shoot("hundred-nodes-phone")
}
