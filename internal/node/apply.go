package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/status"
)

// ApplyOptions says how a script is applied.
type ApplyOptions struct {
	Replace bool `json:"replace"`
	DryRun  bool `json:"dry_run"`
	// OneRun is for a script that is run to its end: files are not followed, nodes may be left unsaid, and a bare SELECT prints.
	OneRun bool `json:"-"`
	// Discard drops the results instead of writing them to sinks, for a trial.
	Discard bool `json:"-"`
	// Detect, if set, looks at a node's input without the network.
	Detect func(ctx context.Context, node string, source spec.Source) (Detection, error) `json:"-"`
}

// Applied says what a script changed, or would.
type Applied struct {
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

// Apply declares a script's sources, sinks and queries. It changes all of them or none.
func (n *Node) Apply(ctx context.Context, script Script, options ApplyOptions) (Applied, error) {
	if err := n.requireAdmin(); err != nil {
		return Applied{}, err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	a := application{compiler: n.newCompiler(ctx, reader.Defaults{Follow: !options.OneRun}), options: options}
	if options.Detect != nil {
		a.detect = options.Detect
	}
	var err error
	if a.script, err = a.compile(script); err != nil {
		return Applied{}, err
	}
	if err := a.plan(); err != nil {
		return Applied{}, err
	}
	if !options.DryRun && len(a.writes) > 0 {
		err = n.catalog.Put(a.writes...)
	}
	return Applied{Changes: a.changes, Warnings: a.warnings}, err
}

// application is one script on its way into the catalog.
type application struct {
	*compiler
	options ApplyOptions
	script  *plan.Script
	// keys has each of its queries' key for sharing, which is slow to work out.
	keys map[*plan.Query]string
	// created has the ids of the queries that are new.
	created []string
	changes []Change
	writes  []catalog.Change
}

func (a *application) refuse(name, message string) error {
	return &InputError{a.script.ErrorAt(name, message)}
}

func (a *application) plan() error {
	for _, source := range a.script.Sources {
		if source.Nodes == "" && !a.options.OneRun {
			return a.refuse(source.Name, "say where it is read: add nodes = 'role=pop', 'name=fra' or '*'")
		}
		declared, old := a.declared[deploy.Key(source.Name)], a.applied[deploy.Key(source.Name)]
		if err := a.put(&deploy.Definition{Name: source.Name, Source: &source, Declared: &declared}, old != nil && sameJSON(old.Source, &source)); err != nil {
			return err
		}
	}
	for _, sink := range a.script.Sinks {
		if sink.Node == "" && !a.options.OneRun {
			return a.refuse(sink.Name, "say where it is written: add node = '"+a.node.name+"', or '{node}' for each source node")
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
		a.changes = append(a.changes, Change{d.Kind(), d.Name, Unchanged})
		return nil
	case old == nil:
	case old.Kind() != d.Kind():
		return a.refuse(d.Name, fmt.Sprintf("%s is already the name of a %s: choose another, or run weir rm %s", d.Name, old.Kind(), d.Name))
	case !a.options.Replace:
		return a.refuse(d.Name, fmt.Sprintf("%s %s exists and differs: add --replace to change it", d.Kind(), d.Name))
	default:
		action = Replaced
	}
	for _, user := range a.applied.Users(d.Name) {
		if action == Replaced && !slices.ContainsFunc(a.script.Queries, func(q *plan.Query) bool { return strings.EqualFold(q.Name, user) }) {
			return a.refuse(d.Name, fmt.Sprintf("query %s uses it, and must be replaced too: put it in this script, or run weir rm %s", user, user))
		}
	}
	return a.write(d, action)
}

func (a *application) write(d *deploy.Definition, action string) error {
	change, err := d.Change()
	a.applied[deploy.Key(d.Name)] = d
	a.changes, a.writes = append(a.changes, Change{d.Kind(), d.Name, action}), append(a.writes, change)
	return err
}

func (a *application) putQuery(q *plan.Query) error {
	if q.Bare && !a.options.OneRun {
		return a.refuse(q.Name, "a bare SELECT cannot be applied: name it with CREATE QUERY name INTO sink AS, or use weir query")
	}
	if old := a.applied[deploy.Key(q.Name)]; old != nil && old.Query != nil {
		q = q.Succeeding(old.Query.Definition)
		a.keys[q] = shareKey(q)
	}
	record, err := a.record(a.script, q)
	if err != nil {
		return err
	}
	record.Discard, record.Closed = a.options.Discard, a.options.OneRun
	if q.Sink != nil {
		for _, user := range a.applied.Users(q.Sink.Name) {
			if !strings.EqualFold(user, q.Name) {
				return a.refuse(q.Name, fmt.Sprintf("query %s already writes to %s, and a sink has one writer: declare another sink, or join the two with UNION ALL", user, q.Sink.Name))
			}
		}
	}
	d, old := &deploy.Definition{Name: q.Name, Query: record}, a.applied[deploy.Key(q.Name)]
	if old == nil || old.Query == nil {
		if err := a.share(record, q); err != nil {
			return err
		}
		a.created = append(a.created, record.ID)
		return a.put(d, false)
	}
	was, err := plan.Load(old.Query.Definition)
	orphaned := a.node.orphaned(old.Query)
	if orphaned && !a.options.Replace {
		return a.refuse(q.Name, fmt.Sprintf("its home %s was revoked: add --replace to start it again where its sources stopped", old.Query.Home))
	} else if orphaned {
		a.warnings = append(a.warnings, fmt.Sprintf("rows that %s had read, but not written on the revoked %s, are lost", q.Name, old.Query.Home))
	}
	switch {
	// A query that shares its state cannot set a deadline of its own.
	case err != nil || orphaned || was.Fingerprint() != q.Fingerprint() || old.Query.Trunk != nil && q.Options.MaxWait > 0:
		previous := *old.Query
		if record.Previous = &previous; a.handedOver(old.Query) {
			previous.Previous = nil
		}
		if err := a.keepSharing(record, old.Query, q); err != nil {
			return err
		}
		if err := a.put(d, false); err != nil {
			return err
		}
		return a.checkReplaceable(old.Query)
	case was.Options == q.Options:
		return a.put(d, true)
	default:
		tuned := *old.Query
		// The rest of the definition stays, as it has the rules by which the state was made.
		tuned.Definition.Options, tuned.Key = record.Definition.Options, a.keys[q]
		return a.write(&deploy.Definition{Name: q.Name, Query: &tuned}, Updated)
	}
}

// handedOver reports whether a query has taken over from its own predecessor everywhere. One that runs on each node may
// be replaced while sites are offline, and those must later go through every version to keep their read positions.
func (a *application) handedOver(old *deploy.Query) bool {
	if old.Home != spec.EachNode || old.Previous == nil {
		return true
	}
	document := a.node.Status(a.ctx)
	q, _ := document.Query(old.Name)
	absent := slices.ContainsFunc(q.WaitingFor, func(name string) bool {
		m, _ := a.node.members.Member(name)
		return m.State != membership.Left
	})
	return !absent && q.State != status.Starting
}

// checkReplaceable refuses while the old query cannot hand over: its successor would wait for it, unseen.
func (a *application) checkReplaceable(old *deploy.Query) error {
	if old.Home == spec.EachNode {
		return nil
	}
	document := a.node.Status(a.ctx)
	q, _ := document.Query(old.Name)
	if q.State == status.Starting && old.Previous != nil {
		return a.refuse(old.Name, "its last replacement has not started yet: try again once weir status shows it running")
	}
	for _, t := range q.Tasks {
		if m, _ := a.node.members.Member(t.Node); m.State == membership.Unreachable && !t.Free {
			return a.refuse(old.Name, fmt.Sprintf("%s cannot be reached, and may hold rows of the old query: wait for it, or run weir revoke %s", t.Node, t.Node))
		}
	}
	return nil
}
