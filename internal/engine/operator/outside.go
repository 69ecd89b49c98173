package operator

import (
	"bytes"
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Outside is the code that a node lends to a graph. A graph can be built without it, and a task that needs a part of it
// must not be run where that is missing.
type Outside struct {
	// Pipe runs a program over JSON lines. Its error fails the query.
	Pipe       func(program string, lines []byte) (extension.Piped, error)
	Aggregates map[string]extension.Aggregate
	Operators  map[string]extension.Operator
}

var errMissing = errors.New("this node does not have it")

// EdgeNeeds returns the extensions that an input's edge calls.
func (g *Graph) EdgeNeeds(input int) []extension.Need {
	var needs []extension.Need
	for _, f := range g.feedsOf(input) {
		needs = slices.Concat(needs, stepNeeds(f.steps), f.to.edgeNeeds)
	}
	return needs
}

// RootNeeds returns the extensions that the root calls, which include those of a combiner.
func (g *Graph) RootNeeds() []extension.Need {
	var needs []extension.Need
	for _, s := range g.stages {
		needs = append(needs, s.traits.needs...)
		for _, out := range s.outlets {
			needs = append(needs, stepNeeds(out.steps)...)
		}
	}
	return needs
}

func stepNeeds(steps []Step) (needs []extension.Need) {
	for _, step := range steps {
		if program, ok := step.(Program); ok {
			needs = append(needs, extension.Need{Kind: extension.ProgramKind, Name: program.Name})
		}
	}
	return needs
}

// Exchange says how rows cross to outside code and back, as JSON objects.
type Exchange struct {
	// Sent is the columns that it is given, under the names in Takes.
	Sent         []int
	Takes, Gives batch.Schema
}

// define appends the columns that come back.
func (e Exchange) define(in meaning) meaning {
	gives := fieldNames(e.Gives)
	return in.after("sends %q as %q for %q", in.of(e.Sent...), fieldNames(e.Takes), gives).adding(gives...)
}

func (e Exchange) encode(rows *batch.Batch) []byte {
	return encodeJSON(e.Takes, &batch.Batch{Len: rows.Len, Columns: pick(rows, e.Sent)})
}

func encodeJSON(schema batch.Schema, rows *batch.Batch) []byte {
	encoder := format.NewEncoder("json", schema)
	return encoder.Append(nil, rows)
}

// splitLines returns lines without their ends, in slices that can be appended to safely.
func splitLines(text []byte) [][]byte {
	var lines [][]byte
	for line := range bytes.Lines(text) {
		lines = append(lines, slices.Clip(line[:len(line)-1]))
	}
	return lines
}

func newJSONDecoder(schema batch.Schema) *format.Decoder {
	return format.Read(spec.Options{"format": "json"}.Reader()).NewDecoder(schema, nil)
}
