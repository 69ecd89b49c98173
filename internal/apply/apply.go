// Package apply turns a script into the definitions that go in the catalog. It compiles the script against what the nodes
// have, decides where each query lives and what it shares, and refuses a change that cannot be made safely.
package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/status"
)

// Options says how a script is applied.
type Options struct {
	Replace bool `json:"replace"`
	DryRun  bool `json:"dry_run"`
	// DiscardState allows a change that loses a query's state.
	DiscardState bool `json:"discard_state,omitempty"`
	// Prune removes all that the script does not declare.
	Prune bool `json:"prune,omitempty"`
	// OneRun is for a script that is run to its end: files are not followed, nodes may be left unsaid, and a bare SELECT prints.
	OneRun bool `json:"-"`
	// Discard drops the results instead of writing them to sinks, for a trial.
	Discard bool `json:"-"`
	// Inputs, if set, makes the run a test: it gives each source another input, and all results are printed.
	Inputs func(spec.Source) (spec.Source, error) `json:"-"`
	// Detect, if set, looks at a node's input without the network.
	Detect func(ctx context.Context, node string, source spec.Source) (Detection, error) `json:"-"`
}

// Result says what a script changed, or would.
type Result struct {
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings,omitempty"`
	// Tables has the rows of the script's lookup tables by hash, which must be stored before the writes.
	Tables map[string][]byte `json:"-"`
}

// Change is what happened to one source, sink, view or query.
type Change struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action string `json:"action"`
	// Difference has a line for each part that goes or comes, and Effect says what becomes of a changed query's state.
	Difference []string `json:"difference,omitempty"`
	Effect     string   `json:"effect,omitempty"`
}

// The actions of a [Change].
const (
	Created   = "created"
	Unchanged = "unchanged"
	Updated   = "updated"
	Replaced  = "replaced"
	Removed   = "removed"
)

// Plan returns what a script changes, and the writes to the catalog that do it. An error is a fault in the script.
func Plan(ctx context.Context, overlay Overlay, applied deploy.Definitions, script Script, options Options) (Result, []catalog.Change, error) {
	a := application{compiler: newCompiler(ctx, overlay, maps.Clone(applied), reader.Defaults{Follow: !options.OneRun}), options: options}
	a.status = sync.OnceValue(func() status.Document { return overlay.Status(ctx) })
	a.inputs = options.Inputs
	if options.Detect != nil {
		a.detect = options.Detect
	}
	var err error
	if a.script, err = script.compile(a.compiler); err != nil {
		return Result{}, nil, err
	}
	err = a.plan()
	return Result{Changes: a.done, Warnings: a.warnings, Tables: a.script.Tables()}, a.writes, err
}

// application is one script on its way into the catalog.
type application struct {
	*compiler
	options Options
	script  *plan.Script
	// status is gathered from every node, so it is asked for at most once.
	status func() status.Document
	// keys has each of its queries' key for sharing, which is slow to work out.
	keys map[*plan.Query]string
	// created has the ids of the queries that are new.
	created []string
	done    []Change
	writes  []catalog.Change
}

func (a *application) statusOf(name string) status.Query {
	document := a.status()
	q, _ := document.Query(name)
	return q
}

// inScript returns the script's query of a name, or nil.
func (a *application) inScript(name string) *plan.Query {
	if i := slices.IndexFunc(a.script.Queries, func(q *plan.Query) bool { return strings.EqualFold(q.Name, name) }); i >= 0 {
		return a.script.Queries[i]
	}
	return nil
}

// prune removes what the script leaves out. It comes first, so that the rest may take its names and its sinks.
func (a *application) prune() error {
	if len(a.script.Sources)+len(a.script.Sinks)+len(a.script.Views)+len(a.script.Queries) == 0 {
		return errors.New("the script declares nothing, so --prune would remove everything: use weir rm for that")
	}
	for _, kind := range []string{"query", "view", "sink", "source"} {
		for _, name := range a.applied.Names(kind) {
			if !a.script.Declares(name) {
				delete(a.applied, deploy.Key(name))
				a.done = append(a.done, Change{Kind: kind, Name: name, Action: Removed})
				a.writes = append(a.writes, catalog.Change{Kind: deploy.Kind, Name: deploy.Key(name)})
			}
		}
	}
	return nil
}

func (a *application) plan() (err error) {
	if a.options.Prune {
		if err := a.prune(); err != nil {
			return err
		}
	}
	for _, source := range a.script.Sources {
		if source.Nodes == "" && !a.options.OneRun {
			return a.script.ErrorAt(source.Name, "say where it is read: add nodes = 'role=pop', 'name=fra' or '*'")
		}
		declared, old := a.declared[deploy.Key(source.Name)], a.applied[deploy.Key(source.Name)]
		if err := a.put(&deploy.Definition{Name: source.Name, Source: &source, Declared: &declared}, old != nil && spec.Same(old.Source, &source)); err != nil {
			return err
		}
	}
	for _, sink := range a.script.Sinks {
		if sink.Node == "" && sink.Nodes == "" && !a.options.OneRun {
			return a.script.ErrorAt(sink.Name, "say where it is written: add node = '"+a.overlay.Name()+"', nodes = 'role=central' for any one of several, or node = '{node}' for each source node")
		}
		old := a.applied[deploy.Key(sink.Name)]
		if err := a.put(&deploy.Definition{Name: sink.Name, Sink: &sink}, old != nil && spec.Same(old.Sink, &sink)); err != nil {
			return err
		}
	}
	for _, view := range a.script.Views {
		if err := a.putView(view); err != nil {
			return err
		}
	}
	a.keys = map[*plan.Query]string{}
	for i, q := range a.script.Queries {
		a.fixStarts(q, a.applied.Query(q.Name))
		if a.inputs != nil {
			d := q.Definition()
			d.Sink, d.Options.Within, d.Options.Nodes = nil, "", ""
			if err := a.checkSamples(q); err != nil {
				return err
			}
			if q, err = plan.Load(d); err != nil {
				return err
			}
			a.script.Queries[i] = q
		}
		a.keys[q] = shareKey(q)
	}
	for _, q := range a.script.Queries {
		if err := a.putQuery(q); err != nil {
			return err
		}
	}
	return nil
}

