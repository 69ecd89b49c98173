package link

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
)

const mbit = 125_000

func TestUplinkIsSharedByWeightAcrossNeighbours(t *testing.T) {
	inWorld(t, "defaults: {rtt: 40ms}\nnodes: [{name: a, uplink: 4Mbit}, {name: b}, {name: c}]", func(w *world) {
		conns := []*Conn{w.flood("a", "b", Options{Weight: 1}, 0), w.flood("a", "c", Options{Weight: 2}, 0), w.flood("a", "b", Options{Weight: 5}, 0)}
		w.expectRates(time.Second, conns, mbit/2, mbit, 2.5*mbit)
		w.net.Apply(emulate.Event{Node: "a", Uplink: 2 * mbit})
		w.sites["a"].endpoint.SetUplink(2 * mbit)
		w.expectRates(time.Second, conns, mbit/4, mbit/2, 1.25*mbit)
	})
}

func TestControlMessagesComeOutOfTheUplink(t *testing.T) {
	inWorld(t, "defaults: {rtt: 40ms}\nnodes: [{name: a, uplink: 2Mbit}, {name: b}]", func(w *world) {
		w.tasks.Go(func() {
			for ; w.ctx.Err() == nil; time.Sleep(time.Second) {
				w.sites["a"].Sent.Add(mbit / 2)
			}
		})
		w.expectRates(time.Second, []*Conn{w.flood("a", "b", Options{}, 0)}, 1.5*mbit)
	})
}

func TestUnstatedBandwidthIsFoundAndFollowed(t *testing.T) {
	for _, rtt := range []time.Duration{0, 40 * time.Millisecond, 700 * time.Millisecond} {
		inWorld(t, fmt.Sprintf("defaults: {rtt: %v}\nnodes: [{name: a}, {name: b}]", rtt), func(w *world) {
			w.set("a", "b", emulate.Event{Bandwidth: 2 * mbit})
			conns := []*Conn{w.flood("a", "b", Options{Weight: 1}, 0), w.flood("a", "b", Options{Weight: 3}, 0)}
			sender, receiver := w.connect("a", "b", Options{})
			last := 0.5 * mbit
			if rtt > 500*time.Millisecond {
				last = 2 * mbit // after a steeper drop, what was in flight takes most of a minute to cross
			}
			for _, bandwidth := range []float64{2 * mbit, 10 * mbit, last} {
				w.set("a", "b", emulate.Event{Bandwidth: bandwidth})
				w.expectRates(3*time.Second+30*rtt, conns, bandwidth/4, bandwidth*3/4)
				if queue := w.crossing(sender, receiver) - rtt/2; queue > 200*time.Millisecond+rtt/3 {
					w.Errorf("round trip %v at %.0f B/s: a message queued for %v", rtt, bandwidth, queue)
				}
			}
		})
	}
}

func TestLongerRoundTripIsNotTakenForAQueue(t *testing.T) {
	inWorld(t, "defaults: {rtt: 20ms, bandwidth: 4Mbit}\nnodes: [{name: a}, {name: b}]", func(w *world) {
		conns := []*Conn{w.flood("a", "b", Options{}, 0)}
		time.Sleep(3 * time.Second)
		w.set("a", "b", emulate.Event{RTT: new(400 * time.Millisecond)})
		w.expectRates(7*time.Second, conns, 4*mbit)
	})
}

func TestBacklogDoesNotDelayAHeavierQuery(t *testing.T) {
	inWorld(t, "defaults: {rtt: 100ms, bandwidth: 10kB/s}\nnodes: [{name: a}, {name: b}]", func(w *world) {
		alarms, operator := w.connect("a", "b", Options{Weight: 100})
		backlog, archive := w.connect("a", "b", Options{})
		start := time.Now()
		w.send(backlog, make([]byte, 1_000_000))
		for range 40 {
			if took := w.crossing(alarms, operator); took > 1200*time.Millisecond {
				w.Errorf("%v in, an alarm took %v", time.Since(start), took)
			}
			time.Sleep(time.Second)
		}
		if w.receive(archive); time.Since(start) > 112*time.Second {
			w.Errorf("the backlog took %v", time.Since(start))
		}
	})
}

func TestRelaySharesItsLinkByWeightAndPushesBack(t *testing.T) {
	inWorld(t, `
defaults: {rtt: 40ms}
nodes: [{name: hq}, {name: a}, {name: b}, {name: gw}]
links: [{between: [gw, hq], bandwidth: 2Mbit}, {between: [a, hq], state: down}, {between: [b, hq], state: down}]`,
		func(w *world) {
			conns := []*Conn{w.flood("a", "hq", Options{Weight: 1}, 0), w.flood("b", "hq", Options{Weight: 3}, 0)}
			w.expectRates(3*time.Second, conns, mbit/2, 1.5*mbit)
			in, out := w.sentTo("a", "gw")+w.sentTo("b", "gw"), w.sentTo("gw", "hq")
			if out == 0 || in-out > 2*mbit {
				w.Errorf("the relay took in %d bytes and sent on %d", in, out)
			}
		})
}

const triangle = "defaults: {rtt: 40ms, bandwidth: 1Mbit}\nnodes: [{name: hq}, {name: a}, {name: b}]"

func TestDetourIsTakenOnlyWhenNeededAndAllowed(t *testing.T) {
	for _, c := range []struct {
		offered, want float64
		mayRelay      func(string) bool
	}{
		{0.8, 0.8, nil}, {1.5, 1.5, nil}, {3, 2, nil}, {3, 1, func(node string) bool { return node != "b" }},
	} {
		inWorld(t, triangle, func(w *world) {
			w.expectRates(4*time.Second, []*Conn{w.flood("a", "hq", Options{MayRelay: c.mayRelay}, c.offered*mbit)}, c.want*mbit)
			if relayed := w.sentTo("a", "b"); (relayed > 0) != (c.want > 1) {
				w.Errorf("%.1f Mbit offered: %d bytes took the detour", c.offered, relayed)
			}
		})
	}
}

// With its whole weight on both paths, a would get three quarters of the total, and b one.
func TestDetourGivesNoMoreThanAFairShare(t *testing.T) {
	inWorld(t, triangle, func(w *world) {
		direct := Options{Weight: 1, MayRelay: func(string) bool { return false }}
		conns := []*Conn{w.flood("a", "hq", Options{Weight: 2}, 0), w.flood("b", "hq", direct, 0)}
		w.expectRates(10*time.Second, conns, 2*mbit*2/3, 2*mbit/3)
	})
}
