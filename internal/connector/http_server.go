package connector

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

// MaxConnections is how many a listener keeps open at once.
const MaxConnections = 1024

// Serve runs an HTTP server until ctx ends, and lets the requests in hand finish.
func Serve(ctx context.Context, host *Host, socket net.Listener, handler http.Handler) error {
	patience := host.Timeout()
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: patience, ReadTimeout: 4 * patience, WriteTimeout: 8 * patience,
		IdleTimeout: 4 * patience, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(host.Logger().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(socket, MaxConnections)) }()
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

// Refuse answers a request that lacks the token.
func Refuse(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
}
