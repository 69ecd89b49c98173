package deploy

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// Kind is that of a definition's record in the catalog.
const Kind = "definition"

const definitionVersion = 1

// Definition is a source, a sink, a view or a query as applied. They share one namespace, which ignores letter case.
type Definition struct {
	Version int          `json:"version"`
	Name    string       `json:"name"`
	Source  *spec.Source `json:"source,omitempty"`
	// Declared is the source as written, before anything was detected.
	Declared *spec.Source `json:"declared,omitempty"`
	Sink     *spec.Sink   `json:"sink,omitempty"`
	Query    *Query       `json:"query,omitempty"`
	View     *spec.View   `json:"view,omitempty"`
	// Uses names the sources and views that a view reads.
	Uses []string `json:"uses,omitempty"`
	// Unreadable is set, with only the name, on one that this release cannot decode.
	Unreadable bool `json:"-"`
}

// Query is all that a node needs to run its part of a query.
type Query struct {
	// ID names its logs. It changes when the query cannot go on from them, or is removed and applied again.
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Definition plan.Definition `json:"definition"`
	// Home is a node's name, or spec.EachNode.
	Home string `json:"home"`
	// HomeID is that node's identity. A new node of the same name has none of its sink log, and must begin a new term.
	HomeID string `json:"home_id,omitempty"`
	// Term counts the homes before this one, and Former names the last. Claimed is set if this one took over unasked.
	Term    int64  `json:"term,omitempty"`
	Former  string `json:"former_home,omitempty"`
	Claimed bool   `json:"claimed,omitempty"`
	// Vacant is set if the query fails over, and its home may no longer have it.
	Vacant bool `json:"-"`
	// Initial has the sources that start reading at once. A node that comes later waits to be told the query's watermark.
	Initial []home.SourceNode `json:"founders"`
	// Closed keeps other nodes from joining those.
	Closed bool `json:"closed,omitempty"`
	// Uses names its sources, its views and its sink.
	Uses []string `json:"uses"`
	// Discard drops its results, for a trial.
	Discard bool `json:"discard,omitempty"`

	// Version counts the changes under this id, and Earlier has the targets that it had before, if they were others.
	Version int      `json:"change,omitempty"`
	Earlier []Target `json:"earlier,omitempty"`
	// Previous is the query that this one replaced. If Overlaps is set, both read until a cut-over. Otherwise that one stops
	// reading and delivers what it had read, and Loss says why if that drops its state.
	Previous *Query `json:"previous,omitempty"`
	Overlaps bool   `json:"overlaps,omitempty"`
	Loss     string `json:"loss,omitempty"`
	// Relieves is set if that one has come to this one's home, as its own was lost.
	Relieves bool `json:"relieves,omitempty"`
	// Place is added to its name in its sources' inboxes, so that it has a place of its own while versions overlap.
	Place string `json:"place,omitempty"`

	// Key is equal for queries that could share a producer. If Producer is set, this query is a consumer of its result.
	Key      string `json:"key,omitempty"`
	Producer *Query `json:"trunk,omitempty"`
	// Late is set if the producer was running already, so that its earlier results are not this query's.
	Late bool `json:"late,omitempty"`
	// Cursor names its place in the result, and is the id of its private copy. A successor with the same producer keeps it.
	Cursor string `json:"tap_id,omitempty"`
	// Formerly names the query that a producer began as, under the same id. Promoted is set on the consumer that this query became.
	Formerly string `json:"formerly,omitempty"`
	Promoted bool   `json:"promoted,omitempty"`
	// Lost is set on a producer whose home was revoked. Its consumers' successors then have Inherits set, and go on alone
	// from copies of its logs.
	Inherits bool      `json:"inherits,omitempty"`
	Lost     bool      `json:"lost,omitempty"`
	LostAt   time.Time `json:"lost_at,omitzero"`
}

// Local reports whether the query runs separately on each node.
func (r *Query) Local() bool { return r.Home == spec.EachNode }

// AdHoc reports whether the query is not in the catalog, and lasts only as long as the command that asked it.
func (r *Query) AdHoc() bool { return strings.HasPrefix(r.ID, AdHocPrefix) }

// Produces reports whether the query writes a shared result.
func (r *Query) Produces() bool { return r.Definition.Producer }

// Stateful returns the query that holds this one's state: itself, or its producer.
func (r *Query) Stateful() *Query { return cmp.Or(r.Producer, r) }

// Versions returns the query and those that it follows, latest first.
func (r *Query) Versions() (versions []*Query) {
	for ; r != nil; r = r.Previous {
		versions = append(versions, r)
	}
	return versions
}

// Interrupted reports whether the query, or one that it follows, overlapped with a version that was then abandoned. So it
// may have the rows of results which that one has emitted.
func (r *Query) Interrupted() bool {
	return r.Loss != "" && r.Previous != nil && (r.Place == "@"+r.ID || r.Previous.Interrupted())
}

