package node

import (
	"time"

	"github.com/weirstream/weir/internal/home"
)

const strainTopic = "node.strain"

// tellStrains tells each query's home of the sources here that are held back, so that it can move a task out of their way.
func (n *Node) tellStrains() {
	tick := time.NewTicker(home.StrainInterval)
	defer tick.Stop()
	for {
		select {
		case now := <-tick.C:
			for _, in := range n.running() {
				in.tellStrains(now)
			}
		case <-n.ctx.Done():
			return
		}
	}
}

func (in *instance) tellStrains(now time.Time) {
	if !home.HasFreeRoot(in.query.Query) {
		return
	}
	for _, source := range in.openSources() {
		if strain, strained := home.StrainOf(in.query.ID, source.Report(now)); strained {
			if payload, err := pack(in.node, strain); err == nil {
				in.node.mesh.Notify(in.home, strainTopic, payload)
			}
		}
	}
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
