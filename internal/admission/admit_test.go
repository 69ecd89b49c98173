package admission

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	settle = 5 * time.Second
	// A source that starts at four to six times its share queues some seconds' worth before anything can be measured.
	flooded = 8 * time.Second
	micros  = time.Microsecond
)

func TestUplinkIsSplitByWeightAndFollowed(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, uplink: 420kB/s}]", func(w *world) {
		feeds := w.start(
			&feed{name: "low", node: "a", rate: 3000, weight: 1},
			&feed{name: "mid", node: "a", rate: 3000, weight: 2},
			&feed{name: "high", node: "a", rate: 3000, weight: 5})
		w.expect(flooded, feeds, 500, 1000, 2500)
		w.expectBottleneck(feeds[0], "uplink on a")
		w.net.Apply(emulate.Event{Node: "a", Uplink: 210e3})
		w.sites["a"].config.Links.SetUplink(210e3)
		w.expect(settle, feeds, 250, 500, 1250)
	})
}

func TestFarBottleneckIsSplitByWeight(t *testing.T) {
	inWorld(t, `nodes: [{name: hq}, {name: gw}, {name: a}, {name: b}]
links: [{between: [gw, hq], bandwidth: 205kB/s}, {between: [a, hq], state: down}, {between: [b, hq], state: down}]`, func(w *world) {
		feeds := w.start(&feed{name: "one", node: "a", rate: 3000, weight: 1}, &feed{name: "three", node: "b", rate: 3000, weight: 3})
		w.expect(flooded, feeds, 500, 1500)
		w.expectBottleneck(feeds[0], "link to hq on gw")
		w.net.Apply(emulate.Event{Between: [2]string{"gw", "hq"}, Bandwidth: 510e3})
		w.expect(settle, feeds, 2000, 3000)
	})
}

// Until prices have risen, the plan gives the light stream more than the heavy one.
func TestFloodIsSharedByWeightWhilePricesRise(t *testing.T) {
	inWorld(t, `nodes: [{name: hq}, {name: gw}, {name: a, uplink: 60kB/s}, {name: b}]
links: [{between: [gw, hq], bandwidth: 90kB/s}, {between: [a, hq], state: down}, {between: [b, hq], state: down}]`, func(w *world) {
		feeds := w.start(&feed{name: "heavy", node: "a", weight: 8}, &feed{name: "light", node: "b", weight: 1})
		offer := func(rate float64) {
			for _, f := range feeds {
				f.locked(func() { f.rate = rate })
			}
		}
		const floods, want = 20, 530 // its uplink carries 560 rows a second, after headers
		var rows int64
		for range floods {
			offer(250)
			time.Sleep(4 * settle)
			offer(1750)
			time.Sleep(2500 * time.Millisecond)
			rows -= feeds[0].delivered.Load()
			time.Sleep(2 * time.Second)
			rows += feeds[0].delivered.Load()
		}
		if got := rows / floods / 2; got < want {
			w.Errorf("the heavy stream delivered %d rows a second, want %d", got, want)
		}
	})
}

// Fair queues alone would give the long stream half of the shared link.
func TestStreamThatUsesTwoShortLinksPaysForBoth(t *testing.T) {
	inWorld(t, `nodes: [{name: hq}, {name: gw}, {name: a, uplink: 315kB/s}]
links: [{between: [gw, hq], bandwidth: 305kB/s}, {between: [a, hq], state: down}]`, func(w *world) {
		feeds := w.start(
			&feed{name: "first", node: "a", to: "gw", rate: 4000, weight: 1},
			&feed{name: "both", node: "a", rate: 4000, weight: 1},
			&feed{name: "second", node: "gw", rate: 4000, weight: 1})
		w.expect(flooded, feeds, 2000, 1000, 2000)
	})
}