// HasMoved reports whether an earlier version had its state on another node.
func (r *Query) HasMoved() bool {
	return slices.ContainsFunc(r.Versions(), func(v *Query) bool { return v.Stateful().HomeID != r.HomeID })
}

// Abandoned returns a copy in which no version overlaps with an earlier one that is gone, and that says why.
func (r *Query) Abandoned(gone func(*Query) bool, why string) *Query {
	if r.Previous == nil {
		return r
	}
	next := *r
	next.Previous = r.Previous.Abandoned(gone, why)
	if r.Overlaps && gone(r.Previous) {
		next.Overlaps, next.Loss = false, why
	}
	return &next
}

// Diverted returns a copy in which all versions write to a sink, if they are on its node and it can take their rows.
func (r *Query) Diverted(home string, to *spec.Sink) *Query {
	if r == nil || to == nil {
		return r
	}
	next := *r
	if next.Previous = r.Previous.Diverted(home, to); r.Home != home {
		return &next
	}
	next.Earlier = slices.Clone(r.Earlier)
	for i := range next.Earlier {
		next.Earlier[i].Sink = to
	}
	d := r.Definition
	d.Sink = to
	if _, err := plan.Load(d); err == nil && !spec.Same(r.Definition.Sink, to) {
		next.Definition, next.Version = d, r.Version+1
	}
	return &next
}

// PrivateCopy describes the copy of its producer that a consumer gets if it lags. Until then, nothing of it runs.
func (r *Query) PrivateCopy() *Query {
	p := r.Producer
	return &Query{
		ID: r.Cursor, Name: "private-" + r.Cursor[:min(8, len(r.Cursor))], Definition: p.Definition, Version: p.Version,
		Home: p.Home, HomeID: p.HomeID, Closed: p.Closed,
	}
}

// Kind names what is defined.
func (d *Definition) Kind() string {
	switch {
	case d.Unreadable:
		return "definition of a newer release"
	case d.Source != nil:
		return "source"
	case d.Sink != nil:
		return "sink"
	case d.View != nil:
		return "view"
	default:
		return "query"
	}
}

// Change returns what stores it in the catalog.
func (d *Definition) Change() (catalog.Change, error) {
	d.Version = definitionVersion
	value, err := json.Marshal(d)
	return catalog.Change{Kind: Kind, Name: Key(d.Name), Value: value}, err
}

// Key is what a name is stored under.
func Key(name string) string { return strings.ToLower(name) }

// Definitions is the catalog's definitions by key.
type Definitions map[string]*Definition

// Decode reads the catalog's records of [Kind].
func Decode(records []catalog.Record) Definitions {
	all := Definitions{}
	for _, record := range records {
		d := new(Definition)
		if err := json.Unmarshal(record.Value, d); err != nil || d.Version > definitionVersion {
			d = &Definition{Name: record.Name, Unreadable: true}
		}
		all[record.Name] = d
	}
	return all
}

// Names returns those of one kind in order, or all if the kind is empty.
func (all Definitions) Names(kind string) []string {
	var names []string
	for _, d := range all {
		if kind == "" || d.Kind() == kind {
			names = append(names, d.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Query returns the applied query of a name, or nil.
func (all Definitions) Query(name string) *Query {
	if d := all[Key(name)]; d != nil {
		return d.Query
	}
	return nil
}

// Queries returns the applied queries, by name.
func (all Definitions) Queries() (records []*Query) {
	for _, name := range all.Names("query") {
		records = append(records, all[Key(name)].Query)
	}
	return records
}

// Users returns the queries that read a source or a view, or write to a sink.
func (all Definitions) Users(name string) []string {
	return slices.DeleteFunc(all.Names("query"), func(query string) bool {
		return !slices.Contains(all[Key(query)].Query.Uses, Key(name))
	})
}

// Dependants returns the queries and views that rest on a name, in an order in which they can be removed.
func (all Definitions) Dependants(name string) (names []string) {
	seen := map[string]bool{Key(name): true}
	var visit func(name string)
	visit = func(name string) {
		for _, user := range append(all.Users(name), all.Names("view")...) {
			if d := all[Key(user)]; !seen[Key(user)] && (d.View == nil || slices.Contains(d.Uses, Key(name))) {
				seen[Key(user)] = true
				visit(user)
				names = append(names, user)
			}
		}
	}
	visit(name)
	return names
}

// OrphanedBy reports whether the query's home, which is the given member if it is known, has been revoked or must give it up.
func (r *Query) OrphanedBy(m membership.Member, known bool) bool {
	return r.Vacant || known && r.HomeID != "" && (m.State == membership.Left || m.ID != r.HomeID)
}

// Homes returns the query's home, or those of its initial sources if it runs on each node.
func (r *Query) Homes() []string {
	if !r.Local() {
		return []string{r.Home}
	}
	var homes []string
	for _, source := range r.Initial {
		homes = append(homes, source.Node)
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}

// AdHocPrefix starts the id of an ad-hoc query, so that it can never stand in for one of the catalog.
const AdHocPrefix = "adhoc-"
