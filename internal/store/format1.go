package store

import (
	"context"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Format 1 kept each log as a JetStream stream, named in base 32, with a subject for each kind. A large record was
// several messages, and these headers say that one is not its first, or not its last.
const (
	followsHeader   = "Follows"
	continuesHeader = "Continues"
	streamsDir      = "jetstream/$G/streams"
)

const (
	// importBytes is how much is copied before it is purged from its stream.
	importBytes = 1 << 20
	// importPatience is long because a sync on a busy disk can be.
	importPatience = 2 * time.Minute
)

// importFormat1 moves the logs of format 1 into the database. Each step commits some records and then purges them, so
// the disk needs little room, and after a crash each log goes on from its newest record.
func (s *Store) importFormat1() error {
	dir := s.config.Dir
	if !exists(vfs.Default, filepath.Join(dir, "jetstream")) {
		return nil
	}
	streams, err := os.ReadDir(filepath.Join(dir, streamsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// On a full disk JetStream may not answer.
	if err := s.submit(&request{usesReserve: true, write: func(*pebble.Batch) {}, committed: func() {}}); err != nil {
		return err
	}
	s.config.Log.Info("upgrading the data folder", "logs", len(streams))
	if err := dropStaleIndexes(dir); err != nil {
		return err
	}
	err = withJetStream(dir, func(js jetstream.JetStream) error {
		for _, stream := range streams {
			// Any other name is that of a stream that was being deleted.
			name, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(stream.Name())
			if err != nil {
				continue
			}
			if err := s.importLog(js, stream.Name(), string(name)); err != nil {
				return fmt.Errorf("log %s: %w", name, err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return discard(vfs.Default, filepath.Join(dir, "jetstream"), filepath.Join(dir, discardedDir))
}

// dropStaleIndexes removes JetStream's indexes unless it stopped cleanly. They can be minutes old, and it would take the
// files that have been trimmed since for lost data. It builds them again from the records.
func dropStaleIndexes(dir string) error {
	if err := os.Remove(filepath.Join(dir, "closed")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	indexes, err := fs.Glob(os.DirFS(dir), streamsDir+"/*/msgs/index.db")
	for _, index := range indexes {
		err = errors.Join(err, os.Remove(filepath.Join(dir, index)))
	}
	return err
}

// withJetStream runs a server on dir, which nothing outside the process can reach.
func withJetStream(dir string, do func(jetstream.JetStream) error) error {
	srv, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true, SyncAlways: true, MaxPayload: 8 << 20, WriteDeadline: importPatience,
	})
	if err != nil {
		return err
	}
	srv.Start()
	defer srv.WaitForShutdown()
	defer srv.Shutdown()
	// JetStream is enabled apart from Start, which would swallow the cause of a failure.
	err = srv.EnableJetStream(&server.JetStreamConfig{StoreDir: dir, MaxMemory: 1 << 20, MaxStore: math.MaxInt64 / 2, SyncAlways: true})
	if err != nil {
		return err
	}
	conn, err := nats.Connect("", nats.InProcessServer(srv), nats.NoReconnect(), nats.Timeout(importPatience))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(importPatience))
	if err != nil {
		return err
	}
	return do(js)
}

func (s *Store) importLog(js jetstream.JetStream, streamName, name string) error {
	ctx := context.Background()
	stream, err := js.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return checkEmpty(filepath.Join(s.config.Dir, streamsDir, streamName))
	} else if err != nil {
		return err
	}
	state, err := streamState(js.Conn(), streamName)
	if err != nil {
		return err
	}
	log, err := s.Log(name)
	if err != nil {
		return err
	}
	log.UseReserve()
	defer log.usesReserve.Store(false)
	s.mu.Lock()
	last := log.last
	log.damaged = log.damaged || last == 0 && state.Lost != nil
	s.mu.Unlock()
	for last < state.LastSeq {
		var records []numberedRecord
		records, last, err = readStream(ctx, stream, last+1, state.LastSeq)
		if err == nil {
			err = log.put(records, last)
		}
		if err == nil && last < state.LastSeq {
			err = stream.Purge(ctx, jetstream.WithPurgeSequence(last+1))
		}
		if err != nil {
			return err
		}
	}
	// The head keeps the newest Seq, which may be that of a record that was trimmed.
	s.mu.Lock()
	s.changed[log] = true
	s.mu.Unlock()
	if err := log.put(nil, last); err != nil {
		return err
	}
	return stream.Purge(ctx)
}

// checkEmpty passes a stream that JetStream does not know only if a crash cut its creation short.
func checkEmpty(dir string) error {
	blocks, err := fs.Glob(os.DirFS(dir), "msgs/*.blk")
	for _, block := range blocks {
		if info, err := os.Stat(filepath.Join(dir, block)); err != nil || info.Size() > 0 {
			return fmt.Errorf("%s cannot be read: restore it, or move it away to go on without its rows", dir)
		}
	}
	return err
}

// streamState asks the server directly, because the client library leaves lost data out of a stream's state.
func streamState(conn *nats.Conn, stream string) (server.StreamState, error) {
	var info struct {
		State server.StreamState `json:"state"`
		Error *server.ApiError   `json:"error"`
	}
	reply, err := conn.Request(fmt.Sprintf(server.JSApiStreamInfoT, stream), []byte(`{"deleted_details":true}`), importPatience)
	if err == nil {
		err = json.Unmarshal(reply.Data, &info)
	}
	if info.Error != nil {
		err = info.Error
	}
	return info.State, err
}

// readStream returns about importBytes of whole records from a message on, and the last message that it has passed.
func readStream(ctx context.Context, stream jetstream.Stream, from, end uint64) (records []numberedRecord, last uint64, err error) {
	subjects := stream.CachedInfo().Config.Name + "."
	var record numberedRecord
	last = from - 1
	for size := 0; size < importBytes; {
		msg, err := stream.GetMsg(ctx, last+1, jetstream.WithGetMsgSubject(subjects+"*"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return records, end, nil
		} else if err != nil {
			return nil, 0, err
		}
		kind, err := strconv.ParseUint(strings.TrimPrefix(msg.Subject, subjects), 10, 8)
		if err != nil {
			return nil, 0, err
		}
		if msg.Header.Get(followsHeader) == "" {
			record = numberedRecord{Record{Kind(kind), msg.Data}, msg.Sequence}
		} else if record.seq > 0 && msg.Sequence == last+1 {
			record.Data = append(record.Data, msg.Data...)
		} else {
			record = numberedRecord{}
		}
		last = msg.Sequence
		if record.seq > 0 && msg.Header.Get(continuesHeader) == "" {
			records, size = append(records, record), size+len(record.Data)+len(subjects)
			record = numberedRecord{}
		}
	}
	return records, last, nil
}
