package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/link"
)

// Each release costs a source a purge, so they are spaced out, unless so many bytes have come that one purge would have
// to load many of the store's files at once.
const (
	releaseInterval = 250 * time.Millisecond
	releaseBytes    = 4 << 20
)

// SignedLayout is a layout as JSON, and its home's signature. It is a consumer's warrant to read from a producer.
type SignedLayout struct {
	Home      string          `json:"home"`
	JSON      json.RawMessage `json:"layout"`
	Signature []byte          `json:"signature"`
}

// Hello is a consumer's first message.
type Hello struct {
	Signed SignedLayout `json:"signed"`
	// Task is the producer that is wanted, and Consumer the task that wants it.
	Task     string `json:"task"`
	Consumer string `json:"consumer"`
	// Help turns the hello round: it comes from the source Task, and asks the node to do some of its work.
	Help bool `json:"help,omitempty"`
	// After is the last frame of a source that the consumer has.
	After uint64 `json:"after,omitempty"`
	// Columns is how many the sink expects. Setting max_wait adds one, and nodes do not hear of that at the same time.
	Columns int `json:"columns,omitempty"`
	// Trunk is set if the sink expects a trunk's results. Nodes do not hear at the same time that a query has become one.
	Trunk bool `json:"trunk,omitempty"`
	// CopyFor makes the hello a request from the home: to copy the source Task for the query with this id.
	CopyFor string `json:"copy_for,omitempty"`
	// Snapshot is the state from which a root starts.
	Snapshot []byte  `json:"snapshot,omitempty"`
	Release  release `json:"release"`

	// Layout is Signed, decoded. Whoever accepts the connection checks the signature.
	Layout *Layout `json:"-"`
}

// release is what the sink has committed. It is a fact, so it is safe to act on however late it comes.
type release struct {
	Watermark int64 `json:"w"`
	// Frames with a horizon up to Hold, and those of each source up to its entry in Through, are no longer needed.
	Hold    int64             `json:"h"`
	Through map[string]uint64 `json:"t,omitempty"`
	// Own counts what the root itself had dropped.
	Own    Counters `json:"o,omitzero"`
	Misses misses   `json:"m,omitempty"`
	// Standby tells a root to follow the committed watermark and send nothing.
	Standby bool `json:"s,omitempty"`
}

func nothingReleased() release { return release{Watermark: batch.MinTime, Hold: batch.MinTime} }

func (r release) equal(other release) bool {
	return r.Watermark == other.Watermark && r.Hold == other.Hold && r.Own == other.Own && r.Standby == other.Standby &&
		maps.Equal(r.Through, other.Through) && maps.EqualFunc(r.Misses, other.Misses, Miss.equal)
}

// ReadHello takes the first message from a connection that a peer has opened.
func (h *Host) ReadHello(ctx context.Context, conn *link.Conn) (Hello, error) {
	message, err := conn.Receive(ctx)
	if err != nil {
		return Hello{}, err
	}
	var hello Hello
	data, err := h.Packer.Unpack(message)
	if err == nil {
		err = json.Unmarshal(data, &hello)
	}
	if err == nil {
		hello.Layout = new(Layout)
		err = json.Unmarshal(hello.Signed.JSON, hello.Layout)
	}
	if err != nil {
		return Hello{}, fmt.Errorf("read a hello: %w", err)
	}
	return hello, nil
}

// queryFailure is a fault that running the query again would meet again.
type queryFailure struct {
	error
	// oversize is set if the fault is too much state.
	oversize bool
}

// pull dials a producer and hands its frames to receive, until that, the connection or ctx fails. Meanwhile it passes
// on releases.
func (h *Host) pull(ctx context.Context, q *Query, node string, hello Hello, releases *watched[release], receive func(frame) error) (err error) {
	conn := h.Links.Dial(node, q.linkOptions(1))
	ctx, cancel := context.WithCancel(ctx)
	var releaser sync.WaitGroup
	defer func() {
		cancel()
		conn.Close(fmt.Sprintf("%s on %s has stopped reading", hello.Consumer, h.Node))
		releaser.Wait()
	}()

	var changed <-chan struct{}
	hello.Release, changed = releases.watch()
	greeting, err := json.Marshal(hello)
	if err == nil {
		err = conn.Send(ctx, h.Pack(greeting))
	}
	if err != nil {
		return err
	}
	hurry := make(chan struct{}, 1)
	releaser.Go(func() { sendReleases(ctx, conn, releases, changed, hurry) })
	for received := 0; ; {
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		f, err := decodeFrame(message)
		if err != nil {
			return err
		}
		if (f.kind == failureFrame || f.kind == oversizeFrame) && len(f.notes) > 0 {
			return queryFailure{error: errors.New(f.notes[0]), oversize: f.kind == oversizeFrame}
		}
		f.size = len(message)
		if received += f.size; received >= releaseBytes && len(hurry) == 0 {
			received = 0
			hurry <- struct{}{}
		}
		if err := receive(f); err != nil {
			return err
		}
	}
}

func sendReleases(ctx context.Context, conn *link.Conn, releases *watched[release], changed, hurry <-chan struct{}) {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		var latest release
		latest, changed = releases.watch()
		message, err := json.Marshal(latest)
		if err != nil || conn.Send(ctx, message) != nil {
			return
		}
		select {
		case <-time.After(releaseInterval):
		case <-hurry:
		case <-ctx.Done():
			return
		}
	}
}

// produce runs a producer's side of a connection: send, beside a loop that applies the consumer's releases. The
// connection stays open after the last frame, because closing it would drop whatever is still on its way.
func produce(ctx context.Context, conn *link.Conn, apply func(release), send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel(nil)
	receiver.Go(func() {
		for {
			var latest release
			message, err := conn.Receive(ctx)
			if err == nil {
				err = json.Unmarshal(message, &latest)
			}
			if err != nil {
				cancel(err)
				return
			}
			apply(latest)
		}
	})
	err := send(ctx)
	if errors.As(err, new(queryFailure)) {
		f := failure(err)
		err = conn.Send(ctx, f.encode())
	}
	if err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// Refuse tells a consumer that the query cannot run here, and waits for it to hang up.
func Refuse(ctx context.Context, conn *link.Conn, reason error) error {
	return produce(ctx, conn, func(release) {}, func(context.Context) error { return queryFailure{error: reason} })
}

// continuity checks that a source's frame follows the last one. If not, the source's disk has lost something, and the
// frame is made to say so.
func continuity(source Task, last uint64, f *frame) (gaps int64) {
	switch {
	case f.previous > last:
		f.notes = append(f.notes, fmt.Sprintf("%s: the spool is damaged, and rows in it were lost", source.Node))
		return 1
	case f.previous < last:
		f.notes = append(f.notes, fmt.Sprintf("%s: the spool lost its newest records, so some rows may be repeated", source.Node))
	}
	return 0
}
