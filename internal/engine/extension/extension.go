// Package extension describes the code that a node has beyond Weir's own: outside programs, and the sources, sinks,
// aggregates and operators that a Go program registers. All of it takes and gives rows as JSON. Nodes tell each other
// only the names, so a query can be planned on a node that could not run it.
package extension

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

// Kind is a sort of extension. The words are stored in the catalog.
type Kind string

// The kinds.
const (
	ProgramKind   Kind = "program"
	SourceKind    Kind = "source"
	SinkKind      Kind = "sink"
	AggregateKind Kind = "aggregate"
	OperatorKind  Kind = "operator"
)

// Need is an extension that a task cannot run without.
type Need struct {
	Kind Kind
	Name string
}

func (n Need) String() string { return string(n.Kind) + " " + n.Name }

// Fix says how a node comes by it.
func (n Need) Fix() string {
	if n.Kind == ProgramKind {
		return fmt.Sprintf("declare it with --program %s=COMMAND", n.Name)
	}
	return "register it in the Go program that embeds the node"
}

// Offers is what a node has, keyed by [Need.String]. An aggregate's value is the type of its result.
type Offers map[string]string

// Lacks returns the first of the needs that is not offered, if any.
func (o Offers) Lacks(needs []Need) (Need, bool) {
	for _, need := range needs {
		if _, offered := o[need.String()]; !offered {
			return need, true
		}
	}
	return Need{}, false
}

// Names returns the names that are offered of one kind.
func (o Offers) Names(kind Kind) []string {
	var names []string
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if name, ok := strings.CutPrefix(key, string(kind)+" "); ok {
			names = append(names, name)
		}
	}
	return names
}

// Set is one node's extensions, by name. It is read-only once the node has started.
type Set struct {
	// Programs has each one's executable and arguments.
	Programs   map[string][]string
	Sources    map[string]Source
	Sinks      map[string]Sink
	Aggregates map[string]Aggregate
	Operators  map[string]Operator
}

// Offers returns what to tell other nodes.
func (s Set) Offers() Offers {
	offers := Offers{}
	add := func(kind Kind, names ...string) {
		for _, name := range names {
			offers[Need{kind, name}.String()] = ""
		}
	}
	add(ProgramKind, slices.Collect(maps.Keys(s.Programs))...)
	add(SourceKind, slices.Collect(maps.Keys(s.Sources))...)
	add(SinkKind, slices.Collect(maps.Keys(s.Sinks))...)
	add(OperatorKind, slices.Collect(maps.Keys(s.Operators))...)
	for name, aggregate := range s.Aggregates {
		offers[Need{AggregateKind, name}.String()] = aggregate.Returns.String()
	}
	return offers
}

// CheckName reports a name that SQL could not call an extension by.
func CheckName(name string) error {
	if !regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`).MatchString(name) {
		return fmt.Errorf("%q is not a name: use up to 63 lower-case letters, digits, _ and -, starting with a letter", name)
	}
	return nil
}

// ResultType returns the type that an aggregate may have under this name.
func ResultType(name string) (batch.Type, bool) {
	for t := batch.Boolean; t <= batch.JSON; t++ {
		if strings.EqualFold(t.String(), name) {
			return t, true
		}
	}
	return 0, false
}

// Source emits messages until it has no more for now.
type Source func(ctx context.Context, in Input) error

// Input says where a [Source] starts, and takes its messages.
type Input struct {
	Node, Argument string
	// Position is the last one emitted that is not to be read again, or nil.
	Position []byte
	// Latest asks a source with no position to skip what it already has.
	Latest bool
	Emit   func(message json.RawMessage, position []byte) error
}

// Sink stores rows. The same id always comes with the same rows.
type Sink func(ctx context.Context, d Delivery) error

// Delivery is some rows for a [Sink].
type Delivery struct {
	ID             string
	Node, Argument string
	Rows           []json.RawMessage
}

// Aggregate is an aggregate function whose state is bytes. An empty state is that of no rows.
type Aggregate struct {
	Returns batch.Type
	Add     func(state []byte, args []json.RawMessage) ([]byte, error)
	Merge   func(state, other []byte) ([]byte, error)
	Final   func(state []byte) (json.RawMessage, error)
}

// Operator takes one key's rows in order of time, and returns that key's next state.
type Operator func(state []byte, row json.RawMessage, emit func(json.RawMessage)) ([]byte, error)

// Piped is what a program made of some lines.
type Piped struct {
	Output []byte
	// Refused has the lines on which it fails.
	Refused []Refusal
	// Complaint is the start of what it wrote to standard error, though it succeeded.
	Complaint string
}

// Refusal is a line, counted from 0, on which a program fails.
type Refusal struct {
	Line   int
	Reason string
}

// Guard turns a panic in registered code into an error, so that one query's fault does not stop the node.
func Guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return call()
}

// GoConnector is the connector option of a registered source or sink.
const GoConnector = "go"

// Connector returns the name of the registered source or sink that options ask for, if they ask for one.
func Connector(options map[string]string) (name string, ok bool) {
	return options["name"], strings.EqualFold(options["connector"], GoConnector)
}
