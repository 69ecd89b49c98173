// Package linktest is the simplest link.Transport, on an emulated network. It lets tests run endpoints in virtual time.
package linktest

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
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
)

// packetOverhead stands for TLS and framing.
const packetOverhead = 56

// Net is an emulated network, and the transports on it.
type Net struct {
	*emulate.Net
	Packets atomic.Int64 // sent so far
	Loss    atomic.Int64 // the percentage of packets that vanish, as they do when a connection breaks

	overlay *emulate.Overlay
	ctx     context.Context
	cancel  func()
	tasks   sync.WaitGroup
}

// New builds an overlay's network.
func New(o *emulate.Overlay) *Net {
	n := &Net{Net: emulate.New(o, 1), overlay: o}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// Close stops every transport.
func (n *Net) Close() {
	n.cancel()
	n.Net.Close()
	n.tasks.Wait()
}

// Transport keeps a connection of its own to each neighbour that it sends to. Any node may relay.
type Transport struct {
	// Stop ends its dialing, as a crash would.
	Stop func()

	net      *Net
	name     string
	ctx      context.Context
	endpoint Endpoint

	// Sent counts the bytes given to SendData. A test adds to it to stand for control messages.
	Sent atomic.Int64

	mu     sync.Mutex
	queues map[string]chan []byte // nil while dialing
}

// Transport starts a node's transport.
func (n *Net) Transport(name string) *Transport {
	t := &Transport{net: n, name: name, queues: map[string]chan []byte{}}
	t.ctx, t.Stop = context.WithCancel(n.ctx)
	return t
}

// Endpoint is a link.Endpoint, whose own tests import this package.
type Endpoint interface {
	Deliver(neighbour string, packet []byte)
	Reconnected(peer string)
}

// Serve starts listening.
func (t *Transport) Serve(e Endpoint) {
	t.endpoint = e
	listener, err := t.net.Node(t.name).Listen(t.net.Address(t.name))
	if err != nil {
		panic(err)
	}
	t.net.tasks.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			t.net.tasks.Go(func() { t.serve(conn) })
		}
	})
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

func (t *Transport) serve(conn net.Conn) {
	from := string(readPacket(conn))
	for packet := readPacket(conn); packet != nil; packet = readPacket(conn) {
		t.endpoint.Deliver(from, packet)
	}
}

// keep holds a connection to a peer, and dials again when it breaks.
func (t *Transport) keep(peer string) {
	for t.ctx.Err() == nil {
		conn, err := t.net.Node(t.name).Dial(t.ctx, t.net.Address(peer))
		if err != nil {
			time.Sleep(200 * time.Millisecond)
			continue
		}
		queue := make(chan []byte, 1<<14)
		queue <- []byte(t.name)
		t.setQueue(peer, queue)
		t.endpoint.Reconnected(peer)
		alive, broken := context.WithCancel(t.ctx)
		t.net.tasks.Go(func() { readPacket(conn); broken() })
		for alive.Err() == nil {
			select {
			case packet := <-queue:
				_ = writePacket(conn, packet)
			case <-alive.Done():
			}
		}
		t.setQueue(peer, nil)
	}
}

func (t *Transport) setQueue(peer string, queue chan []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queues[peer] = queue
}

func (t *Transport) queue(peer string) chan []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue, wanted := t.queues[peer]
	if !wanted && t.ctx.Err() == nil {
		t.queues[peer] = nil
		t.net.tasks.Go(func() { t.keep(peer) })
	}
	return queue
}

func (t *Transport) Hold(string, bool)          {}
func (t *Transport) Connected(peer string) bool { return t.queue(peer) != nil }

// SendData lets no packet wait.
func (t *Transport) SendData(neighbour string, packet []byte, _ time.Duration, _ bool) bool {
	t.net.Packets.Add(1)
	if rand.Int64N(100) < t.net.Loss.Load() {
		return true
	}
	select {
	case t.queue(neighbour) <- packet:
		t.Sent.Add(int64(len(packet) + packetOverhead))
		return true
	default:
		return false
	}
}

func (t *Transport) Relays(string) (names []string) {
	for _, node := range t.net.overlay.Nodes {
		names = append(names, node.Name)
	}
	return names
}

const sealOverhead = 40

func (t *Transport) Seal(to string, plain []byte) ([]byte, error) {
	if !slices.Contains(t.Relays(""), to) {
		return nil, errors.New("not a member")
	}
	return append(make([]byte, sealOverhead), plain...), nil
}

func (t *Transport) Unseal(_ string, sealed []byte) ([]byte, error) {
	if len(sealed) < sealOverhead {
		return nil, errors.New("not sealed")
	}
	return sealed[sealOverhead:], nil
}

func (t *Transport) Traffic() (sent, received int64) { return t.Sent.Load(), 0 }
