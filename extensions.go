package weir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/weirstream/weir/internal/connector/program"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/plan"
)

// Extensions is the code that a node adds to Weir's own, by the names that scripts call it. A name has lower-case
// letters, digits and underscores, and must mean the same on every node that has it. A task runs only on nodes that have
// all that it calls.
//
// Each function may be called from several goroutines at once. A panic counts as an error. Unless stated otherwise, a
// function must not keep the slices that it is given, and Weir copies those that it is handed.
type Extensions struct {
	// Sources are read by CREATE SOURCE t (columns) WITH (connector = 'go', name = 'NAME').
	Sources map[string]Source
	// Sinks are written by CREATE SINK s WITH (connector = 'go', name = 'NAME').
	Sinks map[string]Sink
	// Aggregates are called as NAME(arguments), wherever sum(x) may be.
	Aggregates map[string]Aggregate
	// Operators are called as FROM OPERATOR(t, 'NAME', time, keys...) (columns).
	Operators map[string]Operator
	// Programs has the executable and arguments of each outside program, for FROM PROGRAM(t, 'NAME').
	Programs map[string][]string
}

// Source emits the rows that come after in.Position, and returns when it has no more for now or ctx ends. Each query
// that reads it makes calls of its own, on each node.
//
// With follow = true, the default on a [Node], it is called again a second after it returns, with or without an error.
// With follow = false, the default under [Run], its return ends the input, and an error fails the query.
type Source func(ctx context.Context, in Input) error

// Input tells a [Source] where to start, and takes its rows.
type Input struct {
	// Node is this node's name, and Argument the source's option of that name.
	Node, Argument string
	// Position is the one emitted with the last row that is not to be read again. It is nil at first.
	Position []byte
	// Latest asks that, if there is no Position, the rows which exist already be skipped.
	Latest bool
	// Emit hands over a row, and the position after it: up to 64 KiB, in any encoding. Weir commits rows and position
	// together, so a source that can resume is read exactly once. Either may be nil, to hand over only the other. Emit
	// blocks while the query is behind, and must not be called from two goroutines at once, or after the Source returns.
	Emit func(row json.RawMessage, position []byte) error
}

// Sink returns once a delivery's rows are safely stored. After an error it is called again, for as long as it takes.
type Sink func(ctx context.Context, d Delivery) error

// Delivery is the next rows of a query, at most 1,000.
type Delivery struct {
	// ID is unique to these rows. After an error or a crash, the latest deliveries may come again with the same IDs and
	// rows: a sink that stores the ID with them can write exactly once.
	ID string
	// Node is this node's name, and Argument the sink's option of that name.
	Node, Argument string
	// Rows may be kept.
	Rows []json.RawMessage
}

// Aggregate is an aggregate function in three steps. Add runs at the sources, Merge wherever partial states meet, and
// Final once for each result. The result must not depend on the order or grouping in which rows are added and merged.
//
// A state is bytes in any encoding, which Weir holds, sends and stores. It is empty for no rows. Add and Merge may change
// it in place. If a step fails, that group's result is dropped, reported, and counted in the query's errors.
type Aggregate struct {
	// Returns is the result's type in SQL, such as "DOUBLE".
	Returns string
	// Add takes one row's arguments, NULLs included, as JSON values.
	Add   func(state []byte, args []json.RawMessage) ([]byte, error)
	Merge func(state, other []byte) ([]byte, error)
	// Final returns a JSON value, or nil for NULL.
	Final func(state []byte) (json.RawMessage, error)
}

// Operator keeps a state for each key, for as long as its query runs.
type Operator struct {
	// Process takes a key's rows in order of time, and returns the key's next state: bytes in any encoding, empty at
	// first, and empty again to forget the key. Weir holds the states, and snapshots them. Each object that Process emits
	// makes a result, with the input row's columns and then its own.
	//
	// Process must depend on nothing but its arguments, and have no other effect, because rows are replayed after a
	// move or a crash. If it fails, the row is dropped, reported and counted, and the state stays as it was.
	Process func(state []byte, row json.RawMessage, emit func(json.RawMessage)) ([]byte, error)
}

// set checks the extensions, and copies them into the form that nodes use.
func (e Extensions) set() (extension.Set, error) {
	set := extension.Set{
		Sources: map[string]extension.Source{}, Sinks: map[string]extension.Sink{}, Programs: map[string][]string{},
		Aggregates: map[string]extension.Aggregate{}, Operators: map[string]extension.Operator{},
	}
	var faults []error
	check := func(kind extension.Kind, name string, complete bool, fault error) {
		if !complete {
			fault = errors.New("a function is nil")
		}
		if fault = errors.Join(fault, extension.CheckName(name)); fault != nil {
			faults = append(faults, fmt.Errorf("%s %s: %w", kind, name, fault))
		}
	}
	for name, source := range e.Sources {
		check(extension.SourceKind, name, source != nil, nil)
		set.Sources[name] = func(ctx context.Context, in extension.Input) error { return source(ctx, Input(in)) }
	}
	for name, sink := range e.Sinks {
		check(extension.SinkKind, name, sink != nil, nil)
		set.Sinks[name] = func(ctx context.Context, d extension.Delivery) error { return sink(ctx, Delivery(d)) }
	}
	for name, a := range e.Aggregates {
		var err error
		set.Aggregates[name], err = a.checked(name)
		check(extension.AggregateKind, name, a.Add != nil && a.Merge != nil && a.Final != nil, err)
	}
	for name, operator := range e.Operators {
		check(extension.OperatorKind, name, operator.Process != nil, nil)
		set.Operators[name] = operator.Process
	}
	for name, command := range e.Programs {
		var err error
		set.Programs[name], err = program.Resolve(command)
		check(extension.ProgramKind, name, true, err)
	}
	return set, errors.Join(faults...)
}

func (a Aggregate) checked(name string) (extension.Aggregate, error) {
	returns, known := extension.ResultType(a.Returns)
	checked := extension.Aggregate{Returns: returns, Add: a.Add, Merge: a.Merge, Final: a.Final}
	switch {
	case plan.IsFunction(name):
		return checked, errors.New("SQL has a function of that name")
	case strings.Contains(name, "-"):
		return checked, errors.New("SQL would read the - as a minus: use _")
	case !known:
		return checked, fmt.Errorf("it cannot return %q: set Returns to BOOLEAN, BIGINT, DOUBLE, TEXT, TIMESTAMP, INTERVAL or JSON", a.Returns)
	}
	return checked, nil
}
