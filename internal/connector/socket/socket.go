// Package socket takes rows from UDP datagrams and TCP connections.
package socket

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// feed takes each UDP datagram, or each frame of a TCP connection, as a message.
type feed struct {
	connector.Listener
	Format        *format.Format
	Columns       batch.Schema
	mode, framing string
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Endless, s.CutsRows = true, true
	s.ReadShared(r)
	s.Format = s.Format.Framed()
	f := &feed{Listener: connector.ReadListener(r, "127.0.0.1:5514"), Format: s.Format, Columns: s.Columns}
	r.Required("mode", "udp")
	f.mode = r.Choice("mode", "", "udp", "tcp")
	f.framing = r.Choice("framing", "", "newline_delimited", "octet_counting")
	if f.mode == "udp" && (f.framing != "" || f.WantsTLS()) {
		r.Fail("mode", "framing and TLS are for mode = 'tcp'")
	}
	s.Feed = f
}

func (f *feed) Key() string    { return f.mode + " " + f.Address }
func (f *feed) Pausable() bool { return f.mode == "tcp" }

func (f *feed) Run(ctx context.Context, host *connector.Host, inbox connector.Inbox) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if f.mode == "udp" {
		return f.runUDP(ctx, fail, &workers, inbox)
	}
	socket, _, err := f.Listen(host)
	if err != nil {
		return err
	}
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

func (f *feed) runUDP(ctx context.Context, fail context.CancelCauseFunc, workers *sync.WaitGroup, inbox connector.Inbox) error {
	socket, err := net.ListenPacket("udp", f.Address)
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.(*net.UDPConn).SetReadBuffer(connector.MailboxBytes) // the system may allow less
	box := connector.NewMailbox[netip.Addr]()
	workers.Go(func() {
		for datagram := make([]byte, 64<<10); ; {
			n, from, err := socket.(*net.UDPConn).ReadFromUDPAddrPort(datagram)
			if err != nil {
				fail(err)
				return
			}
			// Some syslog senders end a datagram as C ends a string.
			box.Add(bytes.Clone(bytes.TrimRight(datagram[:n], "\x00")), from.Addr().Unmap(), false)
		}
	})
	inbox.Up()
	return box.Drain(ctx, func(p connector.Envelope, peers []netip.Addr) error {
		for i, peer := range peers {
			if i == 0 || peer != peers[i-1] {
				p.Senders = append(p.Senders, connector.Sender{Peer: peer.String()})
			}
			p.Senders[len(p.Senders)-1].Messages++
		}
		return inbox.Put(ctx, p)
	})
}

// readConn stores what one connection sends. It returns only the inbox's faults: a sender's end its own connection.
func (f *feed) readConn(ctx context.Context, conn net.Conn, inbox connector.Inbox) error {
	frames, peer := framer{feed: f}, connector.PeerOf(conn.RemoteAddr().String())
	buffer, room := []byte(nil), 4<<10
	// One that has not finished its TLS handshake must not hold a place for ever; later, TCP's keep-alives do that job.
	if f.WantsTLS() {
		_ = conn.SetReadDeadline(time.Now().Add(connector.Patience))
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
		envelope := connector.Envelope{Messages: messages, Senders: []connector.Sender{{Messages: len(messages), Peer: peer}}}
		if broken != nil {
			envelope.Gap = "the connection from " + conn.RemoteAddr().String() + " was closed: " + broken.Error()
		}
		if len(messages) > 0 || broken != nil {
			if err := inbox.Put(ctx, envelope); err != nil {
				return err
			}
		}
		if ended != nil || broken != nil {
			return nil //nolint:nilerr // the sender's fault
		}
		buffer = slices.Delete(buffer, 0, used)
	}
}