func TestLinearUtilityServesTheBestValueFirst(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a}]\nlinks: [{between: [a, hq], bandwidth: 305kB/s}]", func(w *world) {
		feeds := w.start(
			&feed{name: "best", node: "a", rate: 2000, weight: 3, linear: true},
			&feed{name: "next", node: "a", rate: 2000, weight: 2, linear: true},
			&feed{name: "last", node: "a", rate: 2000, weight: 1, linear: true})
		w.expect(2*settle, feeds, 2000, 1000, 0)
	})
}

func TestCPUIsSplitByWeightAfterDecoding(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, cpu: 0.5}]", func(w *world) {
		feeds := w.start(
			&feed{name: "light", node: "a", rate: 5000, weight: 1, decode: 10 * micros, handle: 200 * micros},
			&feed{name: "heavy", node: "a", rate: 5000, weight: 3, decode: 10 * micros, handle: 100 * micros})
		w.expect(settle, feeds, 500, 3000)
		w.expectBottleneck(feeds[0], "cpu on a")
	})
}

func TestConsumersCPUShedsAtTheSources(t *testing.T) {
	inWorld(t, "nodes: [{name: hq, cpu: 0.4}, {name: a}, {name: b}]", func(w *world) {
		feeds := w.start(
			&feed{name: "one", node: "a", rate: 3000, weight: 1, take: 100 * micros},
			&feed{name: "three", node: "b", rate: 5000, weight: 3, take: 100 * micros})
		w.expect(flooded, feeds, 1000, 3000)
		w.expectBottleneck(feeds[0], "cpu on hq")
	})
}

func TestDelayedQueryTakesItsShareAndShedsNothing(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, uplink: 306kB/s}]", func(w *world) {
		feeds := w.start(
			&feed{name: "delayed", node: "a", rate: 4000, weight: 1, delays: true},
			&feed{name: "sampled", node: "a", rate: 4000, weight: 1},
			&feed{name: "vital", node: "a", rate: 1000, weight: 100})
		w.expect(settle, feeds, 1000, 1000, 1000)
		if delayed, vital := feeds[0].shed(), feeds[2].shed(); delayed > 0 || vital > 0 {
			w.Errorf("%.0f delayed and %.0f vital rows were shed", delayed, vital)
		}
		if state := feeds[0].gate.State(); state.Share > 0.3 || state.Lag < 10*time.Second {
			w.Errorf("the delayed query reports %+v", state)
		}
	})
}

func TestSecondPathIsUsedBeforeShedding(t *testing.T) {
	inWorld(t, `nodes: [{name: hq}, {name: a}, {name: b}]
links: [{between: [a, hq], bandwidth: 1Mbit}, {between: [a, b], bandwidth: 1Mbit}, {between: [b, hq], bandwidth: 1Mbit}]`, func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", rate: 1850, weight: 1})
		w.expect(settle, feeds, 1850)
		if shed := feeds[0].shed(); shed > 0 {
			w.Errorf("%.0f rows were shed", shed)
		}
	})
}

func TestSheddingAndMessagesStopWithTheShortage(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a}]\nlinks: [{between: [a, hq], bandwidth: 205kB/s}]", func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", rate: 1600, weight: 1})
		f := feeds[0]
		if w.expect(settle, feeds, 1600); f.shed() > 0 || w.messages.Load() > 0 {
			w.Errorf("with room, %.0f rows were shed and %d bytes of messages sent", f.shed(), w.messages.Load())
		}
		f.locked(func() { f.rate = 6000 })
		time.Sleep(time.Second)
		w.expect(0, feeds, 2000)
		f.locked(func() { f.rate = 1000 })
		time.Sleep(settle)
		shed := f.shed()
		time.Sleep(settle)
		messages := w.messages.Load()
		if w.expect(0, feeds, 1000); f.shed() > shed+0.5 || w.messages.Load() > messages {
			w.Errorf("afterwards, %.0f rows were shed and %d bytes of messages sent", f.shed()-shed, w.messages.Load()-messages)
		}
	})
}

