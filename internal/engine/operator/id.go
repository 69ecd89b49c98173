package operator

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// A stage's id is a hash of what its state means: the operator, the columns that it stores, and the sources and steps that
// its rows come from. Columns go by what they hold, and never by their place or alias. So an id does not change with
// anything after the stage or beside it, with a source's options or unread columns, or with the rows of a lookup table.
//
// Snapshots and stored plans hold ids. What a define method writes for a query that can be stored today must stay the same.

// meaning says what some rows are. Its strings are only ever compared and hashed.
type meaning struct {
	// rows says which rows there are, and columns what each column holds.
	rows    string
	columns []string
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// after returns the meaning of the rows after a step that drops, repeats or changes some.
func (m meaning) after(format string, args ...any) meaning {
	return meaning{digest(m.rows + "\n" + fmt.Sprintf(format, args...)), slices.Clone(m.columns)}
}

// adding appends columns that the last step made.
func (m meaning) adding(names ...string) meaning {
	m.columns = slices.Clip(m.columns)
	for _, name := range names {
		m.columns = append(m.columns, m.rows+"."+name)
	}
	return m
}

// of says what some of the columns hold. It passes over -1.
func (m meaning) of(columns ...int) []string {
	var names []string
	for _, column := range columns {
		if column >= 0 {
			names = append(names, m.columns[column])
		}
	}
	return names
}

// value says what an expression, which may be nil, computes.
func (m meaning) value(e *expr.Expr) string {
	if e == nil {
		return ""
	}
	if column, bare := e.Column(); bare {
		return m.columns[column]
	}
	return digest(string(e.AppendDefinition(nil, m.columns)))
}

func fieldNames(schema batch.Schema) []string {
	return xslices.Map(schema, func(field batch.Field) string { return fmt.Sprintf("%q %s", field.Name, field.Type) })
}

func (m meaning) through(steps []Step) meaning {
	for _, step := range steps {
		m = step.define(m)
	}
	return m
}

// identify gives each stage its id, and the graph the id of its results.
func (g *Graph) identify() {
	arrivals := map[*inlet][]string{}
	arrive := func(from meaning, out outlet) {
		m := from.through(out.steps)
		arrivals[out.to] = append(arrivals[out.to], fmt.Sprintf("%s %q", m.rows, m.of(out.to.stored()...)))
	}
	union := func(in *inlet) string { return strings.Join(slices.Sorted(slices.Values(arrivals[in])), ", ") }
	for _, f := range g.feeds {
		arrive(f.scan.define(), f.outlet)
	}
	taken := map[string]bool{}
	for _, s := range g.stages {
		// An operator sees its inputs side by side, and knows a column by its place among those that are stored.
		inputs := meaning{rows: fmt.Sprint("shows ", s.visible)}
		for _, in := range s.inlets {
			own := meaning{columns: make([]string, len(in.types))}
			for place, column := range in.stored() {
				own.columns[column] = fmt.Sprintf("%d.%d", in.side, place)
			}
			inputs = inputs.after("input %s, clock %q lag %d", union(in), own.of(in.clock.Column), in.clock.Lag)
			inputs.columns = append(inputs.columns, own.columns...)
		}
		output := s.define(inputs)
		for taken[output.rows] { // two stages can mean the same and yet lay out their rows differently
			output = output.after("again")
		}
		s.id, taken[output.rows] = output.rows, true
		for _, out := range s.outlets {
			arrive(output, out)
		}
	}
	g.resultsID = digest(union(g.output))
}

// IDs returns the id of each stage, after those that feed it. Stages with one id have the same state, in any query.
func (g *Graph) IDs() []string {
	return xslices.Map(g.stages, func(s *stage) string { return s.id })
}

// ResultsID is to the graph's results what an id is to a stage's state.
func (g *Graph) ResultsID() string { return g.resultsID }

// Ports says of each port which stage's input it is, what columns its parts have, and which of them are split by.
func (g *Graph) Ports() []string {
	var ports []string
	for _, in := range g.ports {
		to := "results"
		if in.stage != nil {
			to = fmt.Sprintf("%s/%d", in.stage.id, in.side)
		}
		var types []string
		for _, column := range in.parts.stored() {
			if slices.Contains(in.keys, column) {
				types = append(types, "key "+in.parts.types[column].String())
			} else {
				types = append(types, in.parts.types[column].String())
			}
		}
		ports = append(ports, to+": "+strings.Join(types, ", "))
	}
	return ports
}
