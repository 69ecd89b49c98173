package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/apply"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/status"
)

// drainPatience is how long a drain waits for the tasks to leave.
const drainPatience = time.Minute

// Listed is one source, sink, view or query.
type Listed struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Where is the selector or node of a source or a sink, or a query's home.
	Where  string `json:"where"`
	Detail string `json:"detail"`
	// SQL is a query's or a view's SELECT.
	SQL string `json:"sql,omitempty"`
}

// List returns what has been applied: sources, sinks, views and then queries.
func (n *Node) List() ([]Listed, error) {
	if err := n.requireAdmin(); err != nil {
		return nil, err
	}
	all, listed := n.definitions(), []Listed{}
	for _, name := range all.Names("source") {
		s := all[deploy.Key(name)].Source
		listed = append(listed, Listed{"source", name, string(s.Nodes), describeOptions(s.Options), ""})
	}
	for _, name := range all.Names("sink") {
		s := all[deploy.Key(name)].Sink
		listed = append(listed, Listed{"sink", name, s.Node + string(s.Nodes), describeOptions(s.Options), ""})
	}
	for _, name := range all.Names("view") {
		d := all[deploy.Key(name)]
		listed = append(listed, Listed{"view", name, "", "uses " + strings.Join(slices.Sorted(slices.Values(d.Uses)), ", "), d.View.Select})
	}
	for _, name := range all.Names("query") {
		q := all[deploy.Key(name)].Query
		listed = append(listed, Listed{"query", name, q.Home, "uses " + strings.Join(slices.Sorted(slices.Values(q.Uses)), ", "), q.Definition.Select})
	}
	return listed, nil
}

func describeOptions(options spec.Options) string {
	return strings.Join(strings.Fields(options["connector"]+" "+options["format"]+" "+options["path"]+" "+options["topic"]), " ")
}

// Remove takes away a source, sink, view or query, and reports whether there was one. It needs no other node to be up.
func (n *Node) Remove(name string) (bool, error) {
	if err := n.requireAdmin(); err != nil {
		return false, err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	all := n.definitions()
	d := all[deploy.Key(name)]
	if d == nil {
		return false, nil
	}
	if users := all.Dependants(name); len(users) > 0 {
		return false, &InputError{fmt.Errorf("%s %s is in use: first run weir rm %s", d.Kind(), d.Name, strings.Join(users, " "))}
	}
	return true, n.catalog.Put(catalog.Change{Kind: deploy.Kind, Name: deploy.Key(name)})
}

// Revoke shuts a node out for good.
func (n *Node) Revoke(ctx context.Context, name string) error {
	if err := n.checkMember(name); err != nil {
		return err
	}
	if name == n.name {
		return &InputError{errors.New("a node cannot revoke itself: ask another admin node")}
	}
	reports := n.gather(ctx, reportRequest{})
	before := n.StatusFrom(reports)
	counts, err := n.finalCounts(name, reports)
	if err == nil {
		err = n.fixTerms(name)
	}
	if err == nil {
		err = n.members.Revoke(name)
	}
	if err != nil {
		return err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	changes, err := apply.Revoke(n.definitions(), name, before, time.Now())
	return errors.Join(err, n.catalog.Put(append(counts, changes...)...), n.setDrained(name, false))
}

func (n *Node) checkMember(name string) error {
	if err := n.requireAdmin(); err != nil {
		return err
	}
	if _, known := n.members.Member(name); known {
		return nil
	}
	var names []string
	for _, m := range n.members.Members() {
		names = append(names, m.Name)
	}
	return &InputError{fmt.Errorf("there is no node %s%s", name, spec.Hint(name, names))}
}

func (n *Node) setDrained(name string, drained bool) error {
	if _, found := n.catalog.Get(drainKind, name); found == drained {
		return nil
	}
	change := catalog.Change{Kind: drainKind, Name: name}
	if drained {
		change.Value = []byte("1")
	}
	return n.catalog.Put(change)
}

// Drain keeps free tasks off a node, and returns once they have left.
func (n *Node) Drain(ctx context.Context, name string) error {
	if err := n.checkMember(name); err != nil {
		return err
	}
	others := slices.DeleteFunc(n.members.Members(), func(m membership.Member) bool {
		return m.Name == name || m.State != membership.Alive || m.OutboundOnly || n.drained(m.Name)
	})
	hasHost := slices.ContainsFunc(others, func(m membership.Member) bool { return m.Host })
	if len(others) == 0 {
		return &InputError{fmt.Errorf("no other node could take the tasks of %s", name)}
	}
	if err := n.setDrained(name, true); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	for {
		var stuck []string
		for _, q := range n.Status(ctx).Queries {
			active := q.State != status.Finished && q.State != status.Failed
			if active && slices.ContainsFunc(q.Tasks, func(t status.Task) bool { return t.Free && t.Node == name }) {
				if !hasHost && q.Home == name {
					return fmt.Errorf("%s is drained, but keeps the tasks of %s until another node is a host: run weir trust NODE host", name, q.Name)
				}
				stuck = append(stuck, q.Name)
			}
		}
		if len(stuck) == 0 {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%s is drained, but tasks of %s are still on it: their home is down, or no other node may take them", name, strings.Join(stuck, ", "))
		}
	}
}

// Uncordon lets free tasks run on a node again.
func (n *Node) Uncordon(name string) error {
	if err := n.checkMember(name); err != nil {
		return err
	}
	if n.retiring(name) {
		return &InputError{fmt.Errorf("%s is being retired, which cannot be undone", name)}
	}
	return n.setDrained(name, false)
}

// MoveRequest moves a task to a node and pins it there, or unpins it.
type MoveRequest struct {
	Query string `json:"query"`
	Task  string `json:"task"`
	Node  string `json:"node,omitempty"`
	Unpin bool   `json:"unpin,omitempty"`
}

// Move has the query's home carry out the request, and returns when it is done.
func (n *Node) Move(ctx context.Context, request MoveRequest) error {
	if err := n.requireAdmin(); err != nil {
		return err
	}
	record, err := n.appliedQuery(request.Query)
	if err != nil {
		return err
	}
	request.Query = record.ID
	if record.Producer != nil {
		record = record.Producer // whose home knows which copy of it the query reads
	}
	if record.Local() {
		return &InputError{fmt.Errorf("%s runs on each source node, so it has no task to move", record.Name)}
	}
	return n.whileMoving(record.ID, request, func() error {
		refusal, err := call[string](ctx, n, record.Home, moveCall, request)
		if refusal != "" {
			return &InputError{errors.New(refusal)}
		}
		if err != nil {
			return fmt.Errorf("ask %s, the query's home: %w", record.Home, err)
		}
		return nil
	})
}