func TestFirstRowsAfterAQuietSpellAreNotShed(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a}]", func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", weight: 1})
		for range 5 { // each time at another moment between two measurements
			time.Sleep(settle + step)
			feeds[0].locked(func() { feeds[0].rate = 1000 })
			time.Sleep(time.Second)
			feeds[0].locked(func() { feeds[0].rate = 0 })
		}
		if shed := feeds[0].shed(); shed > 0 {
			w.Errorf("%.0f rows were shed", shed)
		}
	})
}

func TestADiskThatPausesShedsNothing(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a}]", func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", rate: 1000, weight: 1, decode: time.Microsecond, handle: 5 * time.Microsecond})
		time.Sleep(settle)
		feeds[0].stall.Store(int64(1500 * time.Millisecond))
		if w.expect(settle, feeds, 1000); feeds[0].shed() > 0 {
			w.Errorf("%.0f rows were shed", feeds[0].shed())
		}
	})
}

func TestShortCutShedsNothing(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, uplink: 250kB/s}]", func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", rate: 1000, weight: 1})
		time.Sleep(settle)
		w.net.Apply(emulate.Event{Between: [2]string{"a", "hq"}, State: emulate.Down})
		time.Sleep(4 * time.Second)
		w.net.Apply(emulate.Event{Between: [2]string{"a", "hq"}, State: emulate.Up})
		if w.expect(2*settle, feeds, 1000); feeds[0].shed() > 0 {
			w.Errorf("%.0f rows were shed", feeds[0].shed())
		}
	})
}

func TestAnIdleSourceIsNotObservedAndACalmOneSeldom(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a}]", func(w *world) {
		f := w.start(&feed{name: "feed", node: "a", rate: 1, weight: 1, delays: true})[0]
		observationsIn := func(span time.Duration) int64 {
			time.Sleep(settle)
			before := f.observations.Load()
			time.Sleep(span)
			return f.observations.Load() - before
		}
		if got := observationsIn(time.Minute); got == 0 || got > 300 {
			w.Errorf("at a row a second, it was observed %d times in a minute", got)
		}
		f.locked(func() { f.rate = 0 })
		if got := observationsIn(time.Minute); got > 0 || w.messages.Load() > 0 {
			w.Errorf("while idle, it was observed %d times, and %d bytes of messages were sent", got, w.messages.Load())
		}
	})
}

func TestAFloodThatWakesASourceIsShedAsSoon(t *testing.T) {
	shedAfter := func(before float64) (took time.Duration) {
		inWorld(t, "nodes: [{name: hq}, {name: a, uplink: 102kB/s}]", func(w *world) {
			f := w.start(&feed{name: "feed", node: "a", rate: before, weight: 1})[0]
			time.Sleep(time.Minute)
			f.locked(func() { f.rate = 3000 })
			for ; f.shed() == 0 && took < time.Minute; took += step {
				time.Sleep(step)
			}
		})
		return took
	}
	if asleep, awake := shedAfter(0), shedAfter(1); asleep > awake+2*admit.Interval {
		t.Errorf("it shed after %v from sleep, and after %v while it was watched", asleep, awake)
	}
}

func TestADelayedSourceHasAShortfallOnlyWhileItIsHeldBack(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, uplink: 102kB/s}]", func(w *world) {
		f := w.start(&feed{name: "feed", node: "a", rate: 2000, weight: 1, delays: true})[0]
		time.Sleep(settle)
		if s, _ := f.gate.Shortfall(); !s.Lasting || s.Bottleneck.Resource != admit.Uplink || !near(s.Delivered, 100e3, 0.1) || !near(s.Wanted(), 200e3, 0.1) {
			w.Errorf("its shortfall is %+v, want half on the uplink", s)
		}
		f.locked(func() { f.rate = 100 })
		time.Sleep(3 * settle)
		if s, short := f.gate.Shortfall(); short {
			w.Errorf("with room, its shortfall is %+v", s)
		}
	})
}
