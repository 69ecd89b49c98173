package emulate

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// onNet runs a test on virtual time.
func onNet(t *testing.T, overlay string, test func(t *testing.T, n *Net)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := New(must(ParseOverlay("test.yaml", []byte(overlay), nil)), 1)
		defer n.Close()
		test(t, n)
	})
}

func pair(n *Net, from, to string) (dialer, acceptor net.Conn) {
	l := must(n.Node(to).Listen(":0"))
	defer l.Close()
	dialer = must(n.Node(from).Dial(context.Background(), l.Addr().String()))
	return dialer, must(l.Accept())
}

func pour(c net.Conn, size int) {
	_, _ = c.Write(make([]byte, size))
	c.Close()
}

func took(t *testing.T, start time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(start); (got - want).Abs() > want/50 {
		t.Errorf("took %v, want %v", got, want)
	}
}

const three = "defaults: {rtt: 100ms}\nnodes: [{name: a}, {name: b}, {name: c, uplink: 100kB/s}]\n"

func TestDelayAndBandwidthPerDirection(t *testing.T) {
	onNet(t, three+"links: [{between: [a, b], bandwidth: 1Mbit}]", func(t *testing.T, n *Net) {
		start := time.Now()
		a, b := pair(n, "a", "b")
		took(t, start, 100*time.Millisecond)
		start = time.Now()
		go func() { must(a.Write(make([]byte, 250_000))) }()
		go func() { must(b.Write(make([]byte, 250_000))) }()
		must(io.ReadFull(a, make([]byte, 250_000)))
		must(io.ReadFull(b, make([]byte, 250_000)))
		took(t, start, 2050*time.Millisecond)
	})
}

func TestUplinkIsSharedByAllPeers(t *testing.T) {
	onNet(t, three, func(t *testing.T, n *Net) {
		toA, a := pair(n, "c", "a")
		toB, b := pair(n, "c", "b")
		start := time.Now()
		go pour(toA, 500_000)
		go pour(toB, 500_000)
		if got := len(must(io.ReadAll(a))) + len(must(io.ReadAll(b))); got != 1_000_000 {
			t.Errorf("read %d bytes", got)
		}
		took(t, start, 10*time.Second)
	})
}

func TestCutIsSilentAndLosesNoBytes(t *testing.T) {
	onNet(t, three, func(t *testing.T, n *Net) {
		a, b := pair(n, "a", "b")
		must(a.Write([]byte("in flight, ")))
		n.Apply(Event{Between: [2]string{"a", "b"}, State: Down})
		must(a.Write([]byte("held")))
		a.Close()
		read := make(chan []byte, 1)
		go func() {
			first := make([]byte, 1)
			must(b.Read(first))
			read <- first
		}()
		if _, err := n.Node("a").Dial(t.Context(), n.Address("b")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("dial across a cut: %v", err)
		}
		if len(read) > 0 {
			t.Error("a byte crossed the cut")
		}
		n.Apply(Event{Between: [2]string{"a", "b"}, State: Up})
		if got := string(<-read) + string(must(io.ReadAll(b))); got != "in flight, held" {
			t.Errorf("got %q", got)
		}
	})
}

func TestCrashIsSilentUntilTheNodeIsBack(t *testing.T) {
	onNet(t, three+"events: [{at: 10s, node: b, state: up}, {at: 0s, node: b, state: down}]", func(t *testing.T, n *Net) {
		a, b := pair(n, "a", "b")
		start := time.Now()
		go n.Play(t.Context(), func(Event) { b.Close() })
		synctest.Wait()
		must(a.Write([]byte("anyone?")))
		if _, err := a.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("read: %v", err)
		}
		took(t, start, 10100*time.Millisecond)
		if _, err := n.Node("a").Dial(t.Context(), n.Address("b")); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dial: %v", err)
		}
	})
}

func TestUnreadBytesBlockTheWriter(t *testing.T) {
	onNet(t, three, func(t *testing.T, n *Net) {
		a, _ := pair(n, "a", "b")
		time.AfterFunc(time.Minute, func() { a.Close() })
		if written, err := a.Write(make([]byte, 2*receiveBuffer)); written != receiveBuffer || !errors.Is(err, net.ErrClosed) {
			t.Errorf("wrote %d bytes: %v", written, err)
		}
	})
}

func TestLossAndJitterKeepAStreamInOrder(t *testing.T) {
	onNet(t, three+"links: [{between: [a, b], loss: 20%, jitter: 80ms}]", func(t *testing.T, n *Net) {
		a, b := pair(n, "a", "b")
		var want []byte
		for i := range 250 {
			want = append(want, byte(i))
			must(a.Write(want[i:]))
		}
		a.Close()
		if got := must(io.ReadAll(b)); !bytes.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	})
}

// arriving sends 1,000 packets, and counts those that arrive.
func arriving(from, to net.PacketConn) (count int) {
	for range 1000 {
		must(from.WriteTo([]byte("x"), to.LocalAddr()))
	}
	time.Sleep(time.Second)
	for ; len(to.(packetConn).arrivals) > 0; count++ {
		_, _, _ = to.ReadFrom(make([]byte, 8))
	}
	return count
}

func TestOneWayLoss(t *testing.T) {
	onNet(t, three+"links: [{between: [a, b], loss: 0.3, one_way: true}]", func(t *testing.T, n *Net) {
		a, b := must(n.Node("a").ListenPacket(":1")), must(n.Node("b").ListenPacket(":1"))
		if there, back := arriving(a, b), arriving(b, a); there < 650 || there > 750 || back != 1000 {
			t.Errorf("%d arrived, and %d came back", there, back)
		}
	})
}

func TestOutboundOnlyNodeHearsOnlyAnswers(t *testing.T) {
	onNet(t, "nodes: [{name: a}, {name: b, outbound_only: true}]", func(t *testing.T, n *Net) {
		a, b := must(n.Node("a").ListenPacket(":1")), must(n.Node("b").ListenPacket(":1"))
		if got := [3]int{arriving(a, b), arriving(b, a), arriving(a, b)}; got != [3]int{0, 1000, 1000} {
			t.Errorf("packets in, out and in: %v", got)
		}
		must(n.Node("b").Listen(n.Address("b")))
		if _, err := n.Node("a").Dial(t.Context(), n.Address("b")); err == nil {
			t.Error("it took a connection")
		}
	})
}
