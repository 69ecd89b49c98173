package admit

import (
	"testing"
	"time"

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
		if w.expect(settle, feeds, 1600); f.shed() > 0 || w.letters.Load() > 0 {
			w.Errorf("with room, %.0f rows were shed and %d bytes of messages sent", f.shed(), w.letters.Load())
		}
		f.locked(func() { f.rate = 6000 })
		time.Sleep(time.Second)
		w.expect(0, feeds, 2000)
		f.locked(func() { f.rate = 1000 })
		time.Sleep(settle)
		shed := f.shed()
		time.Sleep(settle)
		letters := w.letters.Load()
		if w.expect(0, feeds, 1000); f.shed() > shed+0.5 || w.letters.Load() > letters {
			w.Errorf("afterwards, %.0f rows were shed and %d bytes of messages sent", f.shed()-shed, w.letters.Load()-letters)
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

func FuzzLetters(f *testing.F) {
	source, now := newPlanner("a", time.Time{}), time.Unix(1, 0)
	r := source.add(now, routeKey{"a", 7})
	r.consumer, r.paths, r.source.offered, r.source.bytesPerRow = "hq", []string{"hq", "b"}, 10, 10
	r.helpers = []helper{{node: "hq", conn: 8, part: 0.5}}
	r.source.utility.Kind, r.source.utility.Weight = "proportional", 1
	source.declare(r)
	source.tick(now)
	f.Add(source.takeLetters()["hq"])
	f.Fuzz(func(_ *testing.T, letter []byte) {
		p := newPlanner("hq", now)
		p.receive(now, "a", letter)
		p.tick(now)
		p.linkWeights()
	})
}

func TestFrameCountedTwiceIsNoLag(t *testing.T) {
	var h history
	for i, queued := range []float64{0, 900, 0, 0} {
		h.add(sample{at: time.Unix(int64(i), 0), delivered: float64(min(i/2, 1) * 450), queued: queued})
	}
	if age := h.age(func(s sample) float64 { return s.delivered + s.queued }, h.last().delivered); age != 0 {
		t.Errorf("an empty queue is %v old", age)
	}
}

func TestThrottleCutsAtOnceWhenThePathHalves(t *testing.T) {
	r := reading{offered: 3000, bytesPerRow: 1, flowing: true, queueGrows: true, queue: 2700, queuedFor: time.Second, drain: 1700, meanDrain: 1850, latestDrain: 1000}
	th := throttle{fraction: 2.0 / 3, active: true}
	if th.step(time.Time{}, r, 2000); th.fraction*r.offered > r.latestDrain {
		t.Errorf("it admits %.0f rows a second where %.0f drain", th.fraction*r.offered, r.latestDrain)
	}
}

func TestGapBetweenFramesIsNoShrinking(t *testing.T) {
	r := reading{offered: 1750, bytesPerRow: 100, flowing: true, queueGrows: true, queue: 37700, queuedFor: 2 * interval, drain: 20300, meanDrain: 35000}
	th := throttle{fraction: 0.25, active: true}
	if th.step(time.Time{}, r, 430); th.fraction < 0.2 {
		t.Errorf("it cut its fraction from 0.25 to %.3f", th.fraction)
	}
}
