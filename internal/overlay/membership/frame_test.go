package membership

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

func TestMalformedFramesDoNoHarm(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		random, a := rand.New(rand.NewPCG(1, 2)), o.nodes["a"]
		packets, err := o.net.Node("b").ListenPacket(":0")
		o.must(err)
		to, err := o.net.Node("b").Resolve(o.net.Address("hq"))
		o.must(err)
		for i := range 300 {
			body := make([]byte, random.IntN(80))
			for j := range body {
				body[j] = byte(random.IntN(1 << random.IntN(9)))
			}
			f := frame{frameKind(i % int(frameView+2)), body}
			s, err := a.reach(o.Context(), "hq")
			o.must(err)
			s.send(f)
			a.sendPacket(s.peer, f)
			_, err = packets.WriteTo(append([]byte{packetVersion, 1, 'b'}[:i%4], body...), to)
			o.must(err)
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		o.echo("a", "hq")
		o.echo("hq", "b")
		o.steady(time.Minute)
	})
}

func TestOversizedFrameIsRefusedUnread(t *testing.T) {
	w := wire.Writer{Data: []byte{byte(frameData)}}
	w.Uint(1 << 40)
	if _, err := readFrame(bufio.NewReader(bytes.NewReader(w.Data))); err == nil {
		t.Error("a terabyte frame was accepted")
	}
}

func TestOutboxIsBoundedAndControlGoesFirst(t *testing.T) {
	out, queued := outbox{ready: newSignal()}, 0
	for out.push(frame{frameData, make([]byte, 64<<10)}, 1) {
		queued += 64 << 10
	}
	if queued > maxQueued || queued < maxQueued*9/10 || !out.push(frame{kind: frameAck}, 1) {
		t.Fatalf("%d bytes of data were queued, or control was refused", queued)
	}
	if batch, _ := out.fill(nil, 1); frameKind(batch[0]) != frameAck {
		t.Errorf("a frame of kind %d went first", batch[0])
	}
}
