package admission

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/link/linktest"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// world runs real controllers, hubs and schedulers in virtual time, under model tasks whose costs are known.
type world struct {
	*testing.T
	ctx      context.Context
	net      *linktest.Net
	sites    map[string]*site
	tasks    sync.WaitGroup
	messages atomic.Int64 // bytes
}

type site struct {
	*Controller
	w        *world
	accepted chan *link.Conn
	handle   func(string, []byte)
}

func (s *site) Handle(_ string, handle func(string, []byte)) { s.handle = handle }

func (s *site) Notify(to, _ string, payload []byte) {
	s.w.messages.Add(int64(len(payload)))
	time.AfterFunc(50*time.Millisecond, func() { s.w.sites[to].handle(s.config.Self, payload) })
}

func inWorld(t *testing.T, overlay string, test func(w *world)) {
	t.Helper()
	o, err := emulate.ParseOverlay("overlay", []byte("defaults: {rtt: 40ms}\n"+overlay), nil)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		w := &world{T: t, ctx: ctx, net: linktest.New(o), sites: map[string]*site{}}
		for _, node := range o.Nodes {
			s := &site{w: w, accepted: make(chan *link.Conn, 1)}
			transport := w.net.Transport(node.Name)
			hub := link.NewEndpoint(link.Config{
				Self: node.Name, Transport: transport, Uplink: node.Uplink, Accept: func(c *link.Conn) { s.accepted <- c },
			})
			transport.Serve(hub)
			s.Controller, w.sites[node.Name] = Start(Config{Self: node.Name, Links: hub, CPU: schedule.NewCPU(node.CPU), Transport: s}), s
		}
		defer func() {
			cancel()
			w.tasks.Wait()
			for _, s := range w.sites {
				s.Close()
				s.config.Links.Close()
			}
			w.net.Close()
			time.Sleep(time.Second)
		}()
		test(w)
	})
}

const rowBytes = 100

// feed is a model source task, and the task that takes its rows, on hq unless it says otherwise.
type feed struct {
	name, node, to       string
	helpers              []string
	rate, weight         float64
	linear, delays       bool
	direct               bool          // it takes no relay
	decode, handle, take time.Duration // for each row

	// relieve is asked for a move. Without it, that is refused at once.
	relieve func(admit.Shortfall) bool

	pool  pool
	gate  *Gate
	mu    sync.Mutex
	seen  Observation
	due   float64
	spool [][]byte
	dueAt []time.Time // for each row not yet read

	delivered, bytes atomic.Int64
	worstLag         atomic.Int64
	observations     atomic.Int64
	// stall holds its reading up once, as a disk may.
	stall atomic.Int64
}

func (f *feed) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (w *world) start(feeds ...*feed) []*feed {
	for _, f := range feeds {
		f.seen = Observation{Progress: admit.Progress{Weight: f.weight, Linear: f.linear, Consumer: "merge"}}
		w.connect(f, cmp.Or(f.to, "hq"))
		for _, node := range f.helpers {
			w.hire(f, node)
		}
	}
	for _, f := range feeds {
		share := w.sites[f.node].config.CPU.Share(f.weight)
		f.gate = w.sites[f.node].AddSource(Source{Query: f.name, Sheds: !f.delays, CPU: share, Observe: func() (o Observation) {
			f.locked(func() { o, o.Behind = f.seen, int64(f.due)-f.seen.Read })
			f.observations.Add(1)
			return o
		}})
		w.tasks.Go(func() { f.offer(w.ctx) })
		w.tasks.Go(func() { f.read(w.ctx, share) })
		w.tasks.Go(func() { f.send(w.ctx) })
	}
	return feeds
}

// connect starts the task that takes a feed's rows on a node. The one before it takes what it was sent.
func (w *world) connect(f *feed, node string) {
	from, to := w.sites[f.node], w.sites[node]
	options := link.Options{Query: f.name, Weight: f.weight, MayRelay: func(string) bool { return !f.direct }}
	in := to.config.Links.Dial(f.node, options)
	out := <-from.accepted
	out.Configure(options)
	f.locked(func() { f.seen.Conn = out })
	taking := to.config.CPU.Share(f.weight)
	to.AddWorker(Worker{Query: f.name, Task: "merge", CPU: taking, Received: f.bytes.Load})
	w.tasks.Go(func() { f.takeAll(w.ctx, in, taking) })
}

const step = 20 * time.Millisecond

func (f *feed) offer(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(step) {
		f.locked(func() {
			before := int64(f.due)
			for f.due += f.rate * step.Seconds(); before < int64(f.due); before++ {
				f.dueAt = append(f.dueAt, time.Now())
			}
		})
	}
}

