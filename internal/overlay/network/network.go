// Package network is the seam between a node and its overlay's network: real sockets, or the emulator's.
package network

import (
	"context"
	"errors"
	"net"
	"time"
)

// Network gives one node its connections and packets. Addresses are written host:port.
type Network interface {
	Listen(address string) (net.Listener, error)
	ListenPacket(address string) (net.PacketConn, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
	// Resolve returns the address in the form that the packet connections' WriteTo takes.
	Resolve(address string) (net.Addr, error)
}

// Sockets is the operating system's TCP and UDP.
type Sockets struct{}

// Listen accepts TCP connections.
func (Sockets) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// ListenPacket opens a UDP port.
func (Sockets) ListenPacket(address string) (net.PacketConn, error) {
	return net.ListenPacket("udp", address)
}

// Dial opens a TCP connection. It sends no keep-alives, which would cost an idle site more than its heartbeats do.
func (Sockets) Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", address)
}

// Resolve looks up a UDP address.
func (Sockets) Resolve(address string) (net.Addr, error) { return net.ResolveUDPAddr("udp", address) }

// NoDeadlines completes a connection that only its closing interrupts. The transport sets no deadlines.
type NoDeadlines struct{}

func (NoDeadlines) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (NoDeadlines) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (NoDeadlines) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
