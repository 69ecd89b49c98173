package link

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/overlay/link/linktest"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// world is some endpoints on an emulated network, in virtual time.
type world struct {
	*testing.T
	ctx   context.Context
	net   *linktest.Net
	sites map[string]*site
	tasks sync.WaitGroup
}

func inWorld(t *testing.T, overlay string, test func(w *world)) {
	t.Helper()
	o, err := emulate.ParseOverlay("overlay", []byte(overlay), nil)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		w := &world{T: t, ctx: ctx, net: linktest.New(o), sites: map[string]*site{}}
		for _, node := range o.Nodes {
			w.start(node.Name).endpoint.SetUplink(node.Uplink)
		}
		defer func() {
			cancel()
			for _, s := range w.sites {
				s.endpoint.Close()
			}
			w.net.Close()
			w.tasks.Wait()
		}()
		test(w)
	})
}

type site struct {
	*linktest.Transport
	endpoint *Endpoint
	accepted chan *Conn
}

func (w *world) start(name string) *site {
	s := &site{Transport: w.net.Transport(name), accepted: make(chan *Conn, 100)}
	s.endpoint = NewEndpoint(Config{Self: name, Transport: s.Transport, Accept: func(c *Conn) { s.accepted <- c }})
	s.Serve(s.endpoint)
	w.sites[name] = s
	return s
}

// connect has the receiver dial the sender, as tasks do.
func (w *world) connect(from, to string, o Options) (sender, receiver *Conn) {
	receiver = w.sites[to].endpoint.Dial(from, o)
	select {
	case sender = <-w.sites[from].accepted:
	case <-w.ctx.Done():
		w.Fatalf("%s never reached %s", to, from)
	}
	sender.Configure(o)
	return sender, receiver
}

// flood sends as fast as the Conn takes it, or at a rate in bytes a second, and returns the receiving end.
func (w *world) flood(from, to string, o Options, rate float64) *Conn {
	const size = 2000
	sender, receiver := w.connect(from, to, o)
	w.tasks.Go(func() {
		for next := time.Now(); sender.Send(w.ctx, make([]byte, size)) == nil; {
			if rate > 0 {
				next = next.Add(time.Duration(size / rate * float64(time.Second)))
				time.Sleep(time.Until(next))
			}
		}
	})
	w.tasks.Go(func() {
		for _, err := receiver.Receive(w.ctx); err == nil; _, err = receiver.Receive(w.ctx) {
		}
	})
	return receiver
}

// expectRates lets things settle, and then checks the bytes a second that each Conn receives over 20 seconds,
// which is long enough that a segment more or less does not matter on the thinnest link.
func (w *world) expectRates(settle time.Duration, conns []*Conn, want ...float64) {
	w.Helper()
	time.Sleep(settle)
	before := make([]int64, len(conns))
	for i, c := range conns {
		before[i] = c.Stats().Received
	}
	time.Sleep(20 * time.Second)
	for i, c := range conns {
		got := float64(c.Stats().Received-before[i]) / 20
		w.Logf("conn %d: %.0f B/s, %.1f%% of its due", i, got, 100*got/want[i])
		if got < 0.9*want[i] || got > 1.06*want[i] {
			w.Errorf("conn %d received %.0f B/s, want %.0f", i, got, want[i])
		}
	}
}

func (w *world) send(c *Conn, message []byte) {
	w.Helper()
	if err := c.Send(w.ctx, message); err != nil {
		w.Fatal(err)
	}
}

func (w *world) receive(c *Conn) []byte {
	w.Helper()
	message, err := c.Receive(w.ctx)
	if err != nil {
		w.Fatal(err)
	}
	return message
}

// crossing is how long a short message takes.
func (w *world) crossing(sender, receiver *Conn) time.Duration {
	w.Helper()
	start := time.Now()
	w.send(sender, make([]byte, 100))
	w.receive(receiver)
	return time.Since(start)
}

func (w *world) set(a, b string, e emulate.Event) {
	e.Between = [2]string{a, b}
	w.net.Apply(e)
}

func (w *world) sentTo(from, to string) (bytes int64) {
	for _, t := range w.sites[from].endpoint.Traffic() {
		if t.To == to {
			bytes += t.Bytes
		}
	}
	return bytes
}