// checkSamples refuses to test a query that rests on what a sample file cannot say.
func (a *application) checkSamples(q *plan.Query) error {
	for _, input := range q.Inputs {
		for _, name := range []string{spec.ReceivedColumn, spec.TopicColumn, spec.KeyColumn, spec.PeerColumn} {
			if input.Source.UsesHidden(name) {
				return a.script.ErrorAt(q.Name, fmt.Sprintf("it cannot be tested, as a sample of %s has no %s: test a script that declares %[2]s as a column, and put it in the sample", input.Source.Name, name))
			}
		}
	}
	return nil
}

// put adds a definition, or replaces the one of that name if that is allowed.
func (a *application) put(d *deploy.Definition, same bool) error {
	action, old := Created, a.applied[deploy.Key(d.Name)]
	switch {
	case same:
		a.done = append(a.done, Change{Kind: d.Kind(), Name: d.Name, Action: Unchanged})
		return nil
	case old == nil:
	case old.Kind() != d.Kind():
		return a.script.ErrorAt(d.Name, fmt.Sprintf("%s is already the name of a %s: choose another, or run weir rm %s", d.Name, old.Kind(), d.Name))
	case !a.options.Replace:
		return a.script.ErrorAt(d.Name, fmt.Sprintf("%s %s exists and differs: add --replace to change it", d.Kind(), d.Name))
	default:
		action = Replaced
	}
	for _, user := range a.applied.Users(d.Name) {
		if action == Replaced && a.inScript(user) == nil {
			return a.script.ErrorAt(d.Name, fmt.Sprintf("query %s uses it, and must be replaced too: put it in this script, or run weir rm %s", user, user))
		}
	}
	return a.write(d, action)
}

func (a *application) write(d *deploy.Definition, action string) error {
	change := Change{Kind: d.Kind(), Name: d.Name, Action: action}
	if old := a.applied[deploy.Key(d.Name)]; old != nil {
		change.Difference = difference(old, d)
	}
	a.done = append(a.done, change)
	return a.store(d)
}

func (a *application) store(d *deploy.Definition) error {
	change, err := d.Change()
	a.applied[deploy.Key(d.Name)], a.writes = d, append(a.writes, change)
	return err
}

// checkKept refuses a query or a view that uses what has been pruned.
func (a *application) checkKept(user string, uses []string) error {
	for _, name := range uses {
		if slices.ContainsFunc(a.done, func(c Change) bool { return c.Action == Removed && deploy.Key(c.Name) == name }) {
			return a.script.ErrorAt(user, fmt.Sprintf("it uses %s, which --prune would remove: declare that too", name))
		}
	}
	return nil
}

func (a *application) putView(view spec.View) error {
	d, old := &deploy.Definition{Name: view.Name, View: &view, Uses: a.script.ViewUses[view.Name]}, a.applied[deploy.Key(view.Name)]
	if err := a.checkKept(d.Name, d.Uses); err != nil {
		return err
	}
	same := old != nil && spec.Same(old.View, d.View)
	if err := a.put(d, same); err != nil || !same || slices.Equal(old.Uses, d.Uses) {
		return err
	}
	return a.store(d) // a view beneath it reads something else now
}

func (a *application) putQuery(q *plan.Query) error {
	if q.Bare && !a.options.OneRun {
		return a.script.ErrorAt(q.Name, "a bare SELECT cannot be applied: name it with CREATE QUERY name INTO sink AS, or use weir query")
	}
	old := a.applied.Query(q.Name)
	if old != nil {
		q = q.Succeeding(old.Definition)
		a.keys[q] = shareKey(q)
	}
	record, err := a.record(a.script, q)
	if err != nil {
		return err
	}
	if err := a.checkKept(q.Name, record.Uses); err != nil {
		return err
	}
	record.Key, record.Discard, record.Closed = a.keys[q], a.options.Discard, a.options.OneRun
	if q.Sink != nil {
		for _, user := range a.applied.Users(q.Sink.Name) {
			if !strings.EqualFold(user, q.Name) {
				return a.script.ErrorAt(q.Name, fmt.Sprintf("query %s already writes to %s, and a sink has one writer: declare another sink, or join the two with UNION ALL", user, q.Sink.Name))
			}
		}
	}
	if old != nil {
		was, _ := plan.Load(old.Definition)
		return change{application: a, old: old, record: record, was: was, q: q}.plan()
	}
	if err := a.share(record, q); err != nil {
		return err
	}
	a.created = append(a.created, record.ID)
	return a.put(&deploy.Definition{Name: q.Name, Query: record}, false)
}
