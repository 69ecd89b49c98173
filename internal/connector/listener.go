package connector

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weirstream/weir/internal/engine/spec"
)

// maxConnections is how many a listener keeps open at once.
const maxConnections = 1024

// Listener is where a connector accepts connections.
type Listener struct {
	Address string
	Credentials
}

// ReadListener reads the option address, and those for TLS.
func ReadListener(r *spec.OptionReader, example string) Listener {
	l := Listener{Address: r.Required("address", example)}
	_, port, err := net.SplitHostPort(l.Address)
	if number, _ := strconv.ParseUint(port, 10, 32); l.Address != "" && (err != nil || number == 0 || number > 65535) {
		r.Fail("address", fmt.Sprintf("the address '%s' is not a host and a port, such as '%s'", l.Address, example))
	}
	if l.ReadTLS(r); l.authority != "" && l.cert == "" {
		r.Fail("tls_ca_secret", "to check clients' certificates, a server needs its own: add tls_cert_secret and tls_key_secret")
	}
	return l
}

// ReadAccess reads who may use an HTTP server. One that others can reach is open to all only if the script says so.
func (l *Listener) ReadAccess(r *spec.OptionReader) {
	l.ReadToken(r)
	host, _, _ := net.SplitHostPort(l.Address)
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	if open := r.Bool("allow_anonymous", false); !open && !local && l.Token == "" && l.authority == "" && l.Address != "" {
		r.Fail("address", fmt.Sprintf("other machines can reach %s: add token_secret = 'NAME', or allow_anonymous = true", l.Address))
	}
}

// Listen opens the TCP socket.
func (l *Listener) Listen(host *Host) (_ net.Listener, token string, _ error) {
	s, err := l.Fetch(host)
	if err != nil {
		return nil, "", err
	}
	socket, err := net.Listen("tcp", l.Address)
	if err != nil {
		return nil, "", err
	} else if s.Tls != nil {
		socket = tls.NewListener(socket, s.Tls)
	}
	return netutil.LimitListener(socket, maxConnections), s.Token, nil
}

// Serve runs an HTTP server for those who have the token until ctx ends, and lets the requests in hand finish.
func Serve(ctx context.Context, host *Host, socket net.Listener, token string, handler http.Handler) error {
	patience := host.Timeout()
	server := &http.Server{
		Handler: guard(token, handler), ReadHeaderTimeout: patience, ReadTimeout: 4 * patience, WriteTimeout: 8 * patience,
		IdleTimeout: 4 * patience, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(host.Logger().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(socket) }()
	defer server.Close()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = server.Shutdown(grace) // Close ends the rest
		return <-failed
	}
}

// guard asks for a token, if there is one, as a bearer token or as the password of any user.
func guard(token string, handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			_, given, _ = r.BasicAuth()
		}
		got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
		if token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}
}
