package connectortest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector"
)

// Proxy stands between a client and a server, and can be slow, hang or break.
type Proxy struct {
	Address string
	// Down and up limit the bytes a second from and to the server. Zero is no limit.
	Down, Up atomic.Int64
	Hung     atomic.Bool
	// Refusals is how many more connections are closed at once.
	Refusals atomic.Int64
	// breaks is how many more connections are cut when the client sends the row "a", and arrives says that the row does.
	// With swallows the connection stays, and the server gets nothing from that row on.
	breaks            atomic.Int64
	Arrives, Swallows atomic.Bool
	Dials             atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

func NewProxy(t *testing.T, server string) *Proxy {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Proxy{Address: socket.Addr().String()}
	var accepting, carrying sync.WaitGroup
	t.Cleanup(func() {
		socket.Close()
		accepting.Wait()
		l.Hung.Store(false)
		l.Cut()
		carrying.Wait()
	})
	accepting.Go(func() {
		for {
			near, err := socket.Accept()
			if err != nil {
				return
			}
			l.Dials.Add(1)
			if l.Refusals.Add(-1) >= 0 {
				near.Close()
				continue
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			l.mu.Lock()
			l.conns = append(l.conns, near, far)
			l.mu.Unlock()
			carrying.Go(func() { l.carry(near, far, &l.Down) })
			carrying.Go(func() { l.carry(far, near, &l.Up) })
		}
	})
	return l
}

func (l *Proxy) carry(to, from net.Conn, rate *atomic.Int64) {
	defer to.Close()
	for data := make([]byte, 4<<10); ; {
		n, err := from.Read(data)
		for l.Hung.Load() {
			time.Sleep(time.Millisecond)
		}
		if rate := rate.Load(); rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		if rate == &l.Up && bytes.Contains(data[:n], []byte(Row("a"))) {
			if l.Swallows.Load() {
				_, _ = io.Copy(io.Discard, from)
				return
			} else if l.breaks.Add(-1) >= 0 {
				l.breakAt(to, from, data[:n])
				return
			}
		}
		if _, failed := to.Write(data[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (l *Proxy) breakAt(server, client net.Conn, data []byte) {
	client.Close()
	if l.Arrives.Load() {
		_, _ = server.Write(data)
		time.Sleep(50 * time.Millisecond)
	}
}

// SendOverBreaks delivers rows, of which one is "a", over a link that breaks so many times at that row.
func (r *Node) SendOverBreaks(l *Proxy, breaks int, sink []string, values ...string) connector.Progress {
	l.breaks.Store(int64(breaks))
	progress, err := r.Deliver(breaks+1, sink, values...)
	r.Must(err)
	return progress
}

func (l *Proxy) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.conns = nil
}
