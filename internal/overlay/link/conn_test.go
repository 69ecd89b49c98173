package link

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
)

const two = "defaults: {rtt: 40ms}\nnodes: [{name: a}, {name: b}]"

func message(i int) []byte {
	random := rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)})
	m := make([]byte, random.Uint64()%(1<<(random.Uint64()%18)))
	_, _ = random.Read(m)
	return m
}

func (w *world) exchange(sender, receiver *Conn, count int) {
	w.tasks.Go(func() {
		for i := 0; i < count && sender.Send(w.ctx, message(i)) == nil; i++ {
		}
	})
	for i := range count {
		if got, err := receiver.Receive(w.ctx); err != nil || !bytes.Equal(got, message(i)) {
			w.Errorf("message %d is wrong: %d bytes, %v", i, len(got), err)
			return
		}
	}
}

func TestMessagesSurviveLossAndCutsInBothDirections(t *testing.T) {
	for seed := range uint64(6) {
		inWorld(t, triangle, func(w *world) {
			w.net.Loss.Store(int64(3 * seed))
			w.tasks.Go(func() {
				random, names := rand.New(rand.NewPCG(seed, 0)), []string{"a", "b", "hq", "a"}
				for w.ctx.Err() == nil {
					i := random.IntN(3)
					w.set(names[i], names[i+1], emulate.Event{State: emulate.Down, OneWay: random.IntN(2) == 0})
					time.Sleep(time.Duration(random.IntN(8000)) * time.Millisecond)
					w.set(names[i], names[i+1], emulate.Event{State: emulate.Up})
					time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
				}
			})
			a, hq := w.connect("a", "hq", Options{})
			back := make(chan struct{})
			w.tasks.Go(func() { w.exchange(hq, a, 300); close(back) })
			w.exchange(a, hq, 300)
			<-back
		})
	}
}

