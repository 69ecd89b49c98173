package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/wake"
)

const (
	// Releases are spaced out, unless releaseBytes have come since the last. Frames that are released soon are trimmed
	// while they are still in the store's memtable, and are never written to a table.
	releaseInterval = 250 * time.Millisecond
	releaseBytes    = 256 << 10
	// promptBytes is how much must have come for a release to be worth a packet of its own.
	promptBytes = 16 << 10
)

// Inlet is a consumer's end of its link from a producer. It is safe for concurrent use, by one Pull at a time.
type Inlet struct {
	Received Meter

	mu     sync.Mutex
	latest protocol.Release
	// unsent is set while the producer has not been sent the latest, which may wait for so long.
	unsent bool
	within time.Duration
	// bytes have come since the last release that was sent at once.
	bytes    int
	released wake.Signal
}

// NewInlet returns an inlet whose first hello carries a release.
func NewInlet(first protocol.Release) *Inlet {
	return &Inlet{latest: first, released: wake.NewSignal()}
}

// Release has the producer told within about a time. It does not block, and replaces a release that still waits.
func (in *Inlet) Release(r protocol.Release, within time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.unsent {
		within = min(within, in.within)
	}
	in.latest, in.unsent, in.within = r, true, within
	in.released.Fire()
}

// Pull dials a producer and hands its frames to receive, until that, the connection or ctx fails.
func (in *Inlet) Pull(ctx context.Context, h *Host, q *Query, node string, hello protocol.Hello, receive func(protocol.Frame) error) error {
	conn := h.Links.Dial(node, q.LinkOptions(1))
	defer conn.Close(fmt.Sprintf("%s on %s has stopped reading", hello.Consumer, h.Node))
	in.mu.Lock()
	hello.Release, in.unsent = in.latest, false
	in.mu.Unlock()
	if err := h.SendHello(ctx, conn, hello); err != nil {
		return err
	}
	hurry := wake.NewSignal()
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	sender.Go(func() { in.sendReleases(ctx, conn, hurry) })
	for {
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		f, err := protocol.DecodeFrame(message)
		if err != nil {
			return err
		}
		if (f.Kind == protocol.FailureFrame || f.Kind == protocol.OversizeFrame) && len(f.Notes) > 0 {
			return Failure{Err: errors.New(f.Notes[0]), Oversize: f.Kind == protocol.OversizeFrame}
		}
		if f.Kind == protocol.DataFrame && in.count(len(message)) >= releaseBytes {
			hurry.Fire()
		}
		if err := receive(f); err != nil {
			return err
		}
	}
}

func (in *Inlet) count(bytes int) int {
	in.Received.Add(time.Now(), bytes)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.bytes += bytes
	return in.bytes
}

func (in *Inlet) sendReleases(ctx context.Context, conn *link.Conn, hurry wake.Signal) {
	for wake.Wait(ctx, in.released, wake.Never) {
		in.mu.Lock()
		if in.unsent && in.bytes >= promptBytes {
			in.within, in.bytes = 0, 0
		}
		r, unsent, within := in.latest, in.unsent, in.within
		in.unsent = false
		in.mu.Unlock()
		if unsent && (conn.SendWithin(ctx, r.Encode(), within) != nil || !wake.Wait(ctx, hurry, releaseInterval)) {
			return
		}
	}
}

// SendHello begins a connection that this node has dialled.
func (h *Host) SendHello(ctx context.Context, conn *link.Conn, hello protocol.Hello) error {
	data, err := json.Marshal(hello)
	if err != nil {
		return err
	}
	return conn.Send(ctx, h.Pack(data))
}
