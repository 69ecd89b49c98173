package membership

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
	"github.com/weirstream/weir/internal/wire"
)

const ms = time.Millisecond

func near(got, want time.Duration) bool { return (got - want).Abs() <= want/10 }

func TestMeasureAtStart(t *testing.T) {
	running(t, `{defaults: {rtt: 300ms},
  nodes: [{name: hq}, {name: a}, {name: b}, {name: c}, {name: shop, outbound_only: true}, {name: van, outbound_only: true}],
  links: [{between: [a, b], rtt: 20ms}, {between: [hq, c], state: down}, {between: [shop, a], rtt: 60ms}]}`, func(o *overlay) {
		began := time.Now()
		got := o.nodes["hq"].Measure(o.Context(), [][2]string{
			{"a", "hq"}, {"a", "b"}, {"a", "a"}, {"hq", "c"}, {"a", "shop"}, {"hq", "shop"}, {"shop", "van"}, {"a", "nobody"}})
		want := []time.Duration{300 * ms, 20 * ms, 0, noPath, 60 * ms, 300 * ms, noPath, noPath}
		if took := time.Since(began); !slices.Equal(got, want) || took > 1500*ms {
			o.Errorf("after %s: got %v, want %v", took, got, want)
		}
		if got := o.nodes["hq"].Measure(o.Context(), [][2]string{{"c", "a"}}); got[0] != 300*ms {
			o.Errorf("a node behind a relay measured %v", got)
		}
	})
}

func TestMeasureOnASlowLink(t *testing.T) {
	running(t, `{defaults: {rtt: 800ms}, nodes: [{name: hq}, {name: a}, {name: b}]}`, func(o *overlay) {
		if got := o.nodes["hq"].Measure(o.Context(), [][2]string{{"hq", "a"}, {"a", "b"}}); got[0] != 800*ms || got[1] != 800*ms {
			o.Errorf("got %v", got)
		}
	})
}

func TestProbesFollowAChange(t *testing.T) {
	running(t, `{defaults: {rtt: 20ms}, nodes: [{name: hq}, {name: a}, {name: b}]}`, func(o *overlay) {
		hq := o.nodes["hq"]
		o.nodes["a"].SetLoad(0.5, 0.25)
		time.Sleep(30 * time.Second)
		a, _ := hq.Member("a")
		b, _ := hq.Member("b")
		if estimate := a.Coordinate.Estimate(b.Coordinate); !near(estimate, 20*ms) || a.Coordinate.Load != 0.5 || a.Cores != 0.25 || a.Samples < 30 ||
			time.Since(a.LastContact) > time.Second || a.ClockOffset.Abs() > ms {
			o.Errorf("the estimate is %s, and a is %+v", estimate, a)
		}
		o.net.Apply(emulate.Event{Between: [2]string{"hq", "a"}, RTT: new(300 * ms)})
		if got := hq.Measure(o.Context(), [][2]string{{"hq", "a"}}); got[0] != 300*ms {
			o.Errorf("a fresh measurement is %v", got)
		}
		o.within(3*time.Second, "the filter follows", func() bool {
			rtt, _ := hq.RTT("a")
			return rtt == 300*ms
		})
	})
}

func TestBadSamplesChangeNothing(t *testing.T) {
	running(t, `{defaults: {rtt: 20ms}, nodes: [{name: hq}, {name: a}]}`, func(o *overlay) {
		time.Sleep(time.Minute)
		hq := o.nodes["hq"]
		hq.mu.Lock()
		defer hq.mu.Unlock()
		a := hq.peers["a"]
		for _, sample := range []struct {
			rtt      time.Duration
			position float32
		}{{0, 1}, {9 * time.Hour, 1}, {-time.Second, 1}, {20 * ms, float32(math.NaN())}} {
			var w wire.Writer
			w.Uint(uint64(hq.now()-sample.rtt) + hq.boot)
			w.Int(time.Now().UnixMicro())
			a.report.write(&w)
			if sample.position != 1 {
				binary.LittleEndian.PutUint32(w.Data[len(w.Data)-44:], math.Float32bits(sample.position))
			}
			a.answered = 0
			hq.receivePong(a, &wire.Reader{Data: w.Data}, true)
			if rtt, estimate := a.roundTrips.median(), hq.tracker.Coordinate().Estimate(a.report.coordinate); rtt != 20*ms || !near(estimate, rtt) {
				o.Errorf("after %v the round trip is %s and the estimate %s", sample, rtt, estimate)
			}
		}
	})
}
