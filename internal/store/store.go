// Package store keeps a node's durable logs in an embedded JetStream server, which nothing outside the process can
// reach. All methods are safe for concurrent use.
package store

import (
	"context"
	"encoding/base32"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// patience is how long a request may take. It is long because a sync on a busy disk can be.
const patience = 2 * time.Minute

// reserve is the room that appends leave on the disk, for trims and for the node's other files.
const reserve = 1 << 20

var errFull = errors.New("the disk is full")

// ErrClosed is returned after Close.
var ErrClosed = errors.New("the store is closed")

// Store is a folder of logs.
type Store struct {
	dir  string
	sync bool
	free func(dir string) (uint64, error)

	// mu is held for reading during a request, and for writing to replace the engine.
	mu     sync.RWMutex
	engine *engine // nil after a restart that failed
	closed bool

	logsMu sync.Mutex
	logs   map[string]*Log
}

// engine is one run of the server, and our connection to it.
type engine struct {
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
}

// Open starts the server on dir. With sync, an append is on the disk when it returns.
func Open(dir string, sync bool) (*Store, error) {
	if err := dropStaleIndexes(dir); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	engine, err := startEngine(dir, sync)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	return &Store{dir: dir, sync: sync, free: freeBytes, engine: engine, logs: map[string]*Log{}}, nil
}

func startEngine(dir string, sync bool) (*engine, error) {
	srv, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true, SyncAlways: sync,
		MaxPayload: 2 * pieceBytes, MaxPending: 1 << 30, WriteDeadline: patience, PingInterval: 24 * time.Hour,
		StreamMaxBufferedSize: 2 * maxPieces * pieceBytes,
	})
	if err != nil {
		return nil, err
	}
	srv.Start()
	e := &engine{server: srv}
	// JetStream is enabled apart from Start, which would swallow the cause of a failure.
	err = srv.EnableJetStream(&server.JetStreamConfig{
		StoreDir: dir, MaxMemory: 1 << 20, MaxStore: math.MaxInt64 / 2, SyncAlways: sync, SyncInterval: 2 * time.Minute,
	})
	if err == nil {
		e.conn, err = nats.Connect("", nats.InProcessServer(srv), nats.NoReconnect(), nats.Timeout(patience),
			nats.FlusherTimeout(patience), nats.PingInterval(24*time.Hour))
	}
	if err == nil {
		e.js, err = jetstream.New(e.conn)
	}
	if err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

func (e *engine) stop() {
	if e == nil {
		return
	}
	if e.conn != nil {
		e.conn.Close()
	}
	e.server.Shutdown()
	e.server.WaitForShutdown()
}

// do runs a request. If it fails, the server is restarted and asked once more: after a full disk, JetStream stays
// stuck until then.
func (s *Store) do(request func(context.Context, *engine) error) error {
	used, err := s.try(request)
	if err == nil || errors.Is(err, ErrClosed) || errors.Is(err, errFull) {
		return err
	}
	if restartErr := s.restart(used); restartErr != nil {
		return errors.Join(err, restartErr)
	}
	_, err = s.try(request)
	return err
}

func (s *Store) try(request func(context.Context, *engine) error) (*engine, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return nil, ErrClosed
	}
	if s.engine == nil {
		return nil, errors.New("the store is stopped")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return s.engine, request(ctx, s.engine)
}

func (s *Store) restart(failed *engine) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.engine != failed {
		return nil
	}
	s.engine.stop()
	s.engine, err = startEngine(s.dir, s.sync)
	return err
}

// checkRoom keeps the server from meeting a full disk, where it may not answer, and cannot even trim.
func (s *Store) checkRoom(bytes int) error {
	if free, err := s.free(s.dir); err == nil && free <= uint64(bytes)+reserve {
		return errFull
	}
	return nil
}

func freeBytes(dir string) (uint64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	if disk.Blocks == 0 {
		return math.MaxUint64, err // some file systems do not say
	}
	return uint64(disk.Bavail) * uint64(disk.Bsize), err //nolint:unconvert // the types differ between systems
}

// Close stops the server.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.engine != nil {
		s.engine.stop()
		markClosed(s.dir)
	}
	s.engine, s.closed = nil, true
}

// Log opens a log, creating it if need be. A name may be any text of up to 150 bytes.
func (s *Store) Log(name string) (*Log, error) {
	s.logsMu.Lock()
	defer s.logsMu.Unlock()
	if log, ok := s.logs[name]; ok {
		return log, nil
	}
	log := &Log{store: s, name: name, stream: streamName(name)}
	if err := s.do(log.open); err != nil {
		return nil, fmt.Errorf("open log %s: %w", name, err)
	}
	s.logs[name] = log
	return log, nil
}

// Remove deletes a log, if there is one. Nobody may use it afterwards.
func (s *Store) Remove(name string) error {
	s.logsMu.Lock()
	defer s.logsMu.Unlock()
	delete(s.logs, name)
	return s.do(func(ctx context.Context, e *engine) error {
		if err := e.js.DeleteStream(ctx, streamName(name)); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

// Names lists the logs.
func (s *Store) Names() ([]string, error) {
	var names []string
	err := s.do(func(ctx context.Context, e *engine) error {
		names = nil
		streams := e.js.StreamNames(ctx)
		for stream := range streams.Name() {
			if name, err := streamEncoding().DecodeString(stream); err == nil {
				names = append(names, string(name))
			}
		}
		return streams.Err()
	})
	slices.Sort(names)
	return names, err
}

// streamEncoding makes any name safe as a subject, and as a folder on a file system that ignores case.
func streamEncoding() *base32.Encoding { return base32.StdEncoding.WithPadding(base32.NoPadding) }

func streamName(name string) string { return streamEncoding().EncodeToString([]byte(name)) }
