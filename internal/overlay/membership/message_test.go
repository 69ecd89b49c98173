package membership

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

const maxPayload = 32 << 20

const threeNodes = `{defaults: {rtt: 300ms}, nodes: [{name: hq}, {name: a}, {name: b}]}`

func TestFirstCallTakesThreeRoundTrips(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		if took := o.echo("b", "hq"); took > 910*time.Millisecond {
			o.Errorf("took %s", took)
		}
		o.echo("hq", "hq")
		o.steady(time.Minute)
		m := o.nodes["hq"]
		m.mu.Lock()
		defer m.mu.Unlock()
		others := func(s *session) bool { return s.Peer() != "a" || s.Closed() }
		if n := len(slices.DeleteFunc(slices.Collect(maps.Values(m.sessions)), others)); n != 1 {
			o.Errorf("%d sessions remain to one peer", n)
		}
	})
}

func TestCallErrors(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		hq, ended := o.nodes["hq"], make(chan struct{})
		o.nodes["a"].transport.Serve("fail", func(context.Context, string, []byte) ([]byte, error) { return nil, errors.New("no room") })
		o.nodes["a"].transport.Serve("hang", func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
			<-ctx.Done()
			close(ended)
			return nil, nil
		})
		call := func(to, method string, size int) error {
			ctx, cancel := context.WithTimeout(o.Context(), 10*time.Second)
			defer cancel()
			_, err := hq.transport.Call(ctx, to, method, make([]byte, size))
			return err
		}
		o.refused(call("a", "fail", 0), "no room")
		o.refused(call("a", "missing", 0), `does not serve "missing"`)
		o.refused(call("nobody", "echo", 0), `no node "nobody"`)
		o.refused(call("a", "echo", maxPayload+1), "the most is")
		if err := call("a", "hang", 0); !errors.Is(err, context.DeadlineExceeded) {
			o.Errorf("a call that hangs: %v", err)
		}
		<-ended
		o.crash("b")
		o.within(20*time.Second, "b is unreachable", func() bool { return o.allSee("b", Unreachable) })
		o.refused(call("b", "echo", 0), "b is unreachable")
	})
}

func TestSmallCallsPassLargeOnes(t *testing.T) {
	running(t, `{nodes: [{name: hq}, {name: a}], links: [{between: [hq, a], rtt: 100ms, bandwidth: 256kbit}]}`, func(o *overlay) {
		o.echo("hq", "a")
		var calls sync.WaitGroup
		for range 6 {
			calls.Go(func() {
				large := make([]byte, 200_000)
				rand.Read(large)
				reply, err := o.nodes["hq"].transport.Call(o.Context(), "a", "echo", large)
				if err != nil || !bytes.Equal(reply, append([]byte("hq:"), large...)) {
					o.Errorf("a large call gave %d bytes, %v", len(reply), err)
				}
			})
		}
		for range 50 {
			time.Sleep(time.Second)
			if took := o.echo("hq", "a"); took > time.Second {
				o.Errorf("a small call took %s", took)
			}
		}
		calls.Wait()
	})
}

func TestLargestCallFillsALongLink(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		o.nodes["a"].transport.Serve("take", func(context.Context, string, []byte) ([]byte, error) { return nil, nil })
		ctx, cancel := context.WithTimeout(o.Context(), 10*time.Second)
		defer cancel()
		_, err := o.nodes["hq"].transport.Call(ctx, "a", "take", make([]byte, maxPayload))
		o.must(err)
	})
}

func TestNoticesArriveInOrder(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		hq, a := o.nodes["hq"], o.nodes["a"]
		notices := make(chan string, 50)
		a.transport.Handle("count", func(from string, payload []byte) { notices <- from + string(payload) })
		for i := range byte(50) {
			hq.transport.Notify("a", "count", []byte{i})
		}
		for i := range byte(50) {
			if want, notice := "hq"+string(i), <-notices; notice != want {
				o.Fatalf("got %q, want %q", notice, want)
			}
		}
		a.transport.Notify("a", "count", []byte("!"))
		if got := <-notices; got != "a!" {
			o.Errorf("a notice to itself: %q", got)
		}
	})
}

func TestSealsAndSignaturesNameOneNode(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		hq, a, b := o.nodes["hq"], o.nodes["a"], o.nodes["b"]
		sealed, err := hq.transport.Seal("a", []byte("secret"))
		o.must(err)
		if plain, err := a.transport.Unseal("hq", sealed); err != nil || string(plain) != "secret" || bytes.Contains(sealed, plain) {
			o.Errorf("unsealed %q, %v", plain, err)
		}
		for _, wrong := range []struct {
			at   *node
			from string
		}{{b, "hq"}, {a, "b"}, {hq, "a"}} {
			_, err = wrong.at.transport.Unseal(wrong.from, sealed)
			o.refused(err, "another node")
		}
		signature := a.id.Sign([]byte("plan"))
		o.must(b.Verify("a", []byte("plan"), signature))
		o.refused(b.Verify("hq", []byte("plan"), signature), "not that of node hq")
		o.refused(b.Verify("a", []byte("plot"), signature), "not that of node a")
	})
}

func TestCatalogSpreads(t *testing.T) {
	running(t, `{defaults: {rtt: 100ms}, nodes: [{name: hq}, {name: a}, {name: b}, {name: shop, outbound_only: true}],
  links: [{between: [hq, b], state: down}, {between: [hq, shop], state: down}]}`, func(o *overlay) {
		time.Sleep(2 * time.Second)
		o.define("hq", "small", 100)
		o.within(110*time.Millisecond, "a small record is pushed", func() bool { return o.allHold("small", 100) })
		o.crash("b")
		for _, name := range []string{"large", "larger"} {
			o.define("hq", name, 3<<20)
		}
		o.within(10*time.Second, "large records are pulled", func() bool { return o.allHold("large", 3<<20) && o.allHold("larger", 3<<20) })
		o.must(o.start("b").Sync(o.Context(), "a"))
		if !o.allHold("large", 3<<20) || !o.allHold("larger", 3<<20) {
			o.Error("a node that was down has not caught up")
		}
	})
}

func TestMalformedMessagesDoNoHarm(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		random, a := mathrand.New(mathrand.NewPCG(1, 2)), o.nodes["a"].transport
		for i := range 200 {
			message := make([]byte, 1+random.IntN(80))
			for j := range message {
				message[j] = byte(random.IntN(1 << random.IntN(9)))
			}
			message[0] = byte(i % (messageView + 2))
			s, err := a.Reach(o.Context(), "hq")
			o.must(err)
			s.Send(message, 0)
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		o.echo("a", "hq")
		o.echo("hq", "b")
		o.steady(time.Minute)
	})
}

func TestLargeCallThroughARelay(t *testing.T) {
	running(t, twoShops, func(o *overlay) {
		large := make([]byte, 4<<20)
		rand.Read(large)
		ctx, cancel := context.WithTimeout(o.Context(), 20*time.Second)
		defer cancel()
		reply, err := o.nodes["shop"].transport.Call(ctx, "van", "echo", large)
		if err != nil || !bytes.Equal(reply, append([]byte("shop:"), large...)) {
			o.Errorf("got %d bytes, %v", len(reply), err)
		}
		for name, n := range o.nodes {
			if counted := n.transport.Links().Traffic(); len(counted) > 0 {
				o.Errorf("%s counted a call as query data: %v", name, counted)
			}
		}
		time.Sleep(5 * time.Minute)
		if o.nodes["shop"].transport.Peer("van").Answering {
			o.Error("the relayed session outlives its use")
		}
	})
}
