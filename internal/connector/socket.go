package connector

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weirstream/weir/internal/engine/spec"
)

// socketFeed takes each UDP datagram, or each frame of a TCP connection, as a message.
type socketFeed struct {
	listener
	FeedInput
	mode, framing string
}

func readSocketFeed(r *spec.OptionReader, input FeedInput) *socketFeed {
	f := &socketFeed{listener: readListener(r, "127.0.0.1:5514"), FeedInput: input}
	r.Required("mode", "udp")
	f.mode = r.Choice("mode", "", "udp", "tcp")
	f.framing = r.Choice("framing", "", "newline_delimited", "octet_counting")
	if f.mode == "udp" && (f.framing != "" || f.wantsTLS()) {
		r.Fail("mode", "framing and TLS are for mode = 'tcp'")
	}
	return f
}

func (f *socketFeed) Key() string    { return f.mode + " " + f.address }
func (f *socketFeed) Pausable() bool { return f.mode == "tcp" }

func (f *socketFeed) Run(ctx context.Context, host *Host, inbox Inbox) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if f.mode == "udp" {
		return f.runUDP(ctx, fail, &workers, inbox)
	}
	socket, _, err := f.listen(host)
	if err != nil {
		return err
	}
	socket = netutil.LimitListener(socket, maxConnections)
	defer socket.Close()
	context.AfterFunc(ctx, func() { socket.Close() })
	inbox.Up()
	for {
		conn, err := socket.Accept()
		if err != nil {
			fail(err)
			return context.Cause(ctx)
		}
		workers.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			if err := f.readConn(ctx, conn, inbox); err != nil {
				fail(err)
			}
		})
	}
}

func (f *socketFeed) runUDP(ctx context.Context, fail context.CancelCauseFunc, workers *sync.WaitGroup, inbox Inbox) error {
	socket, err := net.ListenPacket("udp", f.address)
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.(*net.UDPConn).SetReadBuffer(mailboxBytes) // the system may allow less
	box := newMailbox[struct{}]()
	workers.Go(func() {
		for datagram := make([]byte, 64<<10); ; {
			n, _, err := socket.ReadFrom(datagram)
			if err != nil {
				fail(err)
				return
			}
			// Some syslog senders end a datagram as C ends a string.
			box.add(bytes.Clone(bytes.TrimRight(datagram[:n], "\x00")), struct{}{}, false)
		}
	})
	inbox.Up()
	return box.drain(ctx, func(p Parcel, _ []struct{}) error { return inbox.Put(ctx, p) })
}

// readConn stores what one connection sends. It returns only the inbox's faults: a sender's end its own connection.
func (f *socketFeed) readConn(ctx context.Context, conn net.Conn, inbox Inbox) error {
	frames := newFramer(f)
	buffer, room := []byte(nil), 4<<10
	// One that has not finished its TLS handshake must not hold a place for ever; later, TCP's keep-alives do that job.
	if f.wantsTLS() {
		_ = conn.SetReadDeadline(time.Now().Add(patience))
		_, _ = conn.Write(nil) // a failed handshake shows in Read
		_ = conn.SetReadDeadline(time.Time{})
	}
	for {
		buffer = slices.Grow(buffer, room)
		n, ended := conn.Read(buffer[len(buffer):cap(buffer)])
		if buffer = buffer[:len(buffer)+n]; len(buffer) == cap(buffer) {
			room = min(2*room, 1<<20)
		}
		messages, used, broken := frames.split(buffer, ended != nil && !errors.Is(ended, net.ErrClosed))
		parcel := Parcel{Messages: messages}
		if broken != nil {
			parcel.Gap = "the connection from " + conn.RemoteAddr().String() + " was closed: " + broken.Error()
		}
		if len(messages) > 0 || broken != nil {
			if err := inbox.Put(ctx, parcel); err != nil {
				return err
			}
		}
		if ended != nil || broken != nil {
			return nil //nolint:nilerr // the sender's fault
		}
		buffer = slices.Delete(buffer, 0, used)
	}
}
