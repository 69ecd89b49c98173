package node

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/task/source"
)

const strainTopic = "node.strain"

// tellStrains tells each query's home of the sources here that are held back, so that it can move a task out of their way.
func (n *Node) tellStrains() {
	tick := time.NewTicker(home.StrainInterval)
	defer tick.Stop()
	var strained []*source.Task
	for {
		select {
		case now := <-tick.C:
			before := strained
			strained = nil
			for _, in := range n.running() {
				strained = append(strained, in.tellStrains(now, before)...)
			}
		case <-n.ctx.Done():
			return
		}
	}
}

// tellStrains returns the sources that are held back, and tells of those that also were the time before. One look alone
// may catch a link that has just come back.
func (in *instance) tellStrains(now time.Time, before []*source.Task) (strained []*source.Task) {
	if !home.HasFreeRoot(in.query.Query) {
		return nil
	}
	for _, source := range in.openSources() {
		strain, holds := home.StrainOf(in.query.ID, source.Report(now))
		if !holds {
			continue
		}
		if strained = append(strained, source); !slices.Contains(before, source) {
			continue
		}
		if payload, err := pack(in.node, withThinLinks(strain, source)); err == nil {
			in.node.members.Notify(in.home, strainTopic, payload)
		}
	}
	return strained
}

// withThinLinks adds what the source's relays have shown, so that no move need find it out.
func withThinLinks(strain home.Strain, source *source.Task) home.Strain {
	strain.ThinTo = source.ThinnerThan(strain.Wanted())
	return strain
}

func (n *Node) hearStrain(from string, payload []byte) {
	var strain home.Strain
	if unpack(n, payload, &strain) != nil {
		return
	}
	if head := n.headOf(strain.Query); head != nil {
		head.Strained(from, strain)
	}
}

// appeal asks the query's home for a move. No answer is a refusal: the rows must go one way or the other.
func (in *instance) appeal(ctx context.Context, source *source.Task, shortfall source.Shortfall) bool {
	began := time.Now()
	moved, err := call[bool](ctx, in.node, in.home, appealCall, withThinLinks(home.StrainFrom(in.query.ID, shortfall), source))
	in.node.log.Debug("asked for a move before shedding", "query", in.query.Name, "task", shortfall.Task, "bottleneck", shortfall.Bottleneck,
		"share", shortfall.Share, "moved", moved, "took", time.Since(began), "error", err)
	return moved && err == nil
}

func (n *Node) hearAppeal(ctx context.Context, from string, strain home.Strain) (moved bool, err error) {
	head := n.headOf(strain.Query)
	return head != nil && head.Appeal(ctx, from, strain), nil
}

// headOf returns the home of a query, if that is here and has started.
func (n *Node) headOf(query string) *home.Home {
	if in := n.instanceOf(query, n.name); in != nil {
		return in.head.Load()
	}
	return nil
}

func (in *instance) pressure(now time.Time) home.Pressure {
	pressure := home.Pressure{Free: in.freeReports(now), Uplink: in.node.tasks.Links.Load().Budget}
	for _, source := range in.openSources() {
		if shortfall, short := source.Shortfall(); short {
			pressure.Strains = append(pressure.Strains, withThinLinks(home.StrainFrom(in.query.ID, shortfall), source))
		}
	}
	return pressure
}
