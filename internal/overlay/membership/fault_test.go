package membership

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestHalfReachableNodeMakesNobodyFlap(t *testing.T) {
	for name, c := range map[string]string{"listening": "{name: c}", "outbound-only": "{name: c, outbound_only: true}"} {
		t.Run(name, func(t *testing.T) {
			running(t, `{defaults: {rtt: 40ms}, nodes: [{name: a}, {name: b}, `+c+`], links: [{between: [b, c], state: down}]}`, func(o *overlay) {
				if took := o.echo("b", "c"); took > time.Second {
					o.Errorf("the first relayed call took %s", took)
				}
				o.steady(10 * time.Minute)
				o.echo("c", "b")
				if relays := o.relays("b", "c"); !slices.Equal(relays, []string{"a"}) || o.nodes["b"].transport.Connected("c") {
					o.Errorf("b reaches c directly, or through %v", relays)
				}
				o.link("b", "c", emulate.Up)
				o.within(time.Minute, "a direct connection", func() bool { return o.nodes["b"].transport.Connected("c") })
			})
		})
	}
}

// firewall lets nothing in, though its node advertises an address.
type firewall struct{ network.Network }

func (f firewall) Listen(address string) (net.Listener, error) {
	l, err := f.Network.Listen(address)
	return deafListener{l}, err
}

func (f firewall) ListenPacket(address string) (net.PacketConn, error) {
	c, err := f.Network.ListenPacket(address)
	return deafPort{c}, err
}

type deafListener struct{ net.Listener }

func (l deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return nil, errors.Join(errors.New("blocked"), conn.Close())
}

type deafPort struct{ net.PacketConn }

func (p deafPort) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		if _, _, err := p.PacketConn.ReadFrom(b); err != nil {
			return 0, nil, err
		}
	}
}

func TestFirewalledNodeStaysAlive(t *testing.T) {
	for _, others := range []int{2, smallOverlay} {
		emulated(t, `{defaults: {rtt: 40ms}, nodes: [`+manyNodes(others)+`{name: c}]}`, func(o *overlay) {
			o.wrap = func(name string, n network.Network) network.Network {
				if name == "c" {
					return firewall{n}
				}
				return n
			}
			o.startAll()
			o.steady(time.Minute)
			for name := range o.nodes {
				o.echo(name, "c")
			}
		})
	}
}

func TestNewConnectionWinsOverOneThatLingers(t *testing.T) {
	emulated(t, `{defaults: {rtt: 40ms}, nodes: [{name: hq}, {name: a}, {name: elsewhere}]}`, func(o *overlay) {
		hq := o.found("hq")
		var calls atomic.Int64
		count := func(context.Context, string, []byte) ([]byte, error) { calls.Add(1); return nil, nil }
		o.join("a", o.token(false, nil)).transport.Serve("count", count)
		time.Sleep(10 * time.Second)
		reconnected := o.reconnected("hq", "a")
		o.crash("a")
		lost := make(chan error)
		go func() {
			_, err := hq.transport.Call(o.Context(), "a", "count", nil)
			lost <- err
		}()
		began := time.Now()
		o.startOn("a", "elsewhere").transport.Serve("count", count)
		o.refused(<-lost, "it restarted")
		_, err := hq.transport.Call(o.Context(), "a", "count", nil)
		o.must(err)
		// The old connection has 4 s and three round trips in which to show that the new one is a clone's.
		// The link asks for itself, and its answer may come just after the call's.
		const limit = 4120*time.Millisecond + 200*time.Millisecond
		took := time.Since(began)
		time.Sleep(limit - took)
		if took > limit || calls.Load() != 1 || !reconnected() {
			o.Errorf("after %s: %d calls ran, and reconnected is %t", took, calls.Load(), reconnected())
		}
		o.within(time.Second, "the new address is known", func() bool {
			member, _ := hq.catalog.Member("a")
			return member.Site.Address == o.net.Address("elsewhere")
		})
	})
}

func TestSlowSaturatedLinkJoinsAndComesBack(t *testing.T) {
	emulated(t, `{nodes: [{name: hq}, {name: ship}], links: [{between: [hq, ship], rtt: 700ms, bandwidth: 128kbit}]}`, func(o *overlay) {
		for from, to := range map[string]string{"hq": "ship", "ship": "hq"} {
			o.saturate(from, to)
		}
		time.Sleep(10 * time.Second)
		o.found("hq")
		o.join("ship", o.token(false, nil))
		o.within(time.Minute, "connected", func() bool { return o.nodes["ship"].transport.Connected("hq") && o.allAlive() })
		o.echo("ship", "hq")
		o.steady(2 * time.Minute)
		o.link("hq", "ship", emulate.Down)
		time.Sleep(time.Minute)
		if !o.allSee("ship", Unreachable) || !o.allSee("hq", Unreachable) {
			o.Error("the cut was not noticed")
		}
		o.link("hq", "ship", emulate.Up)
		o.within(time.Minute, "connected again", func() bool { return o.nodes["ship"].transport.Connected("hq") && o.allAlive() })
		o.echo("hq", "ship")
	})
}

