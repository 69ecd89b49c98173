package network

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/optimise/flow"
)

// Parse reads and checks a network in JSON. Errors begin with name, line and column.
func Parse(name string, data []byte) (*Network, error) {
	file, err := jsonfile.New(name, data)
	if err != nil {
		return nil, err
	}
	n := new(Network)
	if err = json.Unmarshal(file.Text, n, json.RejectUnknownMembers(true), json.WithUnmarshalers(strictNumbers())); err == nil {
		if n.Streams == nil {
			err = pointer("").errorf(`"streams" is missing; %s`, shape)
		} else if _, err = Compile(n); err == nil {
			return n, nil
		}
	}
	return nil, file.ErrorAt(explain(file, err))
}

const shape = `a network is one JSON object with "nodes", "links" and "streams"`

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
		return pointer(at).errorf("%s is %.40s; it must be a finite number, such as 1500 or 0.25", at.LastToken(), string(value))
	}
	return nil
}

// explain finds where in a file an error is, and words it for the file's author.
func explain(file jsonfile.File, err error) (offset int64, message string) {
	var placed *placedError
	var syntax *jsontext.SyntacticError
	var meaning *json.SemanticError
	errors.As(err, &meaning)
	switch {
	case errors.As(err, &placed) && meaning != nil:
		return file.Locate(string(placed.at)), placed.message
	case placed != nil:
		return file.Locate(string(placed.at)), err.Error()
	case errors.As(err, &syntax):
		rest := bytes.TrimLeft(file.Text[min(syntax.ByteOffset, int64(len(file.Text))):], "+-")
		if bytes.HasPrefix(rest, []byte("NaN")) || bytes.HasPrefix(rest, []byte("Inf")) {
			return syntax.ByteOffset, syntax.JSONPointer.LastToken() + " must be a finite number"
		}
		return syntax.ByteOffset, fmt.Sprintf("not valid JSON: %v; %s", syntax.Err, shape)
	case meaning != nil && errors.Is(err, json.ErrUnknownName):
		return meaning.ByteOffset, fmt.Sprintf("unknown field %q; the fields here are %s", meaning.JSONPointer.LastToken(), fieldNames(meaning.GoType))
	case meaning != nil && meaning.JSONPointer != "":
		kinds := map[reflect.Kind]string{reflect.String: "text in quotes", reflect.Slice: "a list", reflect.Struct: "an object"}
		return meaning.ByteOffset, fmt.Sprintf("%s must be %s", meaning.JSONPointer, kinds[meaning.GoType.Kind()])
	case meaning != nil || errors.Is(err, io.ErrUnexpectedEOF):
		return 0, shape
	}
	return 0, err.Error()
}

func fieldNames(t reflect.Type) string {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
