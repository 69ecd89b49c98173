package node

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// overlayView is the overlay as a query's home sees it. A local query sees only its own node.
type overlayView struct {
	node  *Node
	local bool
	// givenUp names the members that count as having left.
	givenUp  *sync.Map
	pinnedOn func(nodeID string) bool
}

func (v overlayView) Members() []home.Member {
	var members []home.Member
	for _, m := range v.node.members.Members() {
		if !v.local || m.Name == v.node.name {
			if _, gone := v.givenUp.Load(m.Name); gone {
				m.State = membership.Left
			}
			members = append(members, home.Member{
				Name: m.Name, ID: m.ID, Labels: m.Labels, Alive: m.State == membership.Alive, Left: m.State == membership.Left,
				OutboundOnly: m.OutboundOnly, Edge: !m.Host, Unnamed: !m.Host && !v.pinnedOn(m.ID),
				Drained: v.node.drained(m.Name), Offers: m.Offers,
			})
		}
	}
	return members
}

func (v overlayView) Watch(node string, report func(silence time.Duration)) (stop func()) {
	return v.node.members.Watch(node, report)
}

func (v overlayView) Placer(ctx context.Context) (place.Placer, error) {
	var nodes []place.Node
	for _, m := range v.node.members.Members() {
		if m.State != membership.Left {
			nodes = append(nodes, place.Node{Name: m.Name, Labels: m.Labels, Coordinate: m.Coordinate, Capacity: m.Cores})
		}
	}
	overlay, err := place.NewOverlay(nodes)
	probe := func(pairs []place.Pair) []time.Duration { return v.node.probes.measure(ctx, v.node.members, pairs) }
	return place.Placer{Overlay: overlay, Algorithm: v.node.config.Placement, Probe: probe, Seed: v.node.config.Seed}, err
}

func (v overlayView) Load(ctx context.Context, node, query string) (home.LoadReport, error) {
	return call[home.LoadReport](ctx, v.node, node, loadCall, query)
}

func (v overlayView) Review(ctx context.Context, node string, request home.ReviewRequest) (home.Proposal, error) {
	return call[home.Proposal](ctx, v.node, node, reviewCall, request)
}

// probeLife is how long a measurement serves all the queries on a node.
const probeLife = 3 * time.Second

// probeCache keeps many queries from measuring the same pairs. Its zero value is ready to use.
type probeCache struct {
	mu     sync.Mutex
	probes map[[2]string]probe
}

type probe struct {
	rtt time.Duration
	at  time.Time
}

func (c *probeCache) measure(ctx context.Context, m *membership.Membership, pairs []place.Pair) []time.Duration {
	rtts := make([]time.Duration, len(pairs))
	var stale [][2]string
	var positions []int
	c.mu.Lock()
	maps.DeleteFunc(c.probes, func(_ [2]string, p probe) bool { return time.Since(p.at) > probeLife })
	for i, pair := range pairs {
		ordered := [2]string{min(pair.A, pair.B), max(pair.A, pair.B)}
		if known, ok := c.probes[ordered]; ok {
			rtts[i] = known.rtt
		} else {
			stale, positions = append(stale, ordered), append(positions, i)
		}
	}
	c.mu.Unlock()
	if len(stale) == 0 {
		return rtts
	}
	measured := m.Measure(ctx, stale)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.probes == nil {
		c.probes = map[[2]string]probe{}
	}
	for i, rtt := range measured {
		if rtts[positions[i]] = rtt; ctx.Err() == nil {
			c.probes[stale[i]] = probe{rtt, time.Now()}
		}
	}
	return rtts
}