// saturate keeps a link's queue full with other traffic until the network closes.
func (o *overlay) saturate(from, to string) {
	listener, err := o.net.Node(to).Listen(":9")
	o.must(err)
	host, _, _ := net.SplitHostPort(o.net.Address(to))
	sender, err := o.net.Node(from).Dial(o.Context(), host+":9")
	o.must(err)
	receiver, err := listener.Accept()
	o.must(err)
	for _, move := range []func([]byte) (int, error){sender.Write, receiver.Read} {
		go func() {
			for buffer := make([]byte, 8<<10); ; {
				if _, err := move(buffer); err != nil {
					return
				}
			}
		}()
	}
}

func TestCutLinkFallsBackToARelay(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		time.Sleep(20 * time.Second)
		o.link("hq", "b", emulate.Down)
		o.steady(7 * time.Second)
		if took := o.echo("hq", "b"); took > 3*time.Second || o.nodes["hq"].transport.Connected("b") {
			o.Errorf("a call took %s", took)
		}
		o.steady(time.Minute)
	})
}

func TestGoodbyeAndRestartShowAtOnce(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		time.Sleep(20 * time.Second)
		o.nodes["b"].Close()
		o.within(200*time.Millisecond, "b is gone", func() bool { return o.allSee("b", Unreachable) })
		o.start("b")
		o.within(time.Second, "b is back", o.allAlive)
		o.steady(time.Minute)
	})
}

func TestLargeOverlay(t *testing.T) {
	running(t, `{defaults: {rtt: 80ms}, nodes: [`+manyNodes(22)+`{name: shop, outbound_only: true}]}`, func(o *overlay) {
		o.define("n00", "query", 500)
		o.within(2*time.Second, "the record spreads", func() bool { return o.allHold("query", 500) })
		o.steady(20 * time.Second)
		o.echo("n03", "n19")
		o.within(2*time.Second, "the shop dials when asked", func() bool { return o.nodes["n17"].transport.Connected("shop") })

		o.echo("n13", "n09")
		reconnected := o.reconnected("n13", "n09")
		o.crash("n09")
		time.Sleep(time.Second)
		o.start("n09")
		o.within(3*time.Second, "an idle peer sees the restart", reconnected)
		o.crash("n20")
		o.within(40*time.Second, "n20 is unreachable", func() bool { return o.allSee("n20", Unreachable) })
		o.start("n20")
		o.within(5*time.Second, "n20 is back", o.allAlive)

		split := func(state string) {
			for _, a := range o.specs[:8] {
				for _, b := range o.specs[8:] {
					o.link(a.Name, b.Name, state)
				}
			}
		}
		split(emulate.Down)
		o.define("n00", "query", 600)
		time.Sleep(time.Minute)
		split(emulate.Up)
		o.within(time.Minute, "the partition heals", func() bool { return o.allAlive() && o.allHold("query", 600) })
	})
}

func TestOverlayRecoversFromRandomFaults(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			running(t, `{defaults: {rtt: 120ms}, nodes: [{name: hq}, {name: a}, {name: b}, {name: shop, outbound_only: true}, {name: van, outbound_only: true}]}`, func(o *overlay) {
				random := rand.New(rand.NewPCG(seed, 0))
				pick := func() string { return o.specs[random.IntN(len(o.specs))].Name }
				for range 40 {
					time.Sleep(time.Duration(random.ExpFloat64() * float64(3*time.Second)))
					a, b := pick(), pick()
					switch choice := random.IntN(4); {
					case o.nodes[a] == nil:
						o.start(a)
					case choice == 0:
						o.crash(a)
					case choice == 1:
						o.nodes[a].transport.Notify(b, "news", nil)
					case a != b:
						o.net.Apply(emulate.Event{Between: [2]string{a, b}, State: emulate.Down, OneWay: choice == 2})
					}
				}
				for _, a := range o.specs {
					if o.nodes[a.Name] == nil {
						o.start(a.Name)
					}
					for _, b := range o.specs {
						if a.Name != b.Name {
							o.link(a.Name, b.Name, emulate.Up)
						}
					}
				}
				o.define("hq", "query", 10)
				time.Sleep(time.Minute)
				o.steady(time.Minute)
				if !o.allHold("query", 10) {
					o.Error("the catalogs differ")
				}
				for _, a := range o.specs {
					for _, b := range o.specs {
						o.echo(a.Name, b.Name)
					}
				}
			})
		})
	}
}

func TestGossipRunsOnlyWhileTheOverlayIsLarge(t *testing.T) {
	emulated(t, `{defaults: {rtt: 40ms}, nodes: [{name: hq}, `+manyNodes(smallOverlay)+`], links: [{between: [n01, n02], state: down}]}`, func(o *overlay) {
		hq := o.found("hq")
		for _, n := range o.specs[1:] {
			if hq.gossip.running.Load() {
				o.Fatalf("an overlay of %d gossips", len(o.nodes))
			}
			o.join(n.Name, o.token(false, nil))
			time.Sleep(time.Second)
		}
		o.steady(2 * time.Minute)
		if !hq.gossip.running.Load() {
			o.Error("a large overlay does not gossip")
		}
		o.crash("n09")
		o.must(hq.Revoke("n09"))
		time.Sleep(time.Second)
		o.steady(time.Minute)
		if hq.gossip.running.Load() {
			o.Error("gossip goes on")
		}
	})
}
