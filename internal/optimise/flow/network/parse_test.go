package network

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const diamond = `{"nodes": [{"name": "a", "cpu": 9}, {"name": "b", "cpu": 8}, {"name": "c", "cpu": 7}],
"links": [{"from": "a", "to": "b", "bandwidth": 6}, {"from": "b", "to": "c", "bandwidth": 5},
  {"from": "a", "to": "c", "bandwidth": 4}, {"from": "b", "to": "a", "bandwidth": 3}],
"streams": [{"name": "s", "source": "a", "sink": "c", "rate": 10, "utility": {"kind": "linear"}, "edges": [
  {"from": "a", "to": "b", "cost": 1, "gain": 0.5},
  {"from": "b", "to": "c", "cost": 2, "gain": 0.5},
  {"from": "a", "to": "c", "cost": 3, "gain": 0.25}]}]}`

func TestErrorsNameThePlaceAndCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"to": "c", "cost": 2`, `"to": "a", "cost": 2`, `f:6:3: stream "s": its edges form a cycle: "a" → "b" → "a"`},
		{`0.25`, `0.3`, `f:6:39: stream "s": gains differ by path: they multiply to 0.3 along "a" → "c", but to 0.25 along "a" → "b" → "c"`},
		{`"source": "a", "sink": "c"`, `"source": "c", "sink": "a"`, `f:4:42: stream "s": unreachable sink`},
		{`"to": "c", "bandwidth": 5`, `"to": "b", "bandwidth": 5`, `f:6:3: stream "s": edge from "b" to "c": missing link`},
		{`"cpu": 8`, `"cpu": -8`, `f:1:51: node "b": cpu is -8; it must not be negative`},
		{`"cpu": 8`, `"cpu": 1e999`, `f:1:51: cpu is 1e999; it must be a finite number`},
		{`"cpu": 8`, `"cpu": NaN`, `f:1:58: cpu must be a finite number`},
		{`"cpu": 8`, `"cpu": -Infinity`, `cpu must be a finite number`},
		{`"cpu": 8`, `"cpu": "Inf"`, `it must be a finite number`},
		{`"cpu": 8`, `"cpu": null`, `cpu is null`},
		{`"cpu": 8`, `"cpu": 1e200`, `change the units`},
		{`, "cpu": 8`, ``, `f:1:37: node "b": "cpu" is missing`},
		{`"rate": 10, `, ``, `"rate" is missing`},
		{`"cost": 3, `, ``, `"cost" is missing`},
		{`"cpu": 8`, `"cpus": 8`, `f:1:51: unknown key "cpus"; the keys here are name, cpu, uplink`},
		{`"cpu": 8`, `"cpu": 8, "cpu": 9`, `duplicate`},
		{`"name": "b"`, `"name": "a"`, `a name of its own`},
		{`"name": "b"`, `"name": 7`, `/nodes/1/name must be text in quotes`},
		{`"sink": "c"`, `"sink": "z"`, `unknown node "z"`},
		{`"from": "b", "to": "a"`, `"from": "b", "to": "c"`, `listed twice`},
		{`"to": "c", "cost": 3`, `"to": "b", "cost": 3`, `listed twice`},
		{`"linear"`, `"cubic"`, `f:4:67: stream "s": unknown utility kind "cubic"`},
		{`"linear"`, `"linear", "weight": -1`, `weight is -1`},
		{`"linear"`, `"alpha-fair"`, `alpha is 0`},
		{`"linear"`, `"piecewise", "points": [{"rate": 1, "value": 1}, {"rate": 2, "value": 5}]`, `must be concave`},
		{`0.25`, `0.25, "keyed": {"cost": 1, "gain": 1, "shares": [{"node": "b", "share": 0.5}]}`, `shares sum to 0.5`},
		{`]}]}`, `]}`, `not valid JSON`},
		{diamond, ``, `f:1:1: not valid JSON`},
		{diamond, `[]`, `one JSON object`},
		{diamond, `{}`, `"streams" is missing`},
	} {
		if _, err := Parse("f", []byte(strings.Replace(diamond, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s\n got %v\nwant %s", c.new, err, c.want)
		}
	}
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	want, err := Parse("f", []byte(diamond))
	if err != nil || want.Network.Streams[0].Utility.Weight != 1 {
		t.Fatalf("got %+v, %v", want, err)
	}
	for name, text := range map[string]string{
		"byte order mark": "\ufeff" + diamond,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(diamond, ""), "\x00") + "\x00",
		"quoted number":   strings.Replace(diamond, "10", `"1e1"`, 1),
	} {
		if got, err := Parse("f", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestEdgesOffThePathsAreDropped(t *testing.T) {
	g, err := Parse("f", []byte(strings.Replace(diamond, `"sink": "c"`, `"sink": "b"`, 1)))
	if err != nil || len(g.Streams[0].Arcs) != 1 {
		t.Errorf("got %+v, %v", g, err)
	}
}

func TestGeneratedNetworksAreValidFiles(t *testing.T) {
	for _, family := range Families() {
		want := family.Generate(7)
		text, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(family.Name, text); err != nil || !reflect.DeepEqual(got.Network, want) {
			t.Errorf("%s does not read back: %v", family.Name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(diamond))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse("f", data); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error has no place: %v", err)
		}
	})
}
