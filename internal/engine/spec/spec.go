// Package spec holds what a user declares about sources and sinks, and reads the values that users type: options,
// label selectors, durations, rates and sizes.
package spec

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// EachNode stands for a node's own name in a path, and as a sink's node.
const EachNode = "{node}"

// Source is a CREATE SOURCE statement, or a file named in FROM.
type Source struct {
	Name    string       `json:"name"`
	Columns batch.Schema `json:"columns"`
	// Derived has the columns that are not decoded from the input, as Columns are.
	Derived []Derived `json:"derived,omitempty"`
	// Watermark is nil when the source has no WATERMARK clause.
	Watermark *Watermark `json:"watermark,omitempty"`
	// Nodes selects where it is read. It is empty when the script does not say.
	Nodes Selector `json:"nodes,omitempty"`
	// Options has all options but nodes.
	Options Options `json:"options"`
	// Endless is set once the connector has described the source.
	Endless bool `json:"endless"`
	// Since and Until, unless zero, are the range of the watermark's column that one query reads. Until is not in it.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Detected says that the columns were not declared, but found in the input. Keys then gives the column of each key
	// that could not name its own.
	Detected bool              `json:"detected,omitempty"`
	Keys     map[string]string `json:"keys,omitempty"`
	// Dates names the TIMESTAMP columns that are declared as DATE, or in which only dates were found.
	Dates []string `json:"dates,omitempty"`
	// Outlines has the keys that were found in each JSON column's objects, in order, as in {"b":{},"a":{"x":{}}}.
	Outlines map[string]string `json:"outlines,omitempty"`
}

// Nanos returns an end of a source's range as an event time, or open if it has none.
func Nanos(end time.Time, open int64) int64 {
	if end.IsZero() {
		return open
	}
	return end.UnixNano()
}

// Watermark is a WATERMARK clause.
type Watermark struct {
	Column    string        `json:"column"`
	Allowance time.Duration `json:"allowance_ns"`
}

// Sink is a CREATE SINK statement.
type Sink struct {
	Name string `json:"name"`
	// Node is a node's name, EachNode, or empty when the script does not say.
	Node string `json:"node,omitempty"`
	// Nodes, in place of Node, lets it run on any one of several.
	Nodes Selector `json:"nodes,omitempty"`
	// Options has all options but those two.
	Options Options `json:"options"`
	// Series is filled in for the sink of a planned query.
	Series Series `json:"-"`
}

// View is a CREATE VIEW statement.
type View struct {
	Name string `json:"name"`
	// Columns has new names for its first columns.
	Columns []string `json:"columns,omitempty"`
	Select  string   `json:"select"`
}

// String returns the statement, without CREATE.
func (v View) String() string {
	if len(v.Columns) == 0 {
		return "VIEW " + v.Name + " AS " + v.Select
	}
	return "VIEW " + v.Name + " (" + strings.Join(v.Columns, ", ") + ") AS " + v.Select
}

// Series says, by the names of columns, how a query's rows make up time series.
type Series struct {
	// Keys are those that the query groups or partitions by, other than the time.
	Keys []string
	// Time is the event time or a bound of the window, or empty if the rows have neither.
	Time string
	// Windowed is set if all rows with one Time come together, as the result of a window.
	Windowed bool
	// Node, if not empty, is the name of the node, each of which closes its own windows.
	Node string
}

// Same reports whether two declarations, either of which may be nil, are stored alike.
func Same[T Source | Sink | View](a, b *T) bool {
	left, _ := json.Marshal(a)
	right, _ := json.Marshal(b)
	return bytes.Equal(left, right)
}
