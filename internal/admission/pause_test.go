package admission

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const threeNodes = "nodes: [{name: hq}, {name: a}, {name: b}]"

func (w *world) shrink(from, to string, bandwidth float64) {
	w.net.Apply(emulate.Event{Between: [2]string{from, to}, Bandwidth: bandwidth})
}

func (w *world) expectNoShedding(f *feed) {
	w.Helper()
	if shed := f.shed(); shed > 0 {
		w.Errorf("%.0f rows were shed", shed)
	}
}

func TestRelayIsTriedBeforeAFloodIsShed(t *testing.T) {
	for _, rtt := range []time.Duration{40 * time.Millisecond, 200 * time.Millisecond} {
		inWorld(t, threeNodes, func(w *world) {
			for _, pair := range [][2]string{{"a", "hq"}, {"a", "b"}, {"b", "hq"}} {
				w.net.Apply(emulate.Event{Between: pair, RTT: &rtt})
			}
			feeds := w.start(&feed{name: "feed", node: "a", rate: 1000, weight: 1})
			time.Sleep(settle)
			w.shrink("a", "hq", 15e3)
			w.expect(settle, feeds, 1000)
			w.expectNoShedding(feeds[0])
		})
	}
}

func TestSiteWithNoDirectLinkTriesASecondRelayBeforeShedding(t *testing.T) {
	inWorld(t, `nodes: [{name: hq}, {name: a}, {name: b}, {name: c}]
links: [{between: [a, hq], state: down}, {between: [b, hq], bandwidth: 100kB/s}, {between: [a, c], rtt: 80ms}]`, func(w *world) {
		f := w.start(&feed{name: "feed", node: "a", rate: 500, weight: 1})[0]
		time.Sleep(3 * settle)
		f.locked(func() { f.rate = 1350 })
		time.Sleep(3 * settle)
		w.expectNoShedding(f)
	})
}

func TestNothingIsShedWhileASlowMoveIsMade(t *testing.T) {
	inWorld(t, threeNodes, func(w *world) {
		w.shrink("a", "hq", 102e3)
		f, asked := &feed{name: "feed", node: "a", rate: 500, weight: 1, direct: true}, 0
		f.relieve = func(s admit.Shortfall) bool {
			if asked++; s.Bottleneck.String() != "link to hq on a" || !near(s.Share, 1.0/3, 0.3) || !near(s.Delivered, 100e3, 0.3) {
				w.Errorf("the shortfall is %+v, want a third on the link to hq", s)
			}
			time.Sleep(2 * time.Second)
			w.connect(f, "b")
			return true
		}
		feeds := w.start(f)
		time.Sleep(settle)
		f.locked(func() { f.rate = 3000 })
		w.expect(settle, feeds, 3000)
		if w.expectNoShedding(f); asked != 1 {
			w.Errorf("it asked %d times", asked)
		}
	})
}

func TestAMoveThatDoesNotHelpIsFollowedByAnotherRequest(t *testing.T) {
	inWorld(t, threeNodes, func(w *world) {
		w.shrink("a", "hq", 102e3)
		w.shrink("a", "b", 102e3)
		f, blamed := &feed{name: "feed", node: "a", rate: 500, weight: 1, direct: true}, []string{}
		f.relieve = func(s admit.Shortfall) bool {
			if blamed = append(blamed, s.Bottleneck.String()); len(blamed) == 1 {
				w.connect(f, "b")
			}
			return len(blamed) == 1
		}
		feeds := w.start(f)
		time.Sleep(settle)
		f.locked(func() { f.rate = 3000 })
		if w.expect(flooded, feeds, 1000); len(blamed) != 2 || blamed[1] != "link to b on a" {
			w.Errorf("it blamed %q", blamed)
		}
	})
}

// Had the rows of that second been admitted, they would have added two.
func TestARefusalThatTakesASecondAddsLittleLag(t *testing.T) {
	worstLag := func(wait time.Duration) (worst time.Duration) {
		inWorld(t, "nodes: [{name: hq}, {name: a, uplink: 102kB/s}]", func(w *world) {
			f := &feed{name: "feed", node: "a", rate: 500, weight: 1}
			f.relieve = func(s admit.Shortfall) bool {
				if s.Bottleneck.String() != "uplink on a" {
					w.Errorf("the bottleneck is %q", s.Bottleneck)
				}
				time.Sleep(wait)
				return false
			}
			feeds := w.start(f)
			time.Sleep(settle)
			f.locked(func() { f.rate = 3000 })
			time.Sleep(settle)
			worst = time.Duration(f.worstLag.Load())
			w.expect(0, feeds, 1000)
		})
		return worst
	}
	if prompt, slow := worstLag(0), worstLag(time.Second); slow > prompt+time.Second/2 {
		t.Errorf("rows were up to %v behind after a slow refusal, and %v after a prompt one", slow, prompt)
	}
}

func TestALinkThatIsCutDuringAPauseShedsNothing(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a}]", func(w *world) {
		f := &feed{name: "feed", node: "a", rate: 1000, weight: 1}
		f.relieve = func(admit.Shortfall) bool {
			w.net.Apply(emulate.Event{Between: [2]string{"a", "hq"}, State: emulate.Down})
			time.Sleep(admit.LongestPause)
			return false
		}
		w.start(f)
		time.Sleep(settle)
		w.shrink("a", "hq", 30e3)
		time.Sleep(3 * admit.LongestPause)
		w.expectNoShedding(f)
	})
}
