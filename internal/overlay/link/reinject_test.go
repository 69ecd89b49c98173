package link

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
)

const oneRelay = "defaults: {rtt: 40ms}\nnodes: [{name: hq}, {name: a}, {name: b}]"

// worstBurst sends 30 kB each second, and returns the longest that one took.
func (w *world) worstBurst(sender, receiver *Conn, seconds int) (worst time.Duration) {
	for range seconds {
		began := time.Now()
		w.send(sender, make([]byte, 30_000))
		w.receive(receiver)
		worst = max(worst, time.Since(began))
		time.Sleep(time.Until(began.Add(time.Second)))
	}
	return worst
}

// A burst fits the open window, so no byte waits at the sender to show that the link is full.
func TestBurstsOvertakeALinkThatHasShrunkAndReturnWhenItHasGrown(t *testing.T) {
	inWorld(t, oneRelay, func(w *world) {
		sender, receiver := w.connect("a", "hq", Options{})
		if w.worstBurst(sender, receiver, 5); w.sentTo("a", "b") > 0 {
			w.Error("it took a relay for no reason")
		}
		w.set("a", "hq", emulate.Event{Bandwidth: 5e3})
		if worst := w.worstBurst(sender, receiver, 60); worst > 1500*time.Millisecond {
			w.Errorf("a burst took %v", worst)
		}
		w.set("a", "hq", emulate.Event{Bandwidth: 1e6})
		w.worstBurst(sender, receiver, 40)
		relayed := w.sentTo("a", "b")
		if w.worstBurst(sender, receiver, 5); w.sentTo("a", "b") > relayed {
			w.Error("it kept to the relay")
		}
	})
}

func TestWidenOvertakesALinkThatWasThinFromTheStart(t *testing.T) {
	inWorld(t, oneRelay, func(w *world) {
		w.set("a", "hq", emulate.Event{Bandwidth: 2e3})
		sender, receiver := w.connect("a", "hq", Options{})
		w.send(sender, make([]byte, 30_000))
		time.Sleep(time.Second)
		began := time.Now()
		sender.Widen()
		if w.receive(receiver); time.Since(began) > 500*time.Millisecond {
			w.Errorf("it took %v more", time.Since(began))
		}
	})
}

func TestNothingIsSentTwiceWhereNoRelayIsAllowed(t *testing.T) {
	inWorld(t, oneRelay, func(w *world) {
		sender, receiver := w.connect("a", "hq", Options{MayRelay: func(string) bool { return false }})
		w.worstBurst(sender, receiver, 5)
		w.set("a", "hq", emulate.Event{Bandwidth: 5e3})
		if w.worstBurst(sender, receiver, 5); w.sentTo("a", "hq") != 10*30_000 || w.sentTo("a", "b") > 0 {
			w.Errorf("it sent %+v", w.sites["a"].endpoint.Traffic())
		}
	})
}

func TestAThinRelayThatIsSentLargeSegmentsIsNotTakenForAFarOne(t *testing.T) {
	inWorld(t, oneRelay, func(w *world) {
		sender, receiver := w.connect("a", "hq", Options{})
		w.worstBurst(sender, receiver, 5)
		w.set("a", "hq", emulate.Event{Bandwidth: 5e3})
		w.set("a", "b", emulate.Event{Bandwidth: 10e3})
		w.worstBurst(sender, receiver, 1)
		time.Sleep(time.Second)
		if stats := sender.Stats(); len(stats.Relays) != 1 || stats.RoundTrip > 400*time.Millisecond {
			w.Errorf("%+v", stats)
		}
	})
}

func TestWhatIsStuckAtARelayIsOvertakenByTheDirectLink(t *testing.T) {
	inWorld(t, oneRelay, func(w *world) {
		w.set("a", "hq", emulate.Event{Bandwidth: 60e3})
		w.set("b", "hq", emulate.Event{Bandwidth: 60e3})
		w.flood("b", "hq", Options{Weight: 100, MayRelay: func(string) bool { return false }}, 0)
		sender, receiver := w.connect("a", "hq", Options{})
		w.worstBurst(sender, receiver, 5)
		sender.Widen()
		if worst := w.worstBurst(sender, receiver, 30); worst > 2*time.Second || w.sentTo("a", "b") == 0 {
			w.Errorf("a burst took %v, and %d bytes were relayed", worst, w.sentTo("a", "b"))
		}
	})
}
