package admission

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
)

// pool is a model source's helpers. A request has rowBytes for each row, and its outcome a tenth of that.
type pool struct {
	balancer admit.Balancer
	hands    []*admit.Helper
	conns    []*link.Conn
	rows     []*atomic.Int64 // that each has worked on
	returned chan *admit.Helper
}

func (w *world) hire(f *feed, node string) {
	at, c, hand, rows := w.sites[node], &f.pool, &admit.Helper{Node: node}, new(atomic.Int64)
	options := link.Options{Query: f.name, Weight: f.weight, MayRelay: func(string) bool { return false }}
	out := w.sites[f.node].config.Links.Dial(node, options)
	in, share := <-at.accepted, at.config.CPU.Share(f.weight)
	in.Configure(options)
	at.AddHelper(in, share, rows.Load)
	if c.returned == nil {
		c.returned = make(chan *admit.Helper, 100)
	}
	c.hands, c.conns, c.rows = append(c.hands, hand), append(c.conns, out), append(c.rows, rows)
	f.seen.Helpers = c.conns
	w.tasks.Go(func() {
		for request, err := in.Receive(w.ctx); err == nil; request, err = in.Receive(w.ctx) {
			admitted := int64(binary.BigEndian.Uint64(request))
			_ = share.Spend(w.ctx, func() time.Duration { return time.Duration(admitted) * f.handle })
			rows.Add(admitted)
			_ = in.Send(w.ctx, request[:len(request)/10])
		}
	})
	w.tasks.Go(func() {
		for outcome, err := out.Receive(w.ctx); err == nil; outcome, err = out.Receive(w.ctx) {
			admitted, size := int64(binary.BigEndian.Uint64(outcome)), int64(len(outcome))
			f.locked(func() {
				o := &f.seen
				o.Handed, o.Borrowed = o.Handed+float64(admitted), o.Borrowed+time.Duration(admitted)*f.handle
				o.Out, o.Back = o.Out+10*size, o.Back+size
			})
			c.returned <- hand
		}
	})
}

// hand reports whether a helper has taken the rows.
func (c *pool) hand(ctx context.Context, g *Gate, rows int, admitted float64) bool {
	for len(c.hands) > 0 && ctx.Err() == nil {
		for len(c.returned) > 0 {
			(<-c.returned).Holds--
		}
		to, dealt := c.balancer.Deal(c.hands, g.Parts(), rows)
		if to != nil {
			request := make([]byte, rows*rowBytes)
			binary.BigEndian.PutUint64(request, uint64(math.Round(admitted)))
			_ = c.conns[slices.Index(c.hands, to)].Send(ctx, request)
		}
		if dealt {
			return to != nil
		}
		time.Sleep(step / 4)
	}
	return false
}

// expectHelp is expect, and also checks the rows a second that each helper of the first feed works on, and its mean part.
func (w *world) expectHelp(helped []float64, feeds []*feed, want ...float64) {
	w.Helper()
	time.Sleep(flooded)
	c := &feeds[0].pool
	var before []int64
	for _, rows := range c.rows {
		before = append(before, rows.Load())
	}
	parts, sampled := map[string]float64{}, make(chan struct{})
	go func() {
		defer close(sampled)
		for range 50 {
			for node, part := range feeds[0].gate.Parts() {
				parts[node] += part / 50
			}
			time.Sleep(190 * time.Millisecond)
		}
	}()
	w.expect(0, feeds, want...)
	<-sampled
	for i, h := range c.hands {
		got, part := float64(c.rows[i].Load()-before[i])/10, parts[h.Node]
		w.Logf("%s: %.0f rows/s of %.0f due; its part is %.2f", h.Node, got, helped[i], part)
		if math.Abs(got-helped[i]) > want[0]/10 || math.Abs(part-helped[i]/want[0]) > 0.1 {
			w.Errorf("%s worked on %.0f rows a second with a part of %.2f, want %.0f", h.Node, got, part, helped[i])
		}
	}
}

func TestRowsAreDividedAsHelpersBudgetsAre(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, cpu: 0.125}, {name: b, cpu: 0.1}, {name: c, cpu: 0.3}]", func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", helpers: []string{"b", "c"}, rate: 8000, weight: 1, delays: true, decode: 5 * micros, handle: 100 * micros})
		w.expectHelp([]float64{1000, 3000}, feeds, 5000)
		w.sites["b"].config.CPU.SetCores(0.3)
		w.sites["c"].config.CPU.SetCores(0.1)
		w.expectHelp([]float64{3000, 1000}, feeds, 5000)
	})
}

// By its weight alone, the guest would get a quarter of b on top of all of a.
func TestHelperServesItsOwnHeavierQueryFirstAndLendsTheRest(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, cpu: 0.1}, {name: b, cpu: 0.5}]", func(w *world) {
		feeds := w.start(
			&feed{name: "guest", node: "a", helpers: []string{"b"}, rate: 6000, weight: 1, handle: 100 * micros},
			&feed{name: "own", node: "b", rate: 6000, weight: 3, handle: 100 * micros})
		w.expectHelp([]float64{500}, feeds, 1500, 4500)
		feeds[1].locked(func() { feeds[1].rate = 2000 })
		w.expectHelp([]float64{3000}, feeds, 4000, 2000)
	})
}

// The plan leaves it only enough of its own CPU to decode, and a wait for that is no reason to send its helper less.
func TestSourceThatWaitsToDecodeKeepsItsHelperBusy(t *testing.T) {
	inWorld(t, "nodes: [{name: hq}, {name: a, cpu: 0.1}, {name: b, cpu: 0.1}]", func(w *world) {
		f := w.start(
			&feed{name: "helped", node: "a", helpers: []string{"b"}, rate: 6000, weight: 1, decode: 2 * micros, handle: 100 * micros},
			&feed{name: "other", node: "a", rate: 3000, weight: 1, decode: 2 * micros, handle: 100 * micros})[0]
		time.Sleep(flooded)
		for range 4 {
			f.delivered.Store(0)
			time.Sleep(settle)
			const alone = 410
			if got := f.delivered.Load() / 5; got < alone {
				t.Errorf("it delivered %d rows a second, and %d without a helper", got, alone)
			}
		}
	})
}

func TestHelperBehindAThinLinkGetsWhatTheLinkCarries(t *testing.T) {
	inWorld(t, `nodes: [{name: hq}, {name: a, cpu: 0.1}, {name: b, cpu: 0.3}, {name: c, cpu: 0.3}]
links: [{between: [a, b], bandwidth: 102kB/s}]`, func(w *world) {
		feeds := w.start(&feed{name: "feed", node: "a", helpers: []string{"b", "c"}, rate: 8000, weight: 1, delays: true, handle: 100 * micros})
		w.expectHelp([]float64{1000, 3000}, feeds, 5000)
	})
}
