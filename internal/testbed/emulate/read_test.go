package emulate

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/latency"
)

// sites has east and west 80 ms apart, and an island that reaches neither.
func sites(string) (*latency.Matrix, error) {
	return latency.New([]string{"east", "west", "island"}, func(_, j int) float64 {
		if j == 2 {
			return math.Inf(1)
		}
		return 80
	}), nil
}

func TestLinksOverrideTheMatrixAndTheMatrixTheDefaults(t *testing.T) {
	o := must(ParseOverlay("o.yaml", []byte(`
latency: rtt.csv
defaults: {rtt: 50ms}
nodes:
  - &pop {name: a, site: east, labels: {role: pop, rack: 07}, uplink: 2Mbit, cpu: 0.25}
  - {<<: *pop, name: b}
  - {name: west}
  - {name: island}
  - {name: elsewhere}
links:
  - {between: [b, island], rtt: 220ms}
`), sites))
	if b := o.Nodes[1]; b.Name != "b" || b.Uplink != 250_000 || b.CPU != 0.25 || b.Labels["rack"] != "07" {
		t.Errorf("node b is %+v", b)
	}
	n := New(o, 1)
	for pair, want := range map[[2]string]time.Duration{
		{"a", "west"}: 80, {"a", "b"}: 0, {"a", "elsewhere"}: 50, {"island", "b"}: 220, {"a", "island"}: -1,
	} {
		r := n.route(n.host(pair[0]), n.host(pair[1]))
		if r.open() != (want >= 0) || r.open() && r.RTT != want*time.Millisecond {
			t.Errorf("%v: open %v, round trip %v; want %d ms", pair, r.open(), r.RTT, want)
		}
	}
}

func TestErrorsGiveThePlaceAndAFix(t *testing.T) {
	const two = "nodes: [{name: hq}, {name: tokyo}]\n"
	for text, want := range map[string]string{
		"":                                               "o.yaml:1:1: the overlay has no nodes",
		"nodes: [{name: a, uplnk: 1Mbit}]":               `o.yaml:1:19: unknown key "uplnk"; did you mean uplink?`,
		"nodes: [{name: a, uplink: 5}]":                  "o.yaml:1:27: '5' is not a rate: write it like 64kbit",
		"nodes: [{name: a, cpu: 0}]":                     "o.yaml:1:24: '0' is not a number of cores",
		"nodes: [{name: a}, {name: a}]":                  "o.yaml:1:27: two nodes are named a",
		"nodes: [{name: ../a}]":                          `o.yaml:1:16: "../a" cannot name a node`,
		"nodes: [{name: a, name: b}]":                    "o.yaml:1:19: name is given twice",
		"nodes: [a]":                                     "o.yaml:1:9: expected keys and values, like {name:",
		"nodes:\n\t- name: a":                            "o.yaml:2:1: not valid YAML",
		"latency: m\nnodes: [{name: a, site: est}]":      `o.yaml:2:25: the latency matrix has no site "est"; did you mean east?`,
		two + "---\n" + two:                              "o.yaml:3:1: a second YAML document",
		two + "links: [{between: [hq, tokio]}]":          `o.yaml:2:24: unknown node "tokio"; did you mean tokyo?`,
		two + "defaults: {rtt: 50}":                      "o.yaml:2:17: '50' is not a duration",
		two + "events: [{node: hq, state: down}]":        "o.yaml:2:10: this event has no time",
		two + "events: [{at: 1s, node: hq}]":             "o.yaml:2:10: this event changes nothing",
		two + "events: [{at: 1s, node: hq, rtt: 1s}]":    "o.yaml:2:10: rtt, jitter, loss, bandwidth and one_way belong to a link",
		two + "events: [{at: 1s, node: hq, state: dwn}]": `o.yaml:2:36: unknown state "dwn"; did you mean down?`,
	} {
		if _, err := ParseOverlay("o.yaml", []byte(text), sites); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", text, err, want)
		}
	}
}

func FuzzParseOverlay(f *testing.F) {
	f.Add(`{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"between": ["a", "b"], "state": "down"}]}`)
	f.Add("nodes: [&a {name: a, <<: *a}]\nevents: [{at: 1s, node: a, cpu: 1}]")
	f.Fuzz(func(_ *testing.T, text string) {
		if o, err := ParseOverlay("o.yaml", []byte(text), sites); err == nil {
			n := New(o, 1)
			for _, e := range o.Events {
				n.Apply(e)
			}
		}
	})
}
