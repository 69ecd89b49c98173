package reader

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// link stands between a client and a server, and can be slow, hang or break.
type link struct {
	address string
	// down and up limit the bytes a second from and to the server. Zero is no limit.
	down, up atomic.Int64
	hung     atomic.Bool
	// refusals is how many more connections are closed at once.
	refusals atomic.Int64
	dials    atomic.Int64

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
		if _, failed := to.Write(data[:n]); err != nil || failed != nil {
			return
		}
	}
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
