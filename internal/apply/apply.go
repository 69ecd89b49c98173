// Package apply turns a script into the definitions that go in the catalog. It compiles the script against what the nodes
// have, decides where each query lives and what it shares, and refuses a change that cannot be made safely.
package apply

import (
	"context"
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
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/status"
)

// Options says how a script is applied.
type Options struct {
	Replace bool `json:"replace"`
	DryRun  bool `json:"dry_run"`
	// OneRun is for a script that is run to its end: files are not followed, nodes may be left unsaid, and a bare SELECT prints.
	OneRun bool `json:"-"`
	// Discard drops the results instead of writing them to sinks, for a trial.
	Discard bool `json:"-"`
	// Detect, if set, looks at a node's input without the network.
	Detect func(ctx context.Context, node string, source spec.Source) (Detection, error) `json:"-"`
}

// Result says what a script changed, or would.
type Result struct {
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings,omitempty"`
}

// Change is what happened to one source, sink or query.
type Change struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action string `json:"action"`
}

// The actions of a [Change].
const (
	Created   = "created"
	Unchanged = "unchanged"
	Updated   = "updated"
	Replaced  = "replaced"
)

// Plan returns what a script changes, and the writes to the catalog that do it. An error is a fault in the script.
func Plan(ctx context.Context, overlay Overlay, applied deploy.Definitions, script Script, options Options) (Result, []catalog.Change, error) {
	a := application{compiler: newCompiler(ctx, overlay, maps.Clone(applied), reader.Defaults{Follow: !options.OneRun}), options: options}
	a.status = sync.OnceValue(func() status.Document { return overlay.Status(ctx) })
	if options.Detect != nil {
		a.detect = options.Detect
	}
	var err error
	if a.script, err = plan.Compile(script.File, script.Text, a.compiler); err == nil {
		err = a.plan()
	}
	return Result{Changes: a.done, Warnings: a.warnings}, a.writes, err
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

func (a *application) plan() error {
	for _, source := range a.script.Sources {
		if source.Nodes == "" && !a.options.OneRun {
			return a.script.ErrorAt(source.Name, "say where it is read: add nodes = 'role=pop', 'name=fra' or '*'")
		}
		declared, old := a.declared[deploy.Key(source.Name)], a.applied[deploy.Key(source.Name)]
		if err := a.put(&deploy.Definition{Name: source.Name, Source: &source, Declared: &declared}, old != nil && sameJSON(old.Source, &source)); err != nil {
			return err
		}
	}
	for _, sink := range a.script.Sinks {
		if sink.Node == "" && !a.options.OneRun {
			return a.script.ErrorAt(sink.Name, "say where it is written: add node = '"+a.overlay.Name()+"', or '{node}' for each source node")
		}
		old := a.applied[deploy.Key(sink.Name)]
		if err := a.put(&deploy.Definition{Name: sink.Name, Sink: &sink}, old != nil && sameJSON(old.Sink, &sink)); err != nil {
			return err
		}
	}
	a.keys = map[*plan.Query]string{}
	for _, q := range a.script.Queries {
		a.keys[q] = shareKey(q)
	}
	for _, q := range a.script.Queries {
		if err := a.putQuery(q); err != nil {
			return err
		}
	}
	return nil
}

// put adds a definition, or replaces the one of that name if that is allowed.
func (a *application) put(d *deploy.Definition, same bool) error {
	action, old := Created, a.applied[deploy.Key(d.Name)]
	switch {
	case same:
		a.done = append(a.done, Change{d.Kind(), d.Name, Unchanged})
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
	a.done = append(a.done, Change{d.Kind(), d.Name, action})
	return a.store(d)
}

func (a *application) store(d *deploy.Definition) error {
	change, err := d.Change()
	a.applied[deploy.Key(d.Name)], a.writes = d, append(a.writes, change)
	return err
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
	record.Key, record.Discard, record.Closed = a.keys[q], a.options.Discard, a.options.OneRun
	if q.Sink != nil {
		for _, user := range a.applied.Users(q.Sink.Name) {
			if !strings.EqualFold(user, q.Name) {
				return a.script.ErrorAt(q.Name, fmt.Sprintf("query %s already writes to %s, and a sink has one writer: declare another sink, or join the two with UNION ALL", user, q.Sink.Name))
			}
		}
	}
	if old != nil {
		return a.change(old, record, q)
	}
	if err := a.share(record, q); err != nil {
		return err
	}
	a.created = append(a.created, record.ID)
	return a.put(&deploy.Definition{Name: q.Name, Query: record}, false)
}

// change replaces a query, tunes it, or leaves it as it is.
func (a *application) change(old, record *deploy.Query, q *plan.Query) error {
	d := &deploy.Definition{Name: q.Name, Query: record}
	was, err := plan.Load(old.Definition)
	orphaned := a.orphaned(old)
	if orphaned && !a.options.Replace {
		return a.script.ErrorAt(q.Name, fmt.Sprintf("its home %s was revoked: add --replace to start it again where its sources stopped", old.Home))
	} else if orphaned {
		a.warnings = append(a.warnings, fmt.Sprintf("rows that %s had read, but not written on the revoked %s, are lost", q.Name, old.Home))
	}
	switch {
	// A query that shares its state cannot set a deadline of its own.
	case err != nil || orphaned || was.Fingerprint() != q.Fingerprint() || old.Producer != nil && q.Options.MaxWait > 0:
		previous := *old
		record.Previous = &previous
		if a.handedOver(old) {
			previous.Previous = nil
		}
		if err := a.keepSharing(record, old); err != nil {
			return err
		}
		if err := a.put(d, false); err != nil {
			return err
		}
		return a.checkReplaceable(old)
	case was.Options == q.Options:
		return a.put(d, true)
	default:
		tuned := *old
		// The rest of the definition stays, as it has the rules by which the state was made.
		tuned.Definition.Options, tuned.Key = record.Definition.Options, record.Key
		return a.write(&deploy.Definition{Name: q.Name, Query: &tuned}, Updated)
	}
}

// handedOver reports whether a query has taken over from its own predecessor everywhere. One that runs on each node may
// be replaced while sites are offline, and those must later go through every version to keep their read positions.
func (a *application) handedOver(old *deploy.Query) bool {
	if !old.Local() || old.Previous == nil {
		return true
	}
	q := a.statusOf(old.Name)
	absent := slices.ContainsFunc(q.WaitingFor, func(name string) bool {
		m, _ := a.overlay.Member(name)
		return m.State != membership.Left
	})
	return !absent && q.State != status.Starting
}

// checkReplaceable refuses while the old query cannot hand over: its successor would wait for it, unseen.
func (a *application) checkReplaceable(old *deploy.Query) error {
	if old.Local() {
		return nil
	}
	q := a.statusOf(old.Name)
	if q.State == status.Starting && old.Previous != nil {
		return a.script.ErrorAt(old.Name, "its last replacement has not started yet: try again once weir status shows it running")
	}
	for _, t := range q.Tasks {
		if m, _ := a.overlay.Member(t.Node); m.State == membership.Unreachable && !t.Free {
			return a.script.ErrorAt(old.Name, fmt.Sprintf("%s cannot be reached, and may hold rows of the old query: wait for it, or run weir revoke %s", t.Node, t.Node))
		}
	}
	return nil
}
