package admit

import (
	"testing"
	"time"
)

func FuzzMessages(f *testing.F) {
	source, now := New("a", time.Time{}), time.Unix(1, 0)
	r := source.add(now, routeKey{"a", 7})
	r.consumer, r.paths, r.source.offered, r.source.bytesPerRow = "hq", []string{"hq", "b"}, 10, 10
	r.helpers = []helper{{node: "hq", conn: 8, part: 0.5}}
	r.source.utility.Kind, r.source.utility.Weight = "proportional", 1
	source.declare(r)
	source.Tick(now)
	f.Add(source.TakeMessages()["hq"])
	f.Fuzz(func(_ *testing.T, message []byte) {
		p := New("hq", now)
		p.Receive(now, "a", message)
		p.Tick(now)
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
	r := reading{offered: 1750, bytesPerRow: 100, flowing: true, queueGrows: true, queue: 37700, queuedFor: 2 * Interval, drain: 20300, meanDrain: 35000}
	th := throttle{fraction: 0.25, active: true}
	if th.step(time.Time{}, r, 430); th.fraction < 0.2 {
		t.Errorf("it cut its fraction from 0.25 to %.3f", th.fraction)
	}
}
