package plan

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// contractVersion numbers the form of a Contract, and the way in which its terms are worked out.
const contractVersion = 1

// Contract is what the nodes that run a query must agree on. Each plans the stored SQL for itself, and runs the query only
// if it comes to the same terms as the node that applied it. Options that can be tuned are no part of it.
type Contract struct {
	Version int `json:"version"`
	// Encodings has the versions of all that is sent or stored in columns.
	Encodings []string `json:"encodings"`
	// Sources has the inputs, in the order by which they are numbered.
	Sources []string `json:"sources"`
	// Operators has the ids of the stateful operators, each of which also stands for the steps before it.
	Operators []string `json:"operators,omitempty"`
	// Ports has the columns of what sources send.
	Ports []string `json:"ports"`
	// Results has an id for the steps that follow the last operator, the limit, and whether each node makes its own.
	Results string   `json:"results"`
	Columns []string `json:"columns"`
}

func (q *Query) contract(output batch.Schema) *Contract {
	return &Contract{
		Version: contractVersion, Operators: q.IDs(), Ports: q.Ports(),
		Encodings: []string{
			fmt.Sprint("batch ", batch.EncodingVersion), fmt.Sprint("aggregates ", aggregate.EncodingVersion), fmt.Sprint("hash ", keys.HashVersion),
		},
		Results: fmt.Sprintf("%s, limit %d, per node %t", q.ResultsID(), q.Limit, q.PerNode),
		Sources: xslices.Map(q.Inputs, func(input Input) string { return input.Source.Name }),
		Columns: xslices.Map(output, func(field batch.Field) string { return field.Name + " " + field.Type.String() }),
	}
}

// ContractError means that this release plans a stored query otherwise than the release that applied it.
type ContractError struct {
	Query, Term     string
	Stored, Planned []string
}

// Error says what differs, and what can be done.
func (e *ContractError) Error() string {
	return fmt.Sprintf("query %s was planned by another release, and this one disagrees about its %s (stored %q, here %q); "+
		"run the release that applied it on this node, or apply it again with --replace", e.Query, e.Term, e.Stored, e.Planned)
}

// check compares a query's own terms with the stored ones, which the first release did not write.
func (q *Query) check(stored *Contract) error {
	if stored == nil {
		return nil
	}
	own := q.definition.Contract
	for _, term := range []ContractError{
		{q.Name, "encodings", stored.Encodings, own.Encodings},
		{q.Name, "sources", stored.Sources, own.Sources},
		{q.Name, "columns", stored.Columns, own.Columns},
		{q.Name, "operators", stored.Operators, own.Operators},
		{q.Name, "ports", stored.Ports, own.Ports},
		{q.Name, "results", []string{stored.Results}, []string{own.Results}},
	} {
		if !slices.Equal(term.Stored, term.Planned) {
			return &term
		}
	}
	return nil
}
