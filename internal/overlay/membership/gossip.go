package membership

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// memberlist wants an IP address for every node. Packets are routed by name, so all have this one, which is
	// reserved for examples and never dialled.
	nominalIP   = "192.0.2.1"
	nominalPort = 1

	methodGossip = "membership.gossip"
	gossipEvery  = 250 * time.Millisecond

	rejoinAfter = 5 * time.Second
	doubtWithin = 6 * time.Second
	detourEvery = time.Minute
	// A node gossips a change of its coordinate or load at most once in this time for each member,
	// which bounds the whole overlay's rate.
	reportEvery    = 300 * time.Millisecond
	minReportEvery = 5 * time.Second
)

// gossip runs memberlist while the overlay is large, and is its network and its delegate. memberlist calls it with its
// own locks held, so the membership never calls memberlist with Membership.mu held.
type gossip struct {
	m        *Membership
	due      wake.Signal
	running  atomic.Bool
	packetAt atomic.Int64 // the last that came by UDP
	packets  chan *memberlist.Packet
	streams  chan net.Conn

	// Guarded by Membership.mu.
	detourAt instant // when it may next open a session
	askAt    instant
}

func (m observer) Posted(packet []byte, udp bool) {
	if udp {
		m.gossip.packetAt.Store(int64(m.transport.Now()))
	}
	if m.gossip.running.Load() {
		select {
		case m.gossip.packets <- &memberlist.Packet{Buf: packet, From: &net.UDPAddr{IP: net.ParseIP(nominalIP), Port: nominalPort}, Timestamp: time.Now()}:
		default:
		}
	}
}

// serve gives memberlist one of its streams. Each is one request and one answer, so it travels as a call.
func (g *gossip) serve(ctx context.Context, _ string, request []byte) ([]byte, error) {
	if !g.running.Load() {
		return nil, errors.New("this node does not gossip")
	}
	ours, theirs := net.Pipe()
	context.AfterFunc(ctx, func() { ours.Close() })
	select {
	case g.streams <- theirs:
	default:
		return nil, errors.New("too much gossip is waiting")
	}
	if _, err := ours.Write(request); err != nil {
		return nil, err
	}
	return io.ReadAll(ours)
}

// gossipCall is the other end of serve. memberlist writes its request at once, and then reads.
type gossipCall struct {
	net.Conn // has no use but its addresses and deadlines
	call     func(request []byte) ([]byte, error)
	answer   bytes.Reader
}

func (c *gossipCall) Read(b []byte) (int, error) { return c.answer.Read(b) }

func (c *gossipCall) Write(request []byte) (int, error) {
	answer, err := c.call(request)
	c.answer.Reset(answer)
	return len(request), err
}

func (m *Membership) gossipLoop() {
	for wake.Wait(m.ctx, m.gossip.due, wake.Never) {
		if m.needsGossip() {
			m.runGossip()
		}
	}
}

func (m *Membership) runGossip() {
	m.gossip.running.Store(true)
	defer m.gossip.running.Store(false)
	list, err := m.startGossip()
	if err != nil {
		m.log.Error("cannot start gossip", "error", err)
		return
	}
	defer m.stopGossip(list)
	var told report
	for toldAt := m.transport.Now(); wake.Wait(m.ctx, m.gossip.due, time.Second) && m.needsGossip(); {
		if name := m.nextIntroduction(); name != "" {
			if _, err := list.Join([]string{name + "/" + nominalIP}); err != nil {
				m.log.Debug("cannot exchange gossip", "peer", name, "error", err)
			}
			m.gossip.due.Fire()
		}
		m.mu.Lock()
		own, interval := m.self.report, max(minReportEvery, reportEvery*time.Duration(m.active))
		m.mu.Unlock()
		if m.transport.Now() > toldAt+interval && own.differs(told) {
			told, toldAt = own, m.transport.Now()
			_ = list.UpdateNode(time.Nanosecond) // it fails only in that it does not wait for the broadcast
		}
	}
}

func (m *Membership) stopGossip(list *memberlist.Memberlist) {
	_ = list.Shutdown() // it fails only if the transport does
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.peers {
		p.gossiping = false
	}
}

func (m *Membership) needsGossip() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.small() && slices.ContainsFunc(m.members, func(p *peer) bool { return p != m.self && p.listening() })
}

