// Package http takes rows that are posted to it.
package http

import (
	"bytes"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	// maxBody is above the 10 MB that Vector sends at most.
	maxBody = 16 << 20
	// maxBodies is how many requests are held in memory at once.
	maxBodies = 16
	// roomWait is how long a request waits for a full inbox before it is answered 429.
	roomWait = 250 * time.Millisecond
)

var (
	errTooLarge = fmt.Errorf("the body is over %d MiB: send smaller batches", maxBody>>20)
	errEncoding = errors.New("the Content-Encoding must be gzip, zstd, deflate or snappy")
	errCutShort = errors.New("the body did not arrive whole: send it again")
)

// feed takes each request's body as a message, and answers once it is durable.
type feed struct {
	connector.Listener
	path string // empty for any
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Endless, s.ManyRows = true, true
	s.ReadShared(r)
	f := &feed{Listener: connector.ReadListener(r, "127.0.0.1:8080"), path: r.Text("path", "")}
	if f.ReadAccess(r); f.path != "" && f.path[0] != '/' {
		r.Fail("path", fmt.Sprintf("the path of a URL starts with a slash: write '/%s'", f.path))
	}
	s.Feed = f
}

func (f *feed) Key() string    { return "http " + f.Address + f.path }
func (f *feed) Pausable() bool { return true }

func (f *feed) Run(ctx context.Context, host *connector.Host, inbox connector.Inbox) error {
	socket, token, err := f.Listen(host)
	if err != nil {
		return err
	}
	inbox.Up()
	bodies := make(chan struct{}, maxBodies)
	// A web page that someone opens on this machine may not post to it.
	handler := http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !f.vet(w, r) {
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
	return connector.Serve(ctx, host, socket, token, handler)
}

// vet answers a request that is not to be read, and then reports false.
func (f *feed) vet(w http.ResponseWriter, r *http.Request) bool {
	switch {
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

func receive(w http.ResponseWriter, r *http.Request, inbox connector.Inbox) {
	body, err := readBody(r)
	status := http.StatusBadRequest
	if err == nil && len(body) > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), roomWait)
		defer cancel()
		sender := connector.Sender{Messages: 1, Peer: connector.PeerOf(r.RemoteAddr), Path: r.URL.Path}
		status, err = http.StatusServiceUnavailable, inbox.Put(ctx, connector.Envelope{Messages: [][]byte{body}, Senders: []connector.Sender{sender}})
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
	case errors.Is(err, connector.ErrFull):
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
