package link

import (
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/wake"
)

const (
	busyTick      = 50 * time.Millisecond
	tombstoneLife = time.Minute // a closed Conn is remembered, so that a late frame cannot open it again
	closingLife   = 7 * 24 * time.Hour
	closingRetry  = 30 * time.Second
	noiseMemory   = 3 * time.Second
	maxNoise      = 600 * time.Millisecond
	maxStreams    = 1 << 16
)

// core is the protocol. It is single-threaded, never blocks, and takes the time as an argument.
type core struct {
	self      string
	boot      uint32
	transport Transport
	log       *slog.Logger
	accept    func(*stream)

	streams    []*stream // towards other nodes, open or lately closed
	index      map[streamKey]*stream
	active     []*stream // those with a segment to send
	hops       map[string]*hop
	relays     []*relayQueue
	relayIndex map[FlowID]*relayQueue
	relayed    int // bytes in them

	uplink  schedule.Bucket
	spareAt time.Time // when the uplink's budget last went unused
	pace    schedule.Meter
	fair    schedule.Fair
	noise   time.Duration // what late wake-ups can add to a round trip
	noiseAt time.Time
	control control
	bids    []bid
	weights map[FlowID]float64  // these stand in for the flows' own
	traffic map[Traffic]counter // keys have no Bytes
}

func (c *core) add(s *stream) {
	c.pathThrough(s, s.peer)
	c.streams, c.index[s.streamKey] = append(c.streams, s), s
}

func (c *core) dial(now time.Time, s *stream) {
	c.add(s)
	s.unconfirmed = true
	c.tend(now, s)
	if s.tunnel && len(s.paths) == 2 {
		s.paths[1].down = false // with no choice to make, bytes need not wait for the probe
	}
}

func (c *core) write(now time.Time, s *stream, message []byte, wait time.Duration) {
	s.sent += int64(len(message))
	switch {
	case s.twin != nil:
		s.twin.in.put(message)
		s.twin.readable.Fire()
	case wait > 0 && s.mayBeLazy(message):
		c.writeLazily(now, s, message, wait)
	default:
		s.out.add(message)
		s.hurry(now)
		c.activate(s)
	}
}

func (c *core) read(now time.Time, s *stream) []byte {
	message := s.in.take(now)
	s.received += int64(len(message))
	if s.twin != nil {
		s.twin.delivered.Add(now, float64(len(message)))
		s.twin.writable.Fire()
	} else if s.err == nil && s.in.hasNews(now) {
		c.sendFrame(now, s, s.heard, s.acknowledgement(now, s.heard), 0)
	}
	return message
}

func (c *core) close(now time.Time, s *stream, reason string) {
	if s.err != nil {
		return
	}
	s.end(now, reason)
	if s.twin != nil {
		s.twin.end(now, reason)
		return
	}
	s.search, s.searches = backoff{}, 0
	s.closing = s.boot != 0 || slices.ContainsFunc(s.paths, func(p *path) bool { return p.window.sent > 0 })
	c.repeatClose(now, s)
	s.closing = s.closing && !s.tunnel // the session inside has keep-alives
}

// repeatClose repeats a close until the peer confirms it, since an idle peer has no other way to learn of it.
func (c *core) repeatClose(now time.Time, s *stream) {
	again := s.search.wait > 0
	if !s.closing || !s.search.due(now, leastPatience, closingRetry) {
		return
	}
	var relays []*path
	if again {
		relays = c.candidates(s)
	}
	f := s.frame(frameClose)
	f.data = []byte(s.reason)
	for _, p := range s.paths {
		if s.mayUse(p) && (!p.relayed || p.live()) || slices.Contains(relays, p) {
			c.sendFrame(now, s, p, f, 0)
		}
	}
}

// receive takes a packet from a neighbour.
func (c *core) receive(now time.Time, neighbour string, data []byte) {
	p, err := decodePacket(data)
	if err != nil {
		c.log.Debug("dropped a link packet that is damaged or of another version", "from", neighbour)
		return
	}
	h := c.hop(neighbour)
	c.setConnected(now, h, true)
	h.window.noise = c.noise
	h.window.acknowledge(now, p.ack)
	h.owed = p.number
	switch p.holds {
	case holdsFrame:
		c.takeFrame(now, neighbour, h, p.body)
	case holdsOnward, holdsUrgent:
		c.relay(now, neighbour, p)
	case holdsRelayed:
		if plain, err := c.transport.Unseal(p.node, p.body); err == nil {
			c.takeFrame(now, p.node, h, plain)
		}
	}
	if h.owed != 0 {
		c.transmit(now, h, packet{}, false)
	}
}

