package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/wake"
)

const (
	// lastInLine bounds how many others a node gives time to take over first.
	lastInLine = 2
	// witnesses is how many nodes are asked, to tell a home that is lost from this node being cut off.
	witnesses = 8
)

// watchedHome is a node whose queries this one may have to take over.
type watchedHome struct {
	silence atomic.Int64
	stop    func()
}

// standBy takes over the queries whose sink may run here, when their home is lost.
func (n *Node) standBy() {
	homes, alarm := map[string]*watchedHome{}, wake.NewSignal()
	for {
		_, changed := n.instance("")
		var due []*deploy.Query
		wanted := map[string]bool{}
		for _, q := range n.standingByFor() {
			if wanted[q.Home] = true; homes[q.Home] == nil {
				w := new(watchedHome)
				w.stop, homes[q.Home] = n.members.Watch(q.Home, func(silence time.Duration) {
					w.silence.Store(int64(silence))
					alarm.Fire()
				}), w
			}
			silence, place := time.Duration(homes[q.Home].silence.Load()), n.placeInLine(q)
			if q.Vacant && place == 0 || silence > n.config.LostAfter+time.Duration(place)*n.config.LostAfter/2 {
				due = append(due, q)
			}
		}
		maps.DeleteFunc(homes, func(name string, w *watchedHome) bool {
			if !wanted[name] {
				w.stop()
			}
			return !wanted[name]
		})
		var again <-chan time.Time
		if len(due) > 0 {
			again = time.After(houseKeeping)
			if err := n.claim(due); err != nil {
				n.log.Warn("a query was not taken over", "error", err)
			}
		}
		select {
		case <-changed:
		case <-alarm:
		case <-again:
		case <-n.ctx.Done():
			return
		}
	}
}

// standingByFor returns the queries that this node may take over.
func (n *Node) standingByFor() (queries []*deploy.Query) {
	self := n.self()
	for _, d := range n.definitions() {
		if q := d.Query; q != nil && self.Host && q.MayMoveTo(self.Name, self.Labels) && q.HomeID != self.ID {
			queries = append(queries, q)
		}
	}
	return queries
}

// placeInLine counts the nodes that should take a query over before this one, so that two seldom do at once.
func (n *Node) placeInLine(q *deploy.Query) (place int) {
	for _, m := range n.members.Members() {
		if m.Name < n.name && m.Name != q.Home && m.Host && m.State == membership.Alive && q.MayMoveTo(m.Name, m.Labels) {
			place++
		}
	}
	return min(place, lastInLine)
}

// claim begins a term for each query, unless it is this node that is cut off.
func (n *Node) claim(queries []*deploy.Query) error {
	if !n.hearsOthers(queries) {
		return nil
	}
	now, claims := n.definitions(), deploy.Claims{}
	for _, d := range now {
		if q := d.Query; q != nil && q.Claimed && q.HomeID == n.identity.ID() {
			claims[q.ID] = q.Term
		}
	}
	for _, q := range queries {
		// Another node may have taken it over meanwhile.
		if latest := now.Query(q.Name); latest != nil && latest.ID == q.ID && latest.HomeTerm() == q.HomeTerm() {
			claims[q.ID] = q.Term + 1
			n.log.Warn("taking a query over", "query", q.Name, "from", q.Home)
		}
	}
	value, err := json.Marshal(claims)
	if err != nil {
		return err
	}
	return n.catalog.SetClaim(value)
}

// hearsOthers reports whether any node answers, other than the homes of some queries. It is true if there is no other.
func (n *Node) hearsOthers(queries []*deploy.Query) bool {
	others := slices.DeleteFunc(n.members.Members(), func(m membership.Member) bool {
		return m.Name == n.name || m.State == membership.Left ||
			slices.ContainsFunc(queries, func(q *deploy.Query) bool { return q.Home == m.Name && !q.Vacant })
	})
	if len(others) == 0 {
		return true
	}
	others = slices.DeleteFunc(others, func(m membership.Member) bool { return m.State != membership.Alive })
	slices.SortFunc(others, func(a, b membership.Member) int { return b.LastContact.Compare(a.LastContact) })
	ctx, cancel := context.WithTimeout(n.ctx, definitionPatience)
	defer cancel()
	var asks sync.WaitGroup
	var heard atomic.Bool
	for _, m := range others[:min(len(others), witnesses)] {
		asks.Go(func() {
			if _, err := call[bool](ctx, n, m.Name, runningCall, ""); err == nil {
				heard.Store(true)
				cancel()
			}
		})
	}
	asks.Wait()
	return heard.Load()
}

// fixTerms writes the terms that a node has claimed into the definitions, before its claims cease to count. Otherwise an
// earlier home would go on under a lower term.
func (n *Node) fixTerms(name string) error {
	n.applying.Lock()
	defer n.applying.Unlock()
	changes, err := n.claimedTerms(func(home string) bool { return home == name })
	if err != nil {
		return err
	}
	return n.catalog.Put(changes...)
}

// claimedTerms returns the changes that write the terms of some homes into the definitions.
func (n *Node) claimedTerms(of func(home string) bool) (changes []catalog.Change, err error) {
	for _, d := range n.definitions() {
		if q := d.Query; q != nil && q.Claimed && of(q.Home) {
			change, err := (&deploy.Definition{Name: d.Name, Query: q}).Change()
			if err != nil {
				return nil, err
			}
			changes = append(changes, change)
		}
	}
	return changes, nil
}
