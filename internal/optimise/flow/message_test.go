package flow

import (
	"bytes"
	"math"
	"testing"

	"github.com/weirstream/weir/internal/wire"
)

func samples() []Message {
	base := Message{Stream: "errors", From: Place{"東京", "read"}, To: Place{"hq", ""}, wave: 1 << 41, age: 3, due: 300}
	d, u, w := base, base, base
	d.kind, d.demand = down, demand{1, 2, 3, 4, 5, true}
	u.kind, u.offer = up, offer{1, 2, 3, 4, 5, Resource{"hub", CPU}, true}
	w.kind = wake
	return []Message{d, u, w}
}

func TestMessagesSurviveTheWire(t *testing.T) {
	for _, m := range samples() {
		b := encode(m)
		var got Message
		if err := decode(&got, b); err != nil || got != m {
			t.Errorf("got %+v, %v; want %+v", got, err, m)
		}
		for i := range b {
			if decode(&got, b[:i]) == nil {
				t.Errorf("accepted the first %d of %d bytes", i, len(b))
			}
		}
	}
	for _, x := range []float64{math.NaN(), math.Inf(1), -1} {
		m := samples()[0]
		m.demand.flow = x
		if b := encode(m); decode(&m, b) == nil {
			t.Errorf("accepted a flow of %v", x)
		}
	}
}

func FuzzReceive(f *testing.F) {
	for _, m := range samples() {
		b := encode(m)
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var m Message
		if decode(&m, b) != nil {
			return
		}
		n := NewNode("hq", Config{})
		edges := []Edge{Send(m.From, 1, 1), Send(Place{m.From.Node + "2", ""}, 1, 1)}
		if err := n.SetStage(Stage{Stream: m.Stream, Name: m.To.Stage, Inputs: []Place{m.From}, Edges: edges}); err != nil {
			t.Fatal(err)
		}
		out := n.Receive(m, nil)
		for range 40 {
			out = n.Tick(out)
		}
		for _, reply := range out {
			b := encode(reply)
			if err := decode(&m, b); err != nil {
				t.Fatalf("it then sent %+v: %v", reply, err)
			}
			if again := encode(m); !bytes.Equal(again, b) {
				t.Fatal("the reply changed on the wire")
			}
		}
	})
}

func encode(m Message) []byte {
	var w wire.Writer
	m.Encode(&w)
	return w.Data
}

func decode(m *Message, b []byte) error {
	r := wire.Reader{Data: b}
	*m = Decode(&r)
	return r.Err()
}
