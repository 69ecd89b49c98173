package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"
)

// maxHandshakes bounds the connections that have not yet shown a certificate. More are closed.
const maxHandshakes = 512

func (t *Transport) listen(address, advertise string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("cannot listen on %q: write host:port, such as 0.0.0.0:7400", address)
	}
	// A port that the system picks for TCP may be taken for UDP.
	bound, err := t.bind(host, port)
	for tries := 0; err != nil && port == "0" && tries < 10; tries++ {
		bound, err = t.bind(host, port)
	}
	if err != nil {
		return fmt.Errorf("cannot open the overlay port: %w", err)
	}
	t.address, err = advertised(cmp.Or(advertise, address), bound)
	return err
}

func (t *Transport) bind(host, port string) (bound string, err error) {
	listener, err := t.network.Listen(net.JoinHostPort(host, port))
	if err != nil {
		return "", err
	}
	_, bound, _ = net.SplitHostPort(listener.Addr().String())
	packets, err := t.network.ListenPacket(net.JoinHostPort(host, bound))
	if err != nil {
		return "", errors.Join(err, listener.Close())
	}
	t.listener, t.packets = listener, packets
	return bound, nil
}

// advertised makes an address one that others can dial.
func advertised(address, boundPort string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	number, notPort := strconv.ParseUint(port, 10, 16)
	if err != nil || notPort != nil {
		return "", fmt.Errorf("cannot advertise %q: write host:port, such as hq.example.com:7400", address)
	}
	if number == 0 {
		port = boundPort
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = ownHost()
	}
	return net.JoinHostPort(host, port), nil
}

// ownHost returns the first address of this machine that another could reach, IPv4 if there is one.
func ownHost() string {
	var fallback string
	addresses, _ := net.InterfaceAddrs() // without them, only loopback is left
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.IsGlobalUnicast() {
			if own.IP.To4() != nil {
				return own.IP.String()
			}
			fallback = cmp.Or(fallback, own.IP.String())
		}
	}
	return cmp.Or(fallback, "127.0.0.1")
}

func (t *Transport) acceptLoop() {
	slots := make(chan struct{}, maxHandshakes)
	for {
		conn, err := t.listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !t.sleep(100*time.Millisecond) {
				return
			}
			continue
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetKeepAlive(false) // the system's default would cost an idle site more than the sessions' own
		}
		select {
		case slots <- struct{}{}:
			t.workers.Go(func() {
				t.accept(conn, direct)
				<-slots
			})
		default:
			conn.Close()
		}
	}
}
