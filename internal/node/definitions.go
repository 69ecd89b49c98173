package node

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// The kinds of record that nodes keep in the catalog.
const (
	definitionKind = "definition"
	drainKind      = "drain"
	// countsKind is named by a revoked node's identity, and has what it had counted, by query id.
	countsKind = "counts"
)

const definitionVersion = 1

// definition is a source, a sink or a query as applied. They share one namespace, which ignores letter case.
type definition struct {
	Version int          `json:"version"`
	Name    string       `json:"name"`
	Source  *spec.Source `json:"source,omitempty"`
	// Declared is the source as written, before anything was detected.
	Declared *spec.Source `json:"declared,omitempty"`
	Sink     *spec.Sink   `json:"sink,omitempty"`
	Query    *queryRecord `json:"query,omitempty"`
	// unreadable is set, with only the name, on one that this release cannot decode.
	unreadable bool
}

// queryRecord is all that a node needs to run its part of a query.
type queryRecord struct {
	// ID changes when the query is replaced, or removed and applied again.
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Definition plan.Definition `json:"definition"`
	// Home is a node's name, or spec.EachNode.
	Home string `json:"home"`
	// HomeID is that node's identity. A new node of the same name has none of its ledger, and must not go on as if it had.
	HomeID string `json:"home_id,omitempty"`
	// Founders start reading at once. A node that comes later waits to be told the query's watermark.
	Founders []home.SourceNode `json:"founders"`
	// Uses names its sources and its sink.
	Uses []string `json:"uses"`
	// Key is equal for queries that could share a trunk. If Trunk is set, this query only taps that one's results.
	Key   string       `json:"key,omitempty"`
	Trunk *queryRecord `json:"trunk,omitempty"`
	// Late is set if the trunk was running already, so that its earlier results are not this query's.
	Late bool `json:"late,omitempty"`
	// TapID names its place in the trunk's results, and the private copy of the trunk that it gets if it lags. A
	// successor on the same trunk keeps it.
	TapID string `json:"tap_id,omitempty"`
	// Formerly names the query that a trunk began as, under the same id. Promoted is set on the tap that this query became.
	Formerly string `json:"formerly,omitempty"`
	Promoted bool   `json:"promoted,omitempty"`
	// Lost is set on a trunk whose home was revoked.
	Lost   bool      `json:"lost,omitempty"`
	LostAt time.Time `json:"lost_at,omitzero"`
	// Closed keeps other nodes from joining the founders.
	Closed bool `json:"closed,omitempty"`
	// Discard drops its results, for a trial.
	Discard bool `json:"discard,omitempty"`
	// Previous is the query that this one replaced. It stops reading, and delivers what it had read.
	Previous *queryRecord `json:"previous,omitempty"`
}

// privateTrunk describes the copy of its trunk that a tap gets if it lags. Until then, nothing of it runs.
func (r *queryRecord) privateTrunk() *queryRecord {
	t := r.Trunk
	return &queryRecord{ID: r.TapID, Name: "private-" + r.TapID[:min(8, len(r.TapID))], Definition: t.Definition, Home: t.Home, HomeID: t.HomeID, Closed: t.Closed}
}

func newQueryID() string { return strings.ToLower(rand.Text()[:16]) }

func (d *definition) kind() string {
	switch {
	case d.unreadable:
		return "definition of a newer release"
	case d.Source != nil:
		return "source"
	case d.Sink != nil:
		return "sink"
	default:
		return "query"
	}
}

func (d *definition) change() (catalog.Change, error) {
	d.Version = definitionVersion
	value, err := json.Marshal(d)
	return catalog.Change{Kind: definitionKind, Name: key(d.Name), Value: value}, err
}

func key(name string) string { return strings.ToLower(name) }

// definitions is the catalog's definitions by key.
type definitions map[string]*definition

func (n *Node) definitions() definitions {
	all := definitions{}
	for _, record := range n.catalog.List(definitionKind) {
		d := new(definition)
		if err := json.Unmarshal(record.Value, d); err != nil || d.Version > definitionVersion {
			d = &definition{Name: record.Name, unreadable: true}
		}
		all[record.Name] = d
	}
	return all
}

func (all definitions) names(kind string) []string {
	var names []string
	for _, d := range all {
		if kind == "" || d.kind() == kind {
			names = append(names, d.Name)
		}
	}
	slices.Sort(names)
	return names
}

// queries returns the applied queries, by name.
func (all definitions) queries() (records []*queryRecord) {
	for _, name := range all.names("query") {
		records = append(records, all[key(name)].Query)
	}
	return records
}

// users returns the queries that read a source or write to a sink.
func (all definitions) users(name string) []string {
	return slices.DeleteFunc(all.names("query"), func(query string) bool {
		return !slices.Contains(all[key(query)].Query.Uses, key(name))
	})
}

func (all definitions) query(name string) (*queryRecord, error) {
	if d := all[key(name)]; d != nil && d.Query != nil {
		return d.Query, nil
	}
	return nil, &InputError{fmt.Errorf("there is no query %s%s", name, spec.Hint(name, all.names("query")))}
}

func sameJSON[T spec.Source | spec.Sink](a, b *T) bool {
	left, _ := json.Marshal(a)
	right, _ := json.Marshal(b)
	return bytes.Equal(left, right)
}

func (n *Node) drained(name string) bool {
	_, found := n.catalog.Get(drainKind, name)
	return found
}

// orphaned reports whether a query's home has been revoked.
func (n *Node) orphaned(r *queryRecord) bool { return r.orphanedBy(n.members.Member(r.Home)) }

func (r *queryRecord) orphanedBy(m membership.Member, known bool) bool {
	return known && r.HomeID != "" && (m.State == membership.Left || m.ID != r.HomeID)
}

// homes returns the query's home, or those of its founders if it runs on each node.
func (r *queryRecord) homes() []string {
	if r.Home != spec.EachNode {
		return []string{r.Home}
	}
	var homes []string
	for _, founder := range r.Founders {
		homes = append(homes, founder.Node)
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}
