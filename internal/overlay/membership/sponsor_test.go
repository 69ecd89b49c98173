package membership

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/network"
)

const twoShops = `{defaults: {rtt: 60ms}, nodes: [{name: hq}, {name: mid}, {name: shop, outbound_only: true}, {name: van, outbound_only: true}]}`

func (o *overlay) sponsorOf(name string) string {
	m := o.nodes[name]
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sponsor == nil {
		return ""
	}
	return m.sponsor.peer.name
}

func TestOutboundOnlyNodesReachEachOther(t *testing.T) {
	running(t, twoShops, func(o *overlay) {
		o.echo("shop", "van")
		o.steady(10 * time.Minute)
		if took := o.echo("van", "shop"); took > time.Second {
			o.Errorf("after a long silence, a call took %s", took)
		}
		relays := o.relays("shop", "van")
		if slices.Sort(relays); !slices.Equal(relays, []string{"hq", "mid"}) || o.nodes["shop"].transport.Connected("van") {
			o.Errorf("the relays are %v", relays)
		}
		for _, name := range []string{"hq", "mid"} {
			o.within(time.Second, "the shop dials "+name, func() bool { return o.nodes[name].transport.Connected("shop") })
		}
	})
}

func TestOutboundOnlyNodeIsSeenToGoAndReturn(t *testing.T) {
	running(t, twoShops, func(o *overlay) {
		time.Sleep(5 * time.Minute)
		reconnected := o.reconnected("van", "shop")
		o.crash("shop")
		o.within(time.Minute, "the shop is unreachable", func() bool { return o.allSee("shop", Unreachable) })
		o.start("shop")
		o.within(500*time.Millisecond, "the shop is back", o.allAlive)
		o.within(time.Second, "a node that sent it relayed data is told", reconnected)
		o.steady(2 * time.Minute)
	})
}

func TestOutboundOnlyNodeFindsAnotherSponsor(t *testing.T) {
	running(t, twoShops, func(o *overlay) {
		time.Sleep(5 * time.Minute)
		first := o.sponsorOf("shop")
		o.nodes[first].Close()
		delete(o.nodes, first)
		for range 600 {
			if time.Sleep(100 * time.Millisecond); !o.allAlive() {
				o.Fatal("a node flapped when the sponsor stopped")
			}
		}

		o.start(first)
		time.Sleep(5 * time.Minute)
		second := o.sponsorOf("shop")
		o.crash(second)
		time.Sleep(time.Minute)
		if !o.allAlive() || !o.allSee(second, Unreachable) {
			o.Error("the sponsor was not replaced")
		}
		o.echo(first, "shop")
	})
}

func TestLateNodeHearsOfAnOutboundOnlyNodeFromItsPresentSponsor(t *testing.T) {
	running(t, `{defaults: {rtt: 60ms}, nodes: [{name: hq}, {name: mid}, {name: late}, {name: shop, outbound_only: true}],
  links: [{between: [late, shop], state: down}]}`, func(o *overlay) {
		time.Sleep(time.Minute)
		o.crash(o.sponsorOf("shop"))
		o.crash("shop")
		boot := o.start("shop").transport.Boot()
		time.Sleep(time.Minute)
		for range 10 { // vouches come in any order
			o.crash("late")
			late := o.start("late")
			time.Sleep(time.Second)
			late.mu.Lock()
			if heard := late.peers["shop"].report.boot; heard != boot {
				o.Errorf("it has the report of boot %d, not %d", heard, boot)
			}
			late.mu.Unlock()
		}
	})
}

// billed counts a node's TCP traffic as a carrier would. Every write and read is a packet with IPv4 and TCP headers
// (timestamps included), and is acknowledged by another.
type billed struct {
	network.Network
	bytes *atomic.Int64
}

const tcpHeaders = 52

func (b billed) Dial(ctx context.Context, address string) (net.Conn, error) {
	b.bytes.Add(7 * tcpHeaders) // opening and closing
	conn, err := b.Network.Dial(ctx, address)
	return billedConn{conn, b.bytes}, err
}

type billedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c billedConn) bill(n int, err error) (int, error) {
	c.bytes.Add(int64(n + 2*tcpHeaders*(1+n/1400)))
	return n, err
}

func (c billedConn) Read(b []byte) (int, error)  { return c.bill(c.Conn.Read(b)) }
func (c billedConn) Write(b []byte) (int, error) { return c.bill(c.Conn.Write(b)) }

func TestIdleTraffic(t *testing.T) {
	emulated(t, twoShops, func(o *overlay) {
		var bytes atomic.Int64
		o.wrap = func(name string, n network.Network) network.Network {
			if name == "shop" {
				return billed{n, &bytes}
			}
			return n
		}
		o.startAll()
		time.Sleep(5 * time.Minute)
		bytes.Store(0)
		sent, _ := o.nodes["mid"].transport.Traffic()
		const span, month = time.Hour, 30 * 24 * time.Hour
		o.steady(span)
		megabytes := float64(bytes.Load()) * float64(month/span) / 1e6
		sentSince, _ := o.nodes["mid"].transport.Traffic()
		o.Logf("an outbound-only node: %.1f MB a month; a listening node sends %.0f B/s", megabytes, float64(sentSince-sent)/span.Seconds())
		if megabytes >= 30 {
			o.Errorf("%.1f MB a month", megabytes)
		}
	})
}

// packets counts a node's writes and reads on TCP.
type packets struct {
	network.Network
	count *atomic.Int64
}

func (p packets) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := p.Network.Dial(ctx, address)
	return countedConn{conn, p.count}, err
}

type countedConn struct {
	net.Conn
	count *atomic.Int64
}

func (c countedConn) Read(b []byte) (int, error) {
	defer c.count.Add(1)
	return c.Conn.Read(b)
}

func (c countedConn) Write(b []byte) (int, error) {
	c.count.Add(1)
	return c.Conn.Write(b)
}

func TestFramesOfFiveLinksAndTheirReleasesTakeOnePacketEachWay(t *testing.T) {
	emulated(t, `{defaults: {rtt: 60ms}, nodes: [{name: hq}, {name: shop, outbound_only: true}]}`, func(o *overlay) {
		var count atomic.Int64
		o.wrap = func(_ string, n network.Network) network.Network { return packets{n, &count} }
		o.startAll()
		var conns []*link.Conn
		for range 5 {
			conns = append(conns, o.dial("shop", "hq"))
		}
		const rounds = 60
		for round := range 2 * rounds {
			if round == rounds {
				count.Store(0)
			}
			for _, conn := range conns {
				o.must(conn.Send(o.Context(), make([]byte, 30)))
				time.Sleep(100 * time.Microsecond)
			}
			time.Sleep(10 * time.Second)
			for _, conn := range conns[:min(round, 1)*len(conns)] {
				_, err := conn.Receive(o.Context())
				o.must(err)
			}
		}
		if got := count.Load(); got > 2*rounds+5 {
			o.Errorf("%d rounds took %d packets", rounds, got)
		}
	})
}

func TestDeadNodeIsUnreachableSoonAfterSomebodyAsks(t *testing.T) {
	for _, dead := range []string{"shop", "mid"} {
		for _, asker := range []string{"hq", "van"} {
			running(t, twoShops, func(o *overlay) {
				time.Sleep(10*time.Minute + time.Second)
				if dead == o.sponsorOf(asker) {
					dead = "shop"
				}
				o.crash(dead)
				ctx, cancel := context.WithTimeout(o.Context(), 2*time.Second)
				defer cancel()
				_, _ = o.nodes[asker].transport.Call(ctx, dead, "echo", nil)
				o.within(15*time.Second, asker+" misses "+dead, func() bool {
					member, _ := o.nodes[asker].Member(dead)
					return member.State == Unreachable
				})
			})
		}
	}
}
