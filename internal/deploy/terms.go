package deploy

import (
	"encoding/json"
	"slices"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/protocol"
)

// Claims is what one node has taken over: the number of its term, by query id.
type Claims map[string]int64

// HomeTerm returns the term of the query's home.
func (r *Query) HomeTerm() protocol.Term {
	if r.Term == 0 {
		return protocol.Term{}
	}
	return protocol.Term{Number: r.Term, Node: r.HomeID}
}

// FailsOver reports whether the query's sink moves to another node of its own accord.
func (r *Query) FailsOver() bool { return r.Definition.Sink != nil && r.Definition.Sink.Nodes != "" }

// MayMoveTo reports whether a host or an admin may take the query over.
func (r *Query) MayMoveTo(name string, labels map[string]string) bool {
	return r.FailsOver() && r.Definition.Sink.Nodes.Matches(name, labels) && r.Definition.Options.Within.Matches(name, labels)
}

// Moved returns a copy that has another home, so many terms later. Earlier versions with the same home move with it.
func (r *Query) Moved(name, id string, terms int64, claimed bool) *Query {
	next := *r
	next.Home, next.HomeID, next.Term, next.Former, next.Claimed, next.Vacant = name, id, r.Term+terms, r.Home, claimed, false
	if p := r.Previous; p != nil && p.Producer == nil && p.Home == r.Home && p.HomeID == r.HomeID {
		next.Previous = p.Moved(name, id, terms, claimed)
	}
	return &next
}

// Relieved returns a copy in which each version whose home is lost goes on to its cut-over at its successor's home and sink.
func (r *Query) Relieved(lost string) *Query {
	p := r.Previous
	if p == nil {
		return r
	}
	next, within := *r, p.Definition.Options.Within
	if r.Overlaps && p.Home == lost && p.Producer == nil && r.Home != lost && !r.Local() && (within == "" || within == r.Definition.Options.Within) {
		p, next.Relieves = p.Moved(r.Home, r.HomeID, 1, false).Diverted(r.Home, r.Definition.Sink), true
	}
	next.Previous = p.Relieved(lost)
	return &next
}

// Elect gives each query that fails over the home with the highest term. Only the claims of hosts and admins count.
func (all Definitions) Elect(claims []catalog.Claim, member func(name string) (catalog.Member, bool)) {
	type claim struct {
		protocol.Term
		name string
	}
	byQuery := map[string][]claim{}
	for _, c := range claims {
		var terms Claims
		if m, _ := member(c.Node); isHost(m) && json.Unmarshal(c.Value, &terms) == nil {
			for id, number := range terms {
				byQuery[id] = append(byQuery[id], claim{protocol.Term{Number: number, Node: m.ID}, m.Name})
			}
		}
	}
	for _, d := range all {
		if d.Query == nil || !d.Query.FailsOver() {
			continue
		}
		rivals := byQuery[d.Query.ID]
		slices.SortFunc(rivals, func(a, b claim) int { return a.Compare(b.Term) })
		for _, c := range rivals {
			if q := d.Query; c.Number > 0 && c.Compare(q.HomeTerm()) > 0 {
				d.Query = q.Moved(c.name, c.Node, c.Number-q.Term, true)
			}
		}
		q := d.Query
		m, known := member(q.Home)
		q.Vacant = known && (m.ID != q.HomeID || !isHost(m) || !q.MayMoveTo(m.Name, m.Labels()))
	}
}

func isHost(m catalog.Member) bool { return m.Current() && (m.Host || m.Admin) }
