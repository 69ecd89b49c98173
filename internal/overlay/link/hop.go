package link

import (
	"time"

	"github.com/weirstream/weir/internal/schedule"
)

const (
	hopSlack       = 80 * time.Millisecond // the queue that control messages may meet in a neighbour's socket
	packetOverhead = 56                    // the transport's framing and encryption
	checkEvery     = 20 * time.Millisecond
	maxWaiting     = 64 // small packets held for a neighbour while it connects
	connectWait    = 3 * time.Second
	gatherWait     = 2 * time.Millisecond // a small packet waits for those of a neighbour's other Conns, to share a write
)

// hop is this node's side of the connection to one neighbour.
type hop struct {
	name      string
	connected bool
	checkedAt time.Time
	lostAt    time.Time // when it was first found not to be connected
	waiting   []packet
	waitingAt time.Time

	conns   int // open ones that use it
	held    bool
	window  window
	probes  backoff
	pacedAt time.Time // when it last had room, and the uplink had none
	owed    uint64    // the number to acknowledge, or 0

	fair schedule.Fair // among the paths and relay queues that use it
	flow schedule.Flow // its own place in the uplink's queue
}

func (c *core) hop(name string) *hop {
	h := c.hops[name]
	if h == nil {
		h = &hop{name: name, window: newWindow(hopSlack)}
		c.hops[name] = h
	}
	return h
}

// check asks the transport about a neighbour, which also makes it connect.
func (c *core) check(now time.Time, h *hop) {
	if now.Sub(h.checkedAt) >= checkEvery {
		h.checkedAt = now
		c.setConnected(now, h, c.transport.Connected(h.name))
	}
}

func (c *core) setConnected(now time.Time, h *hop, connected bool) {
	h.connected = connected
	if !connected {
		h.window.forget()
		if h.lostAt.IsZero() {
			h.lostAt = now
		}
		return
	}
	waiting := h.waiting
	h.lostAt, h.waiting = time.Time{}, nil
	for _, p := range waiting {
		c.transmit(now, h, p, false)
	}
}

// transmit hands a packet to the transport now. Only a numbered one takes room in the window.
func (c *core) transmit(now time.Time, h *hop, p packet, numbered bool) {
	if numbered {
		p.number = h.window.sent + 1
	}
	p.ack, h.owed = h.owed, 0
	data := p.encode()
	if h.conns > 1 {
		p.wait = max(p.wait, gatherWait)
	}
	if !c.transport.SendData(h.name, data, p.wait, numbered || p.answered) {
		c.setConnected(now, h, false)
		if !numbered && p.holds != holdsNothing && len(h.waiting) < maxWaiting {
			h.waiting, h.waitingAt = append(h.waiting, p), now
		}
		return
	}
	size := len(data) + packetOverhead
	if c.uplink.Brimming(now) {
		c.spareAt = now
	}
	c.uplink.Spend(now, float64(size))
	c.pace.Add(now, float64(size))
	c.control.ours += int64(size)
	if numbered {
		h.window.send(now, size)
	}
}

// tendHop recovers a window whose packets or acknowledgements were lost. It reports whether the hop needs more care.
func (c *core) tendHop(now time.Time, h *hop) bool {
	if len(h.waiting) > 0 {
		if c.check(now, h); now.Sub(h.waitingAt) > connectWait {
			h.waiting = nil
		}
	}
	switch {
	case h.window.silent(now, time.Minute):
		h.window.forget()
	case !h.window.silent(now, h.window.patience()):
		h.probes = backoff{}
	case h.probes.due(now, leastPatience, longestRetry):
		c.transmit(now, h, packet{}, true)
	}
	return h.window.inFlight > 0 || len(h.waiting) > 0
}

// sendFrame sends one of a stream's frames, which holds payload bytes of messages, on a path.
func (c *core) sendFrame(now time.Time, s *stream, p *path, f frame, payload int) {
	out, ok := c.wrap(s.peer, p.hop, f)
	if !ok {
		return
	}
	if p.relayed && f.kind != frameAck {
		out.holds, out.label = holdsOnward, label{uint32(s.id), s.pathWeight(now, p), s.options.Query, payload}
	}
	out.wait, out.answered = f.wait, f.kind == frameData || f.kind == frameClose
	c.transmit(now, p.hop, out, f.kind == frameData && len(f.data) > 0)
}

// wrap makes the packet that takes a frame to a peer by way of a neighbour.
func (c *core) wrap(peer string, h *hop, f frame) (packet, bool) {
	if h.name == peer {
		return packet{holds: holdsFrame, body: f.encode()}, true
	}
	sealed, err := c.transport.Seal(peer, f.encode())
	if err != nil {
		c.log.Debug("cannot seal a frame", "peer", peer, "error", err)
	}
	return packet{holds: holdsUrgent, node: peer, body: sealed}, err == nil
}
