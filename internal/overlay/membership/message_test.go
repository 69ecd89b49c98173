package membership

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"
)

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
		if n := len(m.peers["a"].sessions); n != 1 {
			o.Errorf("%d sessions remain to one peer", n)
		}
	})
}

func TestCallErrors(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		hq, ended := o.nodes["hq"], make(chan struct{})
		o.nodes["a"].Serve("fail", func(context.Context, string, []byte) ([]byte, error) { return nil, errors.New("no room") })
		o.nodes["a"].Serve("hang", func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
			<-ctx.Done()
			close(ended)
			return nil, nil
		})
		call := func(to, method string, size int) error {
			ctx, cancel := context.WithTimeout(o.Context(), 10*time.Second)
			defer cancel()
			_, err := hq.Call(ctx, to, method, make([]byte, size))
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
		for range maxTransfers + 2 {
			calls.Go(func() {
				large := make([]byte, 200_000)
				rand.Read(large)
				reply, err := o.nodes["hq"].Call(o.Context(), "a", "echo", large)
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
		o.nodes["a"].Serve("take", func(context.Context, string, []byte) ([]byte, error) { return nil, nil })
		ctx, cancel := context.WithTimeout(o.Context(), 10*time.Second)
		defer cancel()
		_, err := o.nodes["hq"].Call(ctx, "a", "take", make([]byte, maxPayload))
		o.must(err)
	})
}

func TestNoticesAndDataArriveInOrder(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		hq, a := o.nodes["hq"], o.nodes["a"]
		notices, packets := make(chan string, 50), make(chan string, 50)
		a.Handle("count", func(from string, payload []byte) { notices <- from + string(payload) })
		a.HandleData(func(from string, packet []byte) { packets <- from + string(packet) })
		if hq.SendData("a", nil, 0, true) {
			o.Error("data was taken with no connection")
		}
		for i := range byte(50) {
			hq.Notify("a", "count", []byte{i})
		}
		time.Sleep(2 * time.Second)
		for i := range byte(50) {
			hq.SendData("a", []byte{i}, 0, true)
		}
		for i := range byte(50) {
			if want, notice, packet := "hq"+string(i), <-notices, <-packets; notice != want || packet != want {
				o.Fatalf("got %q and %q, want %q", notice, packet, want)
			}
		}
		a.Notify("a", "count", []byte("!"))
		if got := <-notices; got != "a!" {
			o.Errorf("a notice to itself: %q", got)
		}
	})
}

func TestSealsAndSignaturesNameOneNode(t *testing.T) {
	running(t, threeNodes, func(o *overlay) {
		hq, a, b := o.nodes["hq"], o.nodes["a"], o.nodes["b"]
		sealed, err := hq.Seal("a", []byte("secret"))
		o.must(err)
		if plain, err := a.Unseal("hq", sealed); err != nil || string(plain) != "secret" || bytes.Contains(sealed, plain) {
			o.Errorf("unsealed %q, %v", plain, err)
		}
		for _, wrong := range []struct {
			at   *Membership
			from string
		}{{b, "hq"}, {a, "b"}, {hq, "a"}} {
			_, err = wrong.at.Unseal(wrong.from, sealed)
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