// nextIntroduction returns a peer to exchange all gossip with: one that has a session though memberlist does not count
// it as alive, or any, if some member is about to be given up. A broadcast can miss a node.
func (m *Membership) nextIntroduction() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, inDoubt := m.transport.Now(), false
	var neighbours []*peer
	for _, p := range m.members {
		if s := m.best(p); s != nil && s.Confirmed() && p.listening() && now > p.joinAt {
			if !p.gossiping {
				p.joinAt = now + rejoinAfter
				return p.name
			}
			neighbours = append(neighbours, p)
		}
		inDoubt = inDoubt || p != m.self && p.state == Alive && p.aliveUntil < now+doubtWithin && !p.evidence.holds()
	}
	if !inDoubt || len(neighbours) == 0 || now < m.gossip.askAt {
		return ""
	}
	m.gossip.askAt = now + doubtWithin/3 + 3*m.transport.Lag()
	return neighbours[m.random.IntN(len(neighbours))].name
}

// mayGossipWith rations the sessions that gossip opens. memberlist asks for one at every probe that times out,
// which is worth it only where UDP does not work at all.
func (m *Membership) mayGossipWith(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, now := m.other(name), m.transport.Now()
	switch {
	case p == nil:
		return false
	case m.best(p) != nil:
		return true
	case m.transport.Lag() > transport.OverloadLag, now < max(m.gossip.detourAt, rejoinAfter) && now < instant(m.gossip.packetAt.Load())+2*rejoinAfter:
		return false
	}
	m.gossip.detourAt = now + detourEvery
	return true
}

func (m *Membership) startGossip() (*memberlist.Memberlist, error) {
	c := memberlist.DefaultLANConfig()
	c.Name, c.BindPort, c.RequireNodeNames = m.id.Name(), nominalPort, true
	c.Transport, c.Delegate, c.Events = m.gossip, m.gossip, m.gossip
	c.Logger = slog.NewLogLogger(m.log.With("from", "gossip").Handler(), slog.LevelDebug)
	// Slow enough for a satellite link, and a failure is still known in about ten seconds.
	c.ProbeInterval, c.ProbeTimeout = 2*time.Second, time.Second
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 3, 2, 3
	c.RetransmitMult, c.GossipInterval = 3, gossipEvery
	c.UDPBufferSize = 1200      // with the seal and the name, it fits any IPv6 path
	c.EnableCompression = false // its LZW tables cost more than these small packets save
	return memberlist.Create(c)
}

func (g *gossip) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.ParseIP(nominalIP).To4(), nominalPort, nil
}

func (g *gossip) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *gossip) StreamCh() <-chan net.Conn           { return g.streams }
func (g *gossip) Shutdown() error                     { return nil }

func (g *gossip) WriteTo(packet []byte, address string) (time.Time, error) {
	return g.WriteToAddress(packet, memberlist.Address{Addr: address})
}

func (g *gossip) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	return g.DialAddressTimeout(memberlist.Address{Addr: address}, timeout)
}

func (g *gossip) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	g.m.transport.Post(to.Name, bytes.Clone(packet))
	return time.Now(), nil
}

func (g *gossip) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	if !g.m.mayGossipWith(to.Name) {
		return nil, errors.New("there is no connection to spare")
	}
	pipe, _ := net.Pipe()
	return &gossipCall{Conn: pipe, call: func(request []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(g.m.ctx, timeout)
		defer cancel()
		return g.m.transport.Call(ctx, to.Name, methodGossip, request)
	}}, nil
}

func (g *gossip) NodeMeta(int) []byte {
	g.m.mu.Lock()
	defer g.m.mu.Unlock()
	var w wire.Writer
	g.m.self.report.write(&w)
	return w.Data
}

func (g *gossip) NotifyJoin(node *memberlist.Node)   { g.note(node, true) }
func (g *gossip) NotifyUpdate(node *memberlist.Node) { g.note(node, true) }
func (g *gossip) NotifyLeave(node *memberlist.Node)  { g.note(node, false) }

func (g *gossip) note(node *memberlist.Node, alive bool) {
	g.m.mu.Lock()
	defer g.m.mu.Unlock()
	if p := g.m.rumoured(node.Name); p != nil {
		if p.gossiping != alive {
			p.gossiping = alive
			g.m.nudge.Fire()
		}
		if alive {
			g.m.learn(p, readReport(&wire.Reader{Data: node.Meta}))
		}
	}
}

// Gossip carries only reports. Records and vouches spread over sessions.
func (g *gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (g *gossip) NotifyMsg([]byte)                {}
func (g *gossip) LocalState(bool) []byte          { return nil }
func (g *gossip) MergeRemoteState([]byte, bool)   {}
