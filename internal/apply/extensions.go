package apply

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// checkExtensions refuses a query that some node would have to run without an extension.
func (c *compiler) checkExtensions(q *plan.Query, r *deploy.Query) error {
	demand := func(node, role string, needs []extension.Need) error {
		m, _ := c.overlay.Member(node)
		if need, lacks := extension.Offers(m.Offers).Lacks(needs); lacks {
			return fmt.Errorf("node %s, which %s, has no %s: %s%s", node, role, need, need.Fix(), c.offeredHint(need))
		}
		return nil
	}
	local := r.Local()
	for _, source := range r.Initial {
		if err := demand(source.Node, "reads "+q.Inputs[source.Input].Source.Name, deploy.SourceNeeds(q, source.Input, local)); err != nil {
			return err
		}
	}
	if q.Sink != nil && !local {
		homes := []string{r.Home}
		if r.FailsOver() {
			homes = c.hosts(q.Sink.Nodes, q.Options.Within)
		}
		for _, home := range homes {
			if err := demand(home, "writes "+q.Sink.Name, deploy.SinkNeeds(q)); err != nil {
				return err
			}
		}
	}
	if local || q.PerNode {
		return nil
	}
	hosts := slices.DeleteFunc(slices.Clone(c.members), func(m membership.Member) bool {
		return (m.OutboundOnly || !m.Host) && m.Name != r.Home || !q.Options.Within.Matches(m.Name, m.Labels)
	})
	for _, need := range q.RootNeeds() {
		hosts = slices.DeleteFunc(hosts, func(m membership.Member) bool { _, offered := m.Offers[need.String()]; return !offered })
		if len(hosts) == 0 {
			return fmt.Errorf("no node that could host its %s has the %s: %s%s", q.Kind, need, need.Fix(), c.offeredHint(need))
		}
	}
	return nil
}

// offeredHint suggests a name that some node has, if the one asked for looks misspelt.
func (c *compiler) offeredHint(need extension.Need) string {
	var names []string
	for _, m := range c.members {
		names = append(names, extension.Offers(m.Offers).Names(need.Kind)...)
	}
	if closest, ok := spec.Closest(need.Name, names); ok && !slices.Contains(names, need.Name) {
		return "; or did you mean " + closest + "?"
	}
	return ""
}

// Aggregate returns the type of an aggregate that some node has registered. None can take the place of SQL's own.
func (c *compiler) Aggregate(name string) (batch.Type, bool) {
	for _, m := range c.members {
		if result, offered := m.Offers[extension.Need{Kind: extension.AggregateKind, Name: name}.String()]; offered && !plan.IsFunction(name) {
			return extension.ResultType(result)
		}
	}
	return 0, false
}
