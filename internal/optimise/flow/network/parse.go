package network

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/optimise/flow"
)

// Parse reads and checks a network in JSON. Errors begin with name, line and column.
func Parse(name string, data []byte) (g *Graph, err error) {
	const shape = `a network is one JSON object with "nodes", "links" and "streams"`
	n := new(Network)
	err = jsonfile.Decode(name, data, shape, n, func() error {
		if n.Streams == nil {
			return jsonfile.Pointer("").Errorf(`"streams" is missing; %s`, shape)
		}
		g, err = Compile(n)
		return err
	}, json.WithUnmarshalers(strictNumbers()))
	return g, err
}

// strictNumbers keeps an absent or null number from passing as zero, which is a valid amount.
func strictNumbers() *json.Unmarshalers {
	absent := math.NaN()
	return json.JoinUnmarshalers(
		json.UnmarshalFromFunc(readNumber),
		startFrom(Node{CPU: absent}),
		startFrom(Link{Bandwidth: absent}),
		startFrom(Stream{Utility: flow.Utility{Weight: 1}, Segment: Segment{Rate: absent}}),
		startFrom(Segment{Rate: absent}),
		startFrom(Edge{Cost: absent, Gain: absent}),
		startFrom(Keyed{Cost: absent, Gain: absent}),
		startFrom(Share{Share: absent}),
		startFrom(flow.Point{Rate: absent, Value: absent}),
	)
}

// startFrom presets each T, then leaves it to the usual decoding.
func startFrom[T any](defaults T) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(_ *jsontext.Decoder, v *T) error {
		*v = defaults
		return errors.ErrUnsupported
	})
}

// readNumber also takes a number in quotes.
func readNumber(d *jsontext.Decoder, x *float64) error {
	value, err := d.ReadValue()
	if err != nil {
		return err
	}
	*x, err = strconv.ParseFloat(strings.Trim(string(value), `"`), 64)
	if err != nil || math.IsNaN(*x) || math.IsInf(*x, 0) {
		at := d.StackPointer()
		return jsonfile.Pointer(at).Errorf("%s is %.40s; it must be a finite number, such as 1500 or 0.25", at.LastToken(), string(value))
	}
	return nil
}
