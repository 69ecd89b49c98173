package link

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/schedule"
)

// A path's window keeps its queue here short. These bounds only meet senders that ignore theirs.
const (
	maxRelayQueue = 2 * maxWindow
	maxRelayed    = 64 << 20
	maxRelayFlows = 4096
	maxUrgent     = 256 // bytes in a frame that may pass the queue
	relayOverhead = 128 // what holding a packet costs beyond its body
)

// relayQueue holds one path's sealed frames on their way through this node.
type relayQueue struct {
	FlowID
	hop     *hop
	flow    schedule.Flow
	packets []packet
	bytes   int
	pace    schedule.Meter
	usedAt  time.Time
}

func (c *core) relay(now time.Time, from string, p packet) {
	// Only a member can be sealed for, so this keeps made-up names out of the tables.
	if _, known := c.hops[p.node]; !known {
		if _, err := c.transport.Seal(p.node, nil); err != nil || p.node == c.self {
			return
		}
	}
	h, key := c.hop(p.node), FlowID{from, p.node, p.label.flow}
	onward := packet{holds: holdsRelayed, node: from, label: p.label, body: p.body}
	if p.holds == holdsUrgent {
		if len(p.body) <= maxUrgent {
			c.transmit(now, h, onward, false)
		}
		return
	}
	q := c.relayIndex[key]
	if q == nil {
		if len(c.relays) >= maxRelayFlows {
			return
		}
		q = &relayQueue{FlowID: key, hop: h}
		c.relayIndex[key], c.relays = q, append(c.relays, q)
	}
	if size := len(p.body) + relayOverhead; q.bytes+size <= maxRelayQueue && c.relayed+size <= maxRelayed {
		q.packets, q.bytes, c.relayed = append(q.packets, onward), q.bytes+size, c.relayed+size
	}
	q.usedAt = now
	c.check(now, h)
}

func (c *core) forward(now time.Time, q *relayQueue) int {
	p := q.packets[0]
	size := len(p.body) + relayOverhead
	q.packets[0], q.packets, q.bytes, c.relayed = packet{}, q.packets[1:], q.bytes-size, c.relayed-size
	q.usedAt = now
	q.pace.Add(now, float64(p.label.bytes))
	c.transmit(now, q.hop, p, true)
	c.count(now, Traffic{Query: p.label.query, To: q.Next, Relayed: true}, int64(p.label.bytes))
	return len(p.body)
}

// tendRelays drops the queues that are unused, or that lead nowhere: their senders find the loss and send again.
func (c *core) tendRelays(now time.Time) {
	c.relays = slices.DeleteFunc(c.relays, func(q *relayQueue) bool {
		if len(q.packets) > 0 {
			c.check(now, q.hop)
		}
		flowing := len(q.packets) > 0 && q.hop.connected && !q.hop.window.silent(now, 3*q.hop.window.patience())
		if flowing || now.Sub(q.usedAt) < connectWait {
			return false
		}
		delete(c.relayIndex, q.FlowID)
		c.relayed -= q.bytes
		return true
	})
}
