package link

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/emulate"
)

// world is some hubs on an emulated network, in virtual time.
type world struct {
	*testing.T
	ctx     context.Context
	overlay *emulate.Overlay
	net     *emulate.Net
	sites   map[string]*site
	tasks   sync.WaitGroup
	packets atomic.Int64
	loss    atomic.Int64 // percent of packets that vanish, as they do when a connection breaks
}

func inWorld(t *testing.T, overlay string, test func(w *world)) {
	t.Helper()
	o, err := emulate.ParseOverlay("overlay", []byte(overlay), nil)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		w := &world{T: t, ctx: ctx, overlay: o, net: emulate.New(o, 1), sites: map[string]*site{}}
		for _, node := range o.Nodes {
			w.start(node.Name).hub.SetUplink(node.Uplink)
		}
		defer func() {
			cancel()
			for _, s := range w.sites {
				s.stop()
			}
			w.net.Close()
			w.tasks.Wait()
		}()
		test(w)
	})
}

// site is a hub and the simplest Transport: a connection of its own to each neighbour that it sends to.
type site struct {
	w        *world
	name     string
	hub      *Hub
	accepted chan *Conn
	ctx      context.Context
	cancel   func()
	onData   func(string, []byte)
	onUp     func(string)

	mu     sync.Mutex
	queues map[string]chan []byte // nil while dialing
}

func (w *world) start(name string) *site {
	s := &site{w: w, name: name, accepted: make(chan *Conn, 100), queues: map[string]chan []byte{}}
	s.ctx, s.cancel = context.WithCancel(w.ctx)
	s.hub = NewHub(Config{Self: name, Transport: s, Accept: func(c *Conn) { s.accepted <- c }})
	listener, err := w.net.Node(name).Listen(w.net.Address(name))
	if err != nil {
		w.Fatal(err)
	}
	w.tasks.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			w.tasks.Go(func() { s.serve(conn) })
		}
	})
	w.sites[name] = s
	return s
}

func (s *site) stop() {
	s.cancel()
	s.hub.Close()
}

func readPacket(conn net.Conn) []byte {
	var size uint32
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return nil
	}
	packet := make([]byte, size+packetOverhead-4)
	if _, err := io.ReadFull(conn, packet); err != nil {
		return nil
	}
	return packet[:size]
}

func writePacket(conn net.Conn, packet []byte) error {
	_, err := conn.Write(slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(packet))), packet, make([]byte, packetOverhead-4)))
	return err
}

func (s *site) serve(conn net.Conn) {
	from := string(readPacket(conn))
	for packet := readPacket(conn); packet != nil; packet = readPacket(conn) {
		s.onData(from, packet)
	}
}

// keep holds a connection to a peer, and dials again when it breaks.
func (s *site) keep(peer string) {
	for s.ctx.Err() == nil {
		conn, err := s.w.net.Node(s.name).Dial(s.ctx, s.w.net.Address(peer))
		if err != nil {
			time.Sleep(200 * time.Millisecond)
			continue
		}
		queue := make(chan []byte, 1<<14)
		queue <- []byte(s.name)
		s.setQueue(peer, queue)
		s.onUp(peer)
		alive, broken := context.WithCancel(s.ctx)
		s.w.tasks.Go(func() { readPacket(conn); broken() })
		for alive.Err() == nil {
			select {
			case packet := <-queue:
				_ = writePacket(conn, packet)
			case <-alive.Done():
			}
		}
		s.setQueue(peer, nil)
	}
}

func (s *site) setQueue(peer string, queue chan []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[peer] = queue
}

func (s *site) queue(peer string) chan []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, wanted := s.queues[peer]
	if !wanted && s.ctx.Err() == nil {
		s.queues[peer] = nil
		s.w.tasks.Go(func() { s.keep(peer) })
	}
	return queue
}

func (s *site) HandleData(handle func(string, []byte)) { s.onData = handle }
func (s *site) HandleConnect(handle func(string))      { s.onUp = handle }
func (s *site) Connected(peer string) bool             { return s.queue(peer) != nil }

func (s *site) SendData(neighbour string, packet []byte) bool {
	s.w.packets.Add(1)
	if rand.Int64N(100) < s.w.loss.Load() {
		return true
	}
	select {
	case s.queue(neighbour) <- packet:
		return true
	default:
		return false
	}
}

func (s *site) Relays(string) (names []string) {
	for _, node := range s.w.overlay.Nodes {
		names = append(names, node.Name)
	}
	return names
}

const sealOverhead = 40

func (s *site) Seal(to string, plain []byte) ([]byte, error) {
	if !slices.Contains(s.Relays(""), to) {
		return nil, errors.New("not a member")
	}
	return append(make([]byte, sealOverhead), plain...), nil
}

func (s *site) Unseal(_ string, sealed []byte) ([]byte, error) {
	if len(sealed) < sealOverhead {
		return nil, errors.New("not sealed")
	}
	return sealed[sealOverhead:], nil
}

// connect has the receiver dial the sender, as tasks do.
func (w *world) connect(from, to string, o Options) (sender, receiver *Conn) {
	receiver = w.sites[to].hub.Dial(from, o)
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

// expectRates lets things settle, and then checks the bytes a second that each Conn receives over ten seconds.
func (w *world) expectRates(settle time.Duration, conns []*Conn, want ...float64) {
	w.Helper()
	time.Sleep(settle)
	before := make([]int64, len(conns))
	for i, c := range conns {
		before[i] = c.Stats().Received
	}
	time.Sleep(10 * time.Second)
	for i, c := range conns {
		got := float64(c.Stats().Received-before[i]) / 10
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
	for _, t := range w.sites[from].hub.Traffic() {
		if t.To == to {
			bytes += t.Bytes
		}
	}
	return bytes
}
