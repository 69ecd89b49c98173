package transport

import (
	"bufio"
	"bytes"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

func TestOversizedFrameIsRefusedUnread(t *testing.T) {
	w := wire.Writer{Data: []byte{byte(frameData)}}
	w.Uint(1 << 40)
	if _, err := readFrame(bufio.NewReader(bytes.NewReader(w.Data))); err == nil {
		t.Error("a terabyte frame was accepted")
	}
}

func TestOutboxIsBoundedAndControlGoesFirst(t *testing.T) {
	out, queued := outbox{ready: wake.NewSignal()}, 0
	for out.push(frame{kind: frameData, body: make([]byte, 64<<10)}, 1) {
		queued += 64 << 10
	}
	if queued > maxQueued || queued < maxQueued*9/10 || !out.push(frame{kind: frameAck}, 1) {
		t.Fatalf("%d bytes of data were queued, or control was refused", queued)
	}
	if batch, _ := out.fill(nil, 1); frameKind(batch[0]) != frameAck {
		t.Errorf("a frame of kind %d went first", batch[0])
	}
}

func TestWaitingFramesLeaveWithTheFirstThatIsDue(t *testing.T) {
	out := outbox{ready: wake.NewSignal()}
	out.push(frame{kind: frameData, body: []byte("late")}, time.Minute)
	if batch, wait := out.fill(nil, time.Second); len(batch) > 0 || wait != 59*time.Second {
		t.Fatalf("got %q, and a wait of %s", batch, wait)
	}
	out.push(frame{kind: framePing}, time.Second)
	if batch, _ := out.fill(nil, time.Second); frameKind(batch[0]) != framePing || !bytes.HasSuffix(batch, []byte("late")) {
		t.Errorf("got %q", batch)
	}
	if _, wait := out.fill(nil, time.Second); wait != wake.Never {
		t.Errorf("an empty outbox waits %s", wait)
	}
}
