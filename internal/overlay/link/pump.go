package link

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/schedule"
)

const (
	uplinkShare = 0.98 // the rest lets a queue that has formed drain
	uplinkBurst = 100 * time.Millisecond
	slackTurns  = 6 // segments that a flow may save up
)

// bid is the best claim on one hop: a stream's path, or a relay queue.
type bid struct {
	hop    *hop
	flow   *schedule.Flow
	stream *stream
	path   *path
	queue  *relayQueue
	weight float64 // of all that claim the hop
}

func (c *core) activate(s *stream) {
	if !s.active && s.out.ready() {
		s.active, c.active = true, append(c.active, s)
	}
}

// pump sends while windows and the uplink allow. It returns how long the uplink makes it wait, or 0.
// Each hop is shared by weight among its flows, and the uplink among hops by the sums of those weights.
func (c *core) pump(now time.Time) time.Duration {
	for {
		c.collectBids(now)
		if len(c.bids) == 0 {
			return 0
		}
		if wait := c.uplink.Wait(now); wait > 0 {
			for _, b := range c.bids {
				b.hop.pacedAt = now
			}
			return wait
		}
		best := &c.bids[0]
		for i := range c.bids {
			b := &c.bids[i]
			if b.hop.flow.Weight = b.weight; c.fair.Start(&b.hop.flow) < c.fair.Start(&best.hop.flow) {
				best = b
			}
		}
		c.serve(now, *best)
	}
}

func (c *core) collectBids(now time.Time) {
	clear(c.bids)
	c.bids = c.bids[:0]
	c.active = slices.DeleteFunc(c.active, func(s *stream) bool {
		if s.active = s.out.ready(); !s.active {
			s.waitingFrom = time.Time{}
			return true
		}
		if s.waitingFrom.IsZero() {
			s.waitingFrom = now
		}
		if p := s.choosePath(now); p != nil {
			given := c.weights[FlowID{c.self, p.hop.name, uint32(s.id)}]
			p.flow.Weight = cmp.Or(given, s.pathWeight(now, p))
			c.enter(bid{hop: p.hop, flow: &p.flow, stream: s, path: p, weight: cmp.Or(given, s.weight())})
		}
		return false
	})
	for _, q := range c.relays {
		if len(q.packets) > 0 && q.hop.connected && q.hop.window.hasRoom() {
			q.flow.Weight = cmp.Or(c.weights[q.FlowID], q.packets[0].label.weight)
			c.enter(bid{hop: q.hop, flow: &q.flow, queue: q, weight: q.flow.Weight})
		}
	}
}

func (c *core) enter(b bid) {
	for i := range c.bids {
		if best := &c.bids[i]; best.hop == b.hop {
			total := best.weight + b.weight
			if b.hop.fair.Start(b.flow) < b.hop.fair.Start(best.flow) {
				*best = b
			}
			best.weight = total
			return
		}
	}
	c.bids = append(c.bids, b)
}

func (c *core) serve(now time.Time, b bid) {
	size := b.hop.window.segment()
	if rate := c.uplink.Rate(); rate > 0 {
		size = min(size, max(int(rate*segmentTime.Seconds()), minSegment))
	}
	// A whole window can open at once, and be filled by whichever flow has bytes at hand.
	b.hop.fair.Slack, c.fair.Slack = float64(max(slackTurns*size, min(2*b.hop.window.size, 16*slackTurns*size))), float64(slackTurns*size)
	if b.queue != nil {
		size = c.forward(now, b.queue)
	} else {
		size = c.sendSegment(now, b.stream, b.path, size)
	}
	b.hop.fair.Serve(b.flow, float64(size+packetOverhead))
	c.fair.Serve(&b.hop.flow, float64(size+packetOverhead))
}

func (c *core) sendSegment(now time.Time, s *stream, p *path, size int) int {
	if p.relayed {
		size = min(size, 2*p.window.segment())
	}
	seg := s.out.next(size)
	f := s.frame(frameData)
	f.seq, f.offset, f.data = p.window.send(now, len(seg.data)), seg.offset, seg.data
	c.carry(now, s, p, f, seg)
	if s.hasRoom(now) {
		s.writable.Fire()
	}
	return len(seg.data)
}

// carry sends the frame that holds a segment, and remembers it until it has arrived.
func (c *core) carry(now time.Time, s *stream, p *path, f frame, seg *segment) {
	p.carrying = append(p.carrying, carried{f.seq, seg})
	if s.tunnel {
		seg.payload = 0
	} else {
		p.pace.Add(now, float64(len(seg.data)))
	}
	c.sendFrame(now, s, p, f, seg.payload)
	if p.hop.connected {
		c.count(now, Traffic{Query: s.options.Query, To: p.hop.name}, int64(seg.payload))
	} else {
		p.fail(&s.out)
	}
}

// control follows what the transport sends besides the endpoint's packets.
type control struct {
	ours    int64 // bytes given to the transport
	charged int64 // the rest, as far as the uplink has paid for it
	at      time.Time
}

// chargeControl takes control messages out of the uplink's budget, so that data makes room for them.
func (c *core) chargeControl(now time.Time) {
	if c.uplink.Rate() == 0 {
		return
	}
	sent, _ := c.transport.Traffic()
	switch extra := sent - c.control.ours - c.control.charged; {
	case now.Sub(c.control.at) > time.Second: // no data was competing
		c.control.charged += extra
	case extra > 0:
		c.uplink.Spend(now, float64(extra))
		c.pace.Add(now, float64(extra))
		c.control.charged += extra
	default: // our packets are still on their way to the socket, or were lost with a connection
		c.control.charged += extra / 200
	}
	c.control.at = now
}