func TestTrafficCountsMessageBytesAndSelfIsFree(t *testing.T) {
	inWorld(t, two, func(w *world) {
		for _, to := range []string{"a", "b"} {
			sender, receiver := w.connect("a", to, Options{Query: "q"})
			w.exchange(sender, receiver, 100)
		}
		want := Traffic{Query: "q", To: "b"}
		for i := range 100 {
			want.Bytes += int64(len(message(i)))
		}
		if got := w.sites["a"].endpoint.Traffic(); !slices.Equal(got, []Traffic{want}) {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestCountersOfEndedQueriesAreAddedUp(t *testing.T) {
	inWorld(t, two, func(w *world) {
		for _, query := range []string{"gone1", "gone2", "stays", "recent"} {
			time.Sleep(2 * retireAfter)
			sender, receiver := w.connect("a", "b", Options{Query: query})
			w.exchange(sender, receiver, 10)
		}
		endpoint := w.sites["a"].endpoint
		each := endpoint.Traffic()[0].Bytes
		endpoint.Retire(func(query string) bool { return query != "stays" })
		want := []Traffic{{To: "b", Bytes: 2 * each}, {Query: "recent", To: "b", Bytes: each}, {Query: "stays", To: "b", Bytes: each}}
		if got := endpoint.Traffic(); !slices.Equal(got, want) {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestIdleConnIsSilentAndOutlivesAPartition(t *testing.T) {
	inWorld(t, two, func(w *world) {
		a, b := w.connect("a", "b", Options{})
		w.crossing(a, b)
		time.Sleep(5 * time.Second)
		before := w.net.Packets.Load()
		if time.Sleep(10 * time.Minute); w.net.Packets.Load() != before {
			w.Errorf("%d packets while idle", w.net.Packets.Load()-before)
		}
		w.set("a", "b", emulate.Event{State: emulate.Down})
		w.send(a, []byte("late"))
		if time.Sleep(10 * time.Minute); a.Stats().Stalled != 10*time.Minute {
			w.Errorf("stats %+v", a.Stats())
		}
		w.set("a", "b", emulate.Event{State: emulate.Up})
		got := string(w.receive(b))
		if time.Sleep(time.Second); got != "late" || a.Stats().Unacked != 0 || a.Stats().Stalled != 0 {
			w.Errorf("got %q, stats %+v", got, a.Stats())
		}
	})
}

func TestSlowReceiverPushesBackAndResumes(t *testing.T) {
	for _, to := range []string{"a", "b"} {
		inWorld(t, two, func(w *world) {
			sender, receiver := w.connect("a", to, Options{})
			ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
			defer cancel()
			taken := 0
			for ; sender.Send(ctx, make([]byte, 10_000)) == nil; taken++ {
			}
			if taken*10_000 > selfBuffer+10_000 {
				w.Errorf("%d messages were taken with none received", taken)
			}
			start := time.Now()
			for range taken {
				w.receive(receiver)
			}
			w.send(sender, make([]byte, 3*maxCredit))
			if got := len(w.receive(receiver)); got != 3*maxCredit || time.Since(start) > 2*time.Second {
				w.Errorf("got %d bytes after %v", got, time.Since(start))
			}
		})
	}
}

func (w *world) expectEnd(c *Conn, within time.Duration, reason string) {
	w.Helper()
	select {
	case <-c.stream.done:
	case <-time.After(within):
		w.Fatalf("still open after %v", within)
	}
	_, err := c.Receive(w.ctx)
	if !errors.Is(err, ErrClosed) || !strings.Contains(err.Error(), reason) || !errors.Is(c.Send(w.ctx, nil), ErrClosed) {
		w.Errorf("got %v, want %q", err, reason)
	}
}

func TestCloseReachesAnIdlePeerThroughLossAndRelays(t *testing.T) {
	for _, links := range []string{"", "\nlinks: [{between: [a, hq], state: down}]"} {
		inWorld(t, triangle+links, func(w *world) {
			a, hq := w.connect("a", "hq", Options{})
			w.crossing(a, hq)
			w.net.Loss.Store(100)
			hq.Close("the query was removed")
			time.Sleep(5 * time.Minute)
			w.net.Loss.Store(0)
			w.expectEnd(a, time.Minute, "the query was removed")
			time.Sleep(2 * time.Minute)
			for name, s := range w.sites {
				s.endpoint.step(func(time.Time) {
					if c := &s.endpoint.core; len(c.streams)+len(c.index)+len(c.relays)+c.relayed > 0 {
						w.Errorf("%s still holds %d streams and %d relay queues", name, len(c.streams), len(c.relays))
					}
				})
			}
		})
	}
}

func TestRestartOfEitherEndResetsAnIdleConn(t *testing.T) {
	for restarted, survivor := range map[string]string{"a": "b", "b": "a"} {
		inWorld(t, two, func(w *world) {
			a, b := w.connect("a", "b", Options{})
			w.crossing(a, b)
			time.Sleep(time.Minute)
			w.sites[restarted].Stop()
			w.net.Apply(emulate.Event{Node: restarted, State: emulate.Down})
			w.sites[restarted].endpoint.Close()
			time.Sleep(time.Minute)
			w.net.Apply(emulate.Event{Node: restarted, State: emulate.Up})
			w.start(restarted)
			w.sites[survivor].SendData(restarted, []byte{0}, 0, true) // as a heartbeat would, this finds the dead socket
			w.expectEnd(map[string]*Conn{"a": a, "b": b}[survivor], time.Second, restarted+" has restarted")
		})
	}
}

// void is a Transport that takes everything and delivers nothing.
type void struct{}

func (void) SendData(string, []byte, time.Duration, bool) bool { return true }
func (void) Hold(string, bool)                                 {}
func (void) Connected(string) bool                             { return true }
func (void) Traffic() (int64, int64)                           { return 0, 0 }
func (void) Relays(string) []string                            { return nil }
func (void) Seal(_ string, plain []byte) ([]byte, error)       { return plain, nil }
func (void) Unseal(_ string, sealed []byte) ([]byte, error)    { return sealed, nil }

func FuzzPackets(f *testing.F) {
	data := frame{kind: frameData, conn: 7, seq: 1, data: []byte("\x02hi")}.encode()
	f.Add(packet{holds: holdsFrame, number: 1, body: data}.encode(), packet{holds: holdsRelayed, node: "b", body: frame{kind: frameAck, conn: 7}.encode()}.encode())
	f.Add(packet{holds: holdsOnward, node: "c", body: data}.encode(), packet{holds: holdsFrame, body: frame{kind: frameClose, conn: 7}.encode()}.encode())
	f.Fuzz(func(_ *testing.T, first, second []byte) {
		e := NewEndpoint(Config{Self: "a", Transport: void{}, Accept: func(c *Conn) {
			for m, err := c.Receive(context.Background()); err == nil; m, err = c.Receive(context.Background()) {
				_ = c.Send(context.Background(), m)
			}
		}})
		defer e.Close()
		for _, p := range [][]byte{first, second, first} {
			e.step(func(now time.Time) { e.core.receive(now, "b", p); e.core.tick(now) })
		}
	})
}

func TestLazyMessagesKeepOrderAndSurviveLoss(t *testing.T) {
	inWorld(t, two, func(w *world) {
		a, b := w.connect("a", "b", Options{})
		w.crossing(a, b)
		w.net.Loss.Store(30)
		for i := range byte(100) {
			if err := a.SendWithin(w.ctx, []byte{i}, time.Duration(i%4)*time.Second); err != nil {
				w.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		w.net.Loss.Store(100)
		_ = a.SendWithin(w.ctx, []byte{100}, time.Second)
		w.net.Loss.Store(0)
		for i := range byte(101) {
			if got := w.receive(b); got[0] != i {
				w.Fatalf("got %d, want %d", got[0], i)
			}
		}
	})
}

// Its sender has nothing urgent to send, and so no other way to learn that the direct path has gone silent.
func TestLazyMessagesFollowThePeerThroughARelay(t *testing.T) {
	inWorld(t, triangle, func(w *world) {
		source, sink := w.connect("a", "hq", Options{})
		w.crossing(source, sink)
		time.Sleep(5 * time.Second)
		w.set("a", "hq", emulate.Event{RTT: new(20 * time.Minute)})
		release := func() { _ = sink.SendWithin(w.ctx, []byte("release"), time.Second) }
		release()
		w.crossing(source, sink)
		for i := range 2 {
			start := time.Now()
			if w.receive(source); time.Since(start) > 5*time.Second {
				w.Errorf("release %d took %s", i, time.Since(start))
			}
			release()
		}
	})
}

func TestAnIdleRelayDoesNotCountInTheRoundTrip(t *testing.T) {
	inWorld(t, triangle, func(w *world) {
		source, sink := w.connect("a", "hq", Options{})
		w.crossing(source, sink)
		w.set("b", "hq", emulate.Event{RTT: new(2 * time.Second)})
		w.set("a", "hq", emulate.Event{State: emulate.Down})
		if w.crossing(source, sink); source.Stats().RoundTrip < time.Second {
			w.Errorf("through the relay: %+v", source.Stats())
		}
		w.set("a", "hq", emulate.Event{State: emulate.Up})
		for range 60 {
			w.crossing(source, sink)
			time.Sleep(time.Second)
		}
		if stats := source.Stats(); stats.RoundTrip > 100*time.Millisecond {
			w.Errorf("direct again: %+v", stats)
		}
	})
}