// read makes a frame every 200 ms, which starts with when its oldest row was offered.
func (f *feed) read(ctx context.Context, share *schedule.Share) {
	var oldest time.Time
	for framedAt := time.Now(); ctx.Err() == nil; {
		time.Sleep(time.Duration(f.stall.Swap(0)))
		var rows int
		f.locked(func() {
			if rows = min(len(f.dueAt), 100); rows > 0 && oldest.IsZero() {
				oldest = f.dueAt[0]
			}
			f.dueAt = f.dueAt[rows:]
		})
		admitted, decoding := f.gate.Fraction()*float64(rows), time.Duration(rows)*f.decode
		if rows == 0 {
			time.Sleep(step)
		} else if f.pool.hand(ctx, f.gate, rows, admitted) {
			_ = share.Spend(ctx, func() time.Duration { return decoding })
		} else {
			_ = share.Spend(ctx, func() time.Duration { return decoding + time.Duration(admitted*float64(f.handle)) })
		}
		pausing, changed := f.gate.MustPause(), rows > 0
		f.locked(func() {
			o := &f.seen
			o.Read, o.Admitted, o.Pending, o.Decoding = o.Read+int64(rows), o.Admitted+admitted, o.Pending+admitted, o.Decoding+decoding
			if whole := math.Floor(o.Pending); whole > 0 && (pausing || time.Since(framedAt) >= 200*time.Millisecond) {
				frame := make([]byte, int(whole)*rowBytes)
				binary.BigEndian.PutUint64(frame, uint64(oldest.UnixNano()))
				changed = true
				f.spool, oldest, framedAt = append(f.spool, frame), time.Time{}, time.Now()
				o.Pending, o.Framed, o.Produced, o.Waiting = o.Pending-whole, o.Framed+whole, o.Produced+int64(len(frame)), o.Waiting+int64(len(frame))
			}
		})
		if changed {
			f.gate.Wake()
		}
		if pausing {
			f.gate.Pause(ctx, func(_ context.Context, s admit.Shortfall) bool { return f.relieve != nil && f.relieve(s) })
		}
	}
}

func (f *feed) send(ctx context.Context) {
	for ctx.Err() == nil {
		var frame []byte
		var conn *link.Conn
		f.locked(func() {
			if conn = f.seen.Conn; len(f.spool) > 0 {
				frame, f.spool = f.spool[0], f.spool[1:]
			}
		})
		if frame == nil {
			time.Sleep(step)
		} else if conn.Send(ctx, frame) == nil {
			f.locked(func() { f.seen.Waiting -= int64(len(frame)) })
		}
	}
}

func (f *feed) takeAll(ctx context.Context, in *link.Conn, share *schedule.Share) {
	for frame, err := in.Receive(ctx); err == nil; frame, err = in.Receive(ctx) {
		rows := len(frame) / rowBytes
		_ = share.Spend(ctx, func() time.Duration { return time.Duration(rows) * f.take })
		f.delivered.Add(int64(rows))
		f.bytes.Add(int64(len(frame)))
		f.worstLag.Store(max(f.worstLag.Load(), time.Now().UnixNano()-int64(binary.BigEndian.Uint64(frame))))
	}
}

// expect lets things settle, and then checks each feed's rows a second over ten seconds, to within a tenth of its
// due or a fiftieth of the total. Sampled feeds must stay under two seconds behind.
func (w *world) expect(settle time.Duration, feeds []*feed, want ...float64) {
	w.Helper()
	time.Sleep(settle)
	total := 0.0
	for i, f := range feeds {
		f.delivered.Store(0)
		f.worstLag.Store(0)
		total += want[i]
	}
	time.Sleep(10 * time.Second)
	for i, f := range feeds {
		got, lag := float64(f.delivered.Load())/10, time.Duration(f.worstLag.Load())
		w.Logf("%s: %.0f rows/s of %.0f due, at most %v behind; %+v", f.name, got, want[i], lag, f.gate.State())
		if math.Abs(got-want[i]) > max(want[i]/10, total/50) {
			w.Errorf("%s delivered %.0f rows a second, want %.0f", f.name, got, want[i])
		}
		if !f.delays && want[i] > 0 && lag > 2*time.Second {
			w.Errorf("%s was %v behind", f.name, lag)
		}
	}
}

func (w *world) expectBottleneck(f *feed, want string) {
	w.Helper()
	if got := f.gate.State().Bottleneck.String(); got != want {
		w.Errorf("the bottleneck of %s is %q, want %q", f.name, got, want)
	}
}

func (f *feed) shed() (rows float64) {
	f.locked(func() { rows = float64(f.seen.Read) - f.seen.Admitted })
	return rows
}

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*max(a, b) }
