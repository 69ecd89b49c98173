package link

import (
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestWidenOvertakesWhatIsStuckOnALinkThatHasShrunk(t *testing.T) {
	const messages, size = 40, 1000 // four seconds of the shrunk link
	inWorld(t, "defaults: {rtt: 40ms}\nnodes: [{name: hq}, {name: a}, {name: b}]", func(w *world) {
		sender, receiver := w.connect("a", "hq", Options{})
		w.send(sender, make([]byte, 5*messages*size)) // opens the window
		w.receive(receiver)
		time.Sleep(time.Second)
		w.set("a", "hq", emulate.Event{Bandwidth: 10e3})
		for range messages {
			w.send(sender, make([]byte, size))
		}
		time.Sleep(500 * time.Millisecond)
		sender.Widen()
		if !sender.Stats().Seeking {
			w.Error("it is not looking for a relay")
		}
		time.Sleep(500 * time.Millisecond)
		if stats := sender.Stats(); stats.Unacked > 0 || stats.Seeking || !slices.Equal(stats.Relays, []string{"b"}) {
			w.Errorf("half a second later: %+v", stats)
		}
		if thin := sender.ThinnerThan(30e3); !slices.Equal(thin, []string{"hq"}) {
			w.Errorf("the links to %q are taken for thin", thin)
		}
		for range messages {
			if got := len(w.receive(receiver)); got != size {
				w.Fatalf("a message has %d bytes", got)
			}
		}
	})
}
