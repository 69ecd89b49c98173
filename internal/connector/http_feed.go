package connector

import (
	"bytes"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/net/netutil"

	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	// maxBody is above the 10 MB that Vector sends at most.
	maxBody = 16 << 20
	// maxBodies is how many requests are held in memory at once.
	maxBodies      = 16
	maxConnections = 1024
	// roomWait is how long a request waits for a full inbox before it is answered 429.
	roomWait = 250 * time.Millisecond
)

var (
	errTooLarge = fmt.Errorf("the body is over %d MiB: send smaller batches", maxBody>>20)
	errEncoding = errors.New("the Content-Encoding must be gzip, zstd, deflate or snappy")
	errCutShort = errors.New("the body did not arrive whole: send it again")
)

// httpFeed takes each request's body as a message, and answers once it is durable.
type httpFeed struct {
	listener
	path string // empty for any
}

func readHTTPFeed(r *spec.OptionReader) *httpFeed {
	f := &httpFeed{listener: readListener(r, "127.0.0.1:8080"), path: r.Text("path", "")}
	if f.readAccess(r); f.path != "" && f.path[0] != '/' {
		r.Fail("path", fmt.Sprintf("the path of a URL starts with a slash: write '/%s'", f.path))
	}
	return f
}

func (f *httpFeed) Key() string    { return "http " + f.address + f.path }
func (f *httpFeed) Pausable() bool { return true }

func (f *httpFeed) Run(ctx context.Context, host *Host, inbox Inbox) error {
	socket, secrets, err := f.listen(host)
	if err != nil {
		return err
	}
	inbox.Up()
	bodies := make(chan struct{}, maxBodies)
	// A web page that someone opens on this machine may not post to it.
	handler := http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !f.vet(w, r, secrets) {
			return
		}
		select {
		case bodies <- struct{}{}:
			defer func() { <-bodies }()
			receive(w, r, inbox)
		case <-r.Context().Done():
			http.Error(w, "the request was not read", http.StatusServiceUnavailable)
		}
	}))
	return serve(ctx, host, socket, handler)
}

// serve runs an HTTP server until ctx ends, and lets the requests in hand finish.
func serve(ctx context.Context, host *Host, socket net.Listener, handler http.Handler) error {
	patience := host.patience()
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: patience, ReadTimeout: 4 * patience, WriteTimeout: 8 * patience,
		IdleTimeout: 4 * patience, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(host.Logger().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(socket, maxConnections)) }()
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

func refuse(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
}

// vet answers a request that is not to be read, and then reports false.
func (f *httpFeed) vet(w http.ResponseWriter, r *http.Request, secrets *secrets) bool {
	switch {
	case !secrets.admits(r):
		refuse(w)
	case f.path != "" && r.URL.Path != f.path:
		http.Error(w, "this source takes rows at "+f.path, http.StatusNotFound)
	case r.Method != http.MethodPost && r.Method != http.MethodPut:
		w.Header().Set("Allow", "POST, PUT")
		http.Error(w, "send rows with POST", http.StatusMethodNotAllowed)
	case strings.Contains(r.Header.Get("Content-Type"), "msgpack"):
		http.Error(w, "MessagePack is not read: in Fluent Bit, set format to json_lines", http.StatusUnsupportedMediaType)
	case r.ContentLength > maxBody:
		http.Error(w, errTooLarge.Error(), http.StatusRequestEntityTooLarge)
	default:
		return true
	}
	return false
}

func receive(w http.ResponseWriter, r *http.Request, inbox Inbox) {
	body, err := readBody(r)
	status := http.StatusBadRequest
	if err == nil && len(body) > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), roomWait)
		defer cancel()
		status, err = http.StatusServiceUnavailable, inbox.Put(ctx, Parcel{Messages: [][]byte{body}})
	}
	switch {
	case err == nil:
		return
	case errors.Is(err, errTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, errEncoding):
		status = http.StatusUnsupportedMediaType
	case errors.Is(err, errCutShort):
		// Shippers drop a batch after 400, and some after 408.
		status = http.StatusServiceUnavailable
	case errors.Is(err, ErrFull):
		w.Header().Set("Retry-After", "1")
		status = http.StatusTooManyRequests
	}
	http.Error(w, err.Error(), status)
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := readAll(r.Body)
	if err != nil && !errors.Is(err, errTooLarge) {
		return nil, fmt.Errorf("%w (%w)", errCutShort, err)
	} else if err != nil || len(body) == 0 {
		return nil, err
	}
	var unpacked io.ReadCloser
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		unpacked, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		unpacked, err = zlib.NewReader(bytes.NewReader(body))
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBody)); err == nil {
			unpacked = decoder.IOReadCloser()
		}
	case "snappy":
		if size, _ := snappy.DecodedLen(body); size > maxBody {
			return nil, errTooLarge
		}
		return snappy.Decode(nil, body)
	default:
		return nil, errEncoding
	}
	if err != nil {
		return nil, fmt.Errorf("the body does not fit its Content-Encoding: %w", err)
	}
	defer unpacked.Close()
	return readAll(unpacked)
}

func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBody+1))
	if len(data) > maxBody {
		return nil, errTooLarge
	}
	return data, err
}
