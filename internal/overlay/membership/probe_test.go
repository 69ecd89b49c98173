package membership

import (
	"encoding/binary"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/transport"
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
		want := []time.Duration{300 * ms, 20 * ms, 0, transport.NoPath, 60 * ms, 300 * ms, transport.NoPath, transport.NoPath}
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

func TestBadCoordinateChangesNothing(t *testing.T) {
	running(t, `{defaults: {rtt: 20ms}, nodes: [{name: hq}, {name: a}]}`, func(o *overlay) {
		time.Sleep(time.Minute)
		hq := o.nodes["hq"]
		a, _ := hq.Member("a")
		var w wire.Writer
		report{boot: o.nodes["a"].transport.Boot(), samples: 1000, coordinate: a.Coordinate}.write(&w)
		binary.LittleEndian.PutUint32(w.Data[len(w.Data)-44:], math.Float32bits(float32(math.NaN())))
		observer{hq.Membership}.Reported("a", w.Data, 20*ms)
		a, _ = hq.Member("a")
		if estimate := hq.tracker.Coordinate().Estimate(a.Coordinate); !near(estimate, 20*ms) {
			o.Errorf("the estimate is %s", estimate)
		}
	})
}

func TestWatchTellsOfSilenceAndCostsNothingOnceStopped(t *testing.T) {
	running(t, `{defaults: {rtt: 20ms}, nodes: [{name: hq}, {name: a}]}`, func(o *overlay) {
		hq := o.nodes["hq"]
		sentIn := func(d time.Duration) int64 {
			before, _ := hq.transport.Traffic()
			time.Sleep(d)
			after, _ := hq.transport.Traffic()
			return after - before
		}
		time.Sleep(5 * time.Minute)
		atRest := sentIn(10 * time.Minute)
		var silence atomic.Int64
		watch := func() func() { return hq.Watch("a", func(d time.Duration) { silence.Store(int64(d)) }) }
		first := watch()
		byOne := sentIn(time.Minute)
		second := watch()
		if byTwo := sentIn(time.Minute); byTwo > byOne*11/10 || silence.Load() != 0 {
			o.Errorf("one watcher cost %d bytes, and two %d; the silence is %d", byOne, byTwo, silence.Load())
		}
		first()
		o.link("hq", "a", emulate.Down)
		o.within(3300*ms, "three seconds of silence", func() bool { return silence.Load() >= int64(3*time.Second) })
		o.link("hq", "a", emulate.Up)
		o.within(10*time.Second, "it is heard again", func() bool { return silence.Load() == 0 })
		second()
		time.Sleep(5 * time.Minute)
		if after := sentIn(10 * time.Minute); after > atRest*11/10 {
			o.Errorf("%d bytes at rest before, and %d after", atRest, after)
		}
	})
}
