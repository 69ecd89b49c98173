package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

const definitionVersion = 1

// dialect numbers the rules by which a SELECT is planned. A stored query keeps its own, and with them its plan and state.
const dialect = 1

func (d Definition) legacy() bool { return d.Dialect == 0 }

// Definition is all that a node needs to run a query, but for the rows of its lookup tables. It is stored and sent as JSON.
type Definition struct {
	Version int        `json:"version"`
	Name    string     `json:"name"`
	Bare    bool       `json:"bare,omitempty"`
	Select  string     `json:"select"`
	Options Options    `json:"options"`
	Sink    *spec.Sink `json:"sink,omitempty"`
	// Sources are those that the query streams by name, and Files those that it streams by path.
	Sources []spec.Source `json:"sources,omitempty"`
	Files   []spec.Source `json:"files,omitempty"`
	Tables  []Table       `json:"tables,omitempty"`
	// Views has those that it reads, directly or not.
	Views []spec.View `json:"views,omitempty"`
	// Hidden names the hidden columns that it adds to each source and file.
	Hidden []string `json:"hidden,omitempty"`
	// Aggregates has the type of each registered aggregate that the query calls.
	Aggregates map[string]batch.Type `json:"aggregates,omitempty"`
	// Dialect is 0 in a definition that the first release stored, and otherwise the current one.
	Dialect int `json:"dialect,omitempty"`
	// Producer is set if the query stops after the last stateful operator of its SELECT.
	Producer bool `json:"trunk,omitempty"`
	// FormerKey is set if its state began under a definition of the first release, and is that one's graph key.
	FormerKey string `json:"former_key,omitempty"`
	// Contract is nil in a definition that the first release stored.
	Contract *Contract `json:"plan,omitempty"`
}

// Table is a lookup table, as it was when the query was compiled.
type Table struct {
	Source spec.Source `json:"source"`
	// File is set if the query names it by path.
	File bool `json:"file,omitempty"`
	// Hash names its rows, which are an encoded batch of Size bytes, and travel apart from the definition.
	Hash string `json:"hash,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Digests has that of each view that the query takes of it, so that a node can plan the query without the rows.
	Digests map[string]string `json:"digests,omitempty"`
	// Rows is set instead in a definition that the first release stored.
	Rows []byte `json:"rows,omitempty"`
}

// Definition returns what Load needs to make the same query.
func (q *Query) Definition() Definition { return q.definition }

// Load makes a query from its definition. It gives a [ContractError] if this release plans it in another way.
func Load(d Definition) (*Query, error) {
	if d.Version != definitionVersion {
		return nil, fmt.Errorf("query %s is defined in version %d, which this release does not know; upgrade this node", d.Name, d.Version)
	}
	if d.Contract != nil && d.Contract.Version != contractVersion {
		return nil, fmt.Errorf("query %s has a plan of version %d, which this release does not know; upgrade this node", d.Name, d.Contract.Version)
	}
	q, err := replan(d)
	if err != nil {
		return nil, err
	}
	if err := q.check(d.Contract); err != nil {
		return nil, err
	}
	return q, nil
}

func parseSelect(name, text string) (*sql.Script, *sql.Query, error) {
	syntax, err := sql.Parse(name, text)
	if err != nil {
		return nil, nil, err
	}
	if len(syntax.Statements) == 1 {
		if query, ok := syntax.Statements[0].(*sql.Query); ok {
			return syntax, query, nil
		}
	}
	return nil, nil, fmt.Errorf("the definition of %s is not one SELECT", name)
}

func replan(d Definition) (*Query, error) {
	syntax, statement, err := parseSelect(d.Name, d.Select)
	if err != nil {
		return nil, err
	}
	script := &Script{syntax: syntax, env: recorded{d}, tables: map[[2]string]*tableRows{}}
	var q *Query
	err = sql.Catch(func() {
		q = script.compile(Definition{Name: d.Name, Bare: d.Bare, Options: d.Options, Sink: d.Sink, Hidden: d.Hidden, Dialect: d.Dialect, FormerKey: d.FormerKey}, statement)
	})
	if err != nil || !d.Producer {
		return q, err
	}
	producer, _ := q.Producer()
	if producer == nil {
		return nil, fmt.Errorf("query %s has nothing to share", d.Name)
	}
	producer.Name, producer.definition.Name = d.Name, d.Name
	return producer, nil
}

// Fingerprint is the same for two queries if one can go on with the other's state and sink. So it takes no notice of
// layout, of the query's name, or of weight, utility and max_wait.
func (q *Query) Fingerprint() string {
	return q.digest(identity{Options: q.Options.fixed(), Sink: q.Sink, Columns: q.ownColumns(), Limit: q.Limit})
}

// ownColumns is the output without _coverage.
func (q *Query) ownColumns() batch.Schema {
	if q.Coverage {
		return q.Output[:len(q.Output)-1]
	}
	return q.Output
}

// identity is hashed as JSON, and catalogs hold the hashes. A field that is added, here or below, must be left out when
// it is zero.
type identity struct {
	Graph   []byte        `json:"Graph"`
	Sources []spec.Source `json:"Sources"`
	Options Options       `json:"Options"`
	Sink    *spec.Sink    `json:"Sink"`
	Columns batch.Schema  `json:"Columns"`
	Limit   int64         `json:"Limit"`
}

func (q *Query) digest(id identity) string {
	id.Graph = []byte(q.Key())
	for _, input := range q.Inputs {
		// The columns count, and not how they were found. What dates and outlines change is in the graph.
		input.Source.Detected, input.Source.Dates, input.Source.Outlines = false, nil, nil
		id.Sources = append(id.Sources, input.Source)
	}
	text, _ := json.Marshal(id) // it holds nothing that JSON cannot
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// recorded is an Environment that repeats what another said when the query was compiled.
type recorded struct{ Definition }

var errNotRecorded = errors.New("the query's definition does not describe it")

func (recorded) Sink(string) (spec.Sink, bool) { return spec.Sink{}, false }
func (recorded) Names() []string               { return nil }
func (recorded) CheckSink(spec.Sink) error     { return nil }

func (d recorded) Source(name string) (spec.Source, bool) {
	return xslices.Find(slices.Concat(d.Sources, d.tableSources(false)), func(s spec.Source) bool { return strings.EqualFold(s.Name, name) })
}

func (d recorded) Describe(file spec.Source) (spec.Source, error) {
	files := d.Files
	if file.Options["follow"] == "false" {
		files = d.tableSources(true)
	}
	if source, ok := xslices.Find(files, func(s spec.Source) bool { return s.Name == file.Name }); ok {
		return source, nil
	}
	return file, errNotRecorded
}

func (d recorded) ReadTable(source spec.Source) (*batch.Batch, error) {
	for _, table := range d.Tables {
		if table.Source.Name == source.Name && table.Source.Options["path"] == source.Options["path"] {
			return batch.Decode(&wire.Reader{Data: table.Rows})
		}
	}
	return nil, errNotRecorded
}

func (d recorded) tableSources(files bool) []spec.Source {
	var sources []spec.Source
	for _, table := range d.Tables {
		if table.File == files {
			sources = append(sources, table.Source)
		}
	}
	return sources
}
