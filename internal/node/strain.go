package node

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/task"
)

const strainTopic = "node.strain"

// tellStrains tells each query's home of the sources here that are held back, so that it can move a task out of their way.
func (n *Node) tellStrains() {
	tick := time.NewTicker(home.StrainInterval)
	defer tick.Stop()
	var strained []*task.Source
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
func (in *instance) tellStrains(now time.Time, before []*task.Source) (strained []*task.Source) {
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
		if payload, err := pack(in.node, strain); err == nil {
			in.node.mesh.Notify(in.home, strainTopic, payload)
		}
	}
	return strained
}

func (n *Node) hearStrain(from string, payload []byte) {
	var strain home.Strain
	if unpack(n, payload, &strain) != nil {
		return
	}
	if in := n.instanceOf(strain.Query, n.name); in != nil {
		if head := in.head.Load(); head != nil {
			head.Strained(from, strain)
		}
	}
}