func (c *core) takeFrame(now time.Time, peer string, h *hop, data []byte) {
	f, err := decodeFrame(data)
	if err != nil {
		return
	}
	key := streamKey{peer, f.conn}
	s := c.index[key]
	if s == nil && f.boot == 0 && f.kind != frameAck && f.kind != frameGone && len(c.streams) < maxStreams {
		s = newStream(now, key, Options{}, f.tunnel)
		s.boot = c.boot
		c.add(s)
		if f.kind != frameClose {
			c.accept(s)
		}
	}
	if s != nil {
		c.takeFor(now, s, h, f)
	}
	if f.kind == frameGone || s != nil && s.err == nil {
		return
	}
	gone := frame{kind: frameGone, conn: f.conn, boot: f.boot, data: []byte(c.self + " has restarted, or closed it")}
	if s != nil {
		gone.data = []byte(s.reason)
	}
	if p, ok := c.wrap(peer, h, gone); ok {
		if p.holds == holdsUrgent {
			p.holds = holdsOnward // a reason can be long
		}
		c.transmit(now, h, p, false)
	}
}

func (c *core) takeFor(now time.Time, s *stream, h *hop, f frame) {
	if f.kind == frameClose || f.kind == frameGone {
		s.end(now, string(f.data))
		s.closing, s.closedAt = false, now
	}
	if s.err != nil {
		return
	}
	if s.boot == 0 {
		s.boot = f.boot
	}
	var err error
	switch p := c.pathThrough(s, h.name); {
	case f.boot != 0 && f.boot != s.boot:
		c.close(now, s, "the accepting node has restarted")
	case f.kind == frameAck:
		p.window.noise = 2 * c.noise
		err = s.takeAck(now, p, f)
		if len(s.out.lost) > 0 {
			s.hurry(now)
		}
		c.activate(s)
	default:
		if err = s.takeData(now, p, f); err == nil {
			ack := s.acknowledgement(now, p)
			if f.kind == frameLazy && s.in.arrived > f.offset {
				ack.wait = lazyAckWait
			}
			c.sendFrame(now, s, p, ack, 0)
		}
	}
	if err != nil {
		c.close(now, s, err.Error())
	}
}

// reconnected asks a peer about every Conn: it may have restarted, and the old connection may have lost packets.
func (c *core) reconnected(now time.Time, peer string) {
	h := c.hops[peer]
	if h == nil {
		return
	}
	h.window.forget()
	h.checkedAt = time.Time{}
	c.check(now, h)
	for _, s := range c.streams {
		if s.peer != peer && !slices.ContainsFunc(s.paths, func(p *path) bool { return p.hop == h }) {
			continue
		}
		s.search, s.searches = backoff{}, 0
		if s.err != nil || s.peer != peer && !s.waiting() {
			continue
		}
		if !s.waiting() {
			s.movedAt = now
		}
		s.unconfirmed = true
		for _, p := range s.paths {
			if p.hop.connected && s.mayUse(p) && (p.hop == h || !p.down) {
				c.probe(now, s, p)
			}
		}
	}
}

// wokeLate takes the lateness of a timer. Every goroutine on a packet's way may be as late.
func (c *core) wokeLate(now time.Time, late time.Duration) {
	kept := math.Exp(-now.Sub(c.noiseAt).Seconds() / noiseMemory.Seconds())
	c.noise, c.noiseAt = max(time.Duration(kept*float64(c.noise)), min(3*late, maxNoise)), now
}

// tick does all that depends on time alone, and returns how soon to call it again.
func (c *core) tick(now time.Time) time.Duration {
	c.chargeControl(now)
	c.holdHops()
	c.streams = slices.DeleteFunc(c.streams, func(s *stream) bool {
		age := now.Sub(s.closedAt)
		forgotten := s.err != nil && (age >= closingLife || age >= tombstoneLife && !s.closing)
		if forgotten {
			delete(c.index, s.streamKey)
		}
		return forgotten
	})
	next := wake.Never
	for _, s := range c.streams {
		if wait := c.tendStream(now, s); wait > 0 {
			next = min(next, max(wait, busyTick))
		}
	}
	c.tendRelays(now)
	for _, h := range c.hops {
		if c.tendHop(now, h) || len(c.relays) > 0 {
			next = busyTick
		}
	}
	return next
}

// tendStream is tick for one stream.
func (c *core) tendStream(now time.Time, s *stream) time.Duration {
	if s.err == nil && !s.hurryAt.IsZero() && !now.Before(s.hurryAt) {
		s.hurry(now)
	}
	switch {
	case s.closing:
		c.repeatClose(now, s)
		return s.search.next.Sub(now)
	case s.err != nil:
		return tombstoneLife - now.Sub(s.closedAt)
	case s.waiting():
		c.tend(now, s)
		c.activate(s)
		return busyTick
	case s.rest(now):
		return leastPatience
	case !s.hurryAt.IsZero():
		return s.hurryAt.Sub(now)
	}
	return 0
}

// holdHops counts the open Conns on each hop, and has the transport stay connected where there are any.
func (c *core) holdHops() {
	for _, h := range c.hops {
		h.conns = 0
	}
	for _, s := range c.streams {
		for _, p := range s.paths {
			if s.err == nil && !p.down && p.seen+p.window.sent > 0 {
				p.hop.conns++
			}
		}
	}
	for _, h := range c.hops {
		if hold := h.conns > 0; hold != h.held {
			h.held = hold
			c.transport.Hold(h.name, hold)
		}
	}
}
