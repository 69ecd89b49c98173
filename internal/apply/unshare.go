package apply

import (
	"slices"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// Unshare returns the changes that take shared work off a node, for the queries whose sinks are elsewhere. Each goes
// on alone after a cut-over. One stays if its input is finite or its state has no end, since it could not move whole.
func Unshare(applied deploy.Definitions, node string, members []membership.Member) (changes []catalog.Change, err error) {
	for _, old := range applied.Queries() {
		if p := old.Producer; p == nil || p.Home != node || p.Lost || old.Home == node {
			continue
		}
		q, err := plan.Load(old.Definition)
		if err != nil {
			return nil, err
		}
		if _, obstacle := q.CutOver(q); obstacle != nil || slices.ContainsFunc(q.Inputs, func(i plan.Input) bool { return !i.Source.Endless }) {
			continue
		}
		next := &deploy.Query{
			ID: newID(), Name: old.Name, Definition: old.Definition, Home: old.Home, HomeID: old.HomeID, Uses: old.Uses, Key: old.Key,
			Previous: old, Overlaps: true,
		}
		next.Place = "@" + next.ID
		for i := range q.Inputs {
			for _, m := range members {
				if m.State != membership.Left && deploy.ReadsOn(q, i, m) {
					next.Initial = append(next.Initial, home.SourceNode{Input: i, Node: m.Name, NodeID: m.ID})
				}
			}
		}
		change, err := (&deploy.Definition{Name: old.Name, Query: next}).Change()
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}
