package reader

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

// link stands between a client and a server, and can be slow, hang or break.
type link struct {
	address string
	// down and up limit the bytes a second from and to the server. Zero is no limit.
	down, up atomic.Int64
	hung     atomic.Bool
	// refusals is how many more connections are closed at once.
	refusals atomic.Int64
	// breaks is how many more connections are cut when the client sends the row "a", and arrives says that the row does.
	// With swallows the connection stays, and the server gets nothing from that row on.
	breaks            atomic.Int64
	arrives, swallows atomic.Bool
	dials             atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

func newLink(t *testing.T, server string) *link {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &link{address: socket.Addr().String()}
	var accepting, carrying sync.WaitGroup
	t.Cleanup(func() {
		socket.Close()
		accepting.Wait()
		l.hung.Store(false)
		l.cut()
		carrying.Wait()
	})
	accepting.Go(func() {
		for {
			near, err := socket.Accept()
			if err != nil {
				return
			}
			l.dials.Add(1)
			if l.refusals.Add(-1) >= 0 {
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
			carrying.Go(func() { l.carry(near, far, &l.down) })
			carrying.Go(func() { l.carry(far, near, &l.up) })
		}
	})
	return l
}

func (l *link) carry(to, from net.Conn, rate *atomic.Int64) {
	defer to.Close()
	for data := make([]byte, 4<<10); ; {
		n, err := from.Read(data)
		for l.hung.Load() {
			time.Sleep(time.Millisecond)
		}
		if rate := rate.Load(); rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		if rate == &l.up && bytes.Contains(data[:n], []byte(row("a"))) {
			if l.swallows.Load() {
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

func (l *link) breakAt(server, client net.Conn, data []byte) {
	client.Close()
	if l.arrives.Load() {
		_, _ = server.Write(data)
		time.Sleep(50 * time.Millisecond)
	}
}

// sendOverBreaks delivers rows, of which one is "a", over a link that breaks so many times at that row.
func (r *rig) sendOverBreaks(l *link, breaks int, sink []string, values ...string) connector.Progress {
	l.breaks.Store(int64(breaks))
	progress, err := r.tries(breaks+1, sink, values...)
	r.must(err)
	return progress
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.conns = nil
}

// wantQuietOnlyWhileAnswered has rows queue up behind a link that hangs for much longer than idle_timeout.
func wantQuietOnlyWhileAnswered(r *rig, l *link, place []string, publish func(message string)) {
	s := r.open(events(0, append(place, "idle_timeout", "50ms")...))
	s.until("the source to be quiet", func() bool { return s.watermark > 0 })
	l.hung.Store(true)
	at := time.Now()
	publish(event("queued", at))
	if s.run(500 * time.Millisecond); s.watermark > at.UnixNano() {
		r.Fatalf("the watermark went %s into the outage", time.Duration(s.watermark-at.UnixNano()))
	}
	l.hung.Store(false)
	s.await(1)
	if s.want("queued"); s.marks[0] > at.UnixNano() {
		r.Error("the row is late")
	}
	s.until("the source to be quiet again", func() bool { return s.watermark > at.UnixNano() })
}
