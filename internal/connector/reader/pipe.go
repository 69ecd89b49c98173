package reader

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// pipeSize holds the longest line, with room to spare.
	pipeSize = format.MaxBuffer + 4<<20
	// pipeGrace is how long the start of a pipe is kept for a script's other queries, after the first has begun.
	pipeGrace = 250 * time.Millisecond
)

// pipe keeps the latest bytes of input that can be read only once, so that detection and several queries can share it.
// The slowest reader sets the pace.
type pipe struct {
	mu   sync.Mutex
	room sync.Cond
	// ring has the bytes from start to end; err is what follows them.
	ring       []byte
	start, end int64
	err        error
	// needs has the offset that each reader, known by its wake channel, will next ask for.
	needs   map[chan struct{}]int64
	grace   *time.Timer
	movesOn bool
	closed  bool
	// spill has the first spilled bytes, if detection has read more than the ring holds.
	spill   *os.File
	spilled int64

	holding sync.Mutex
	// began is when detection first saw a whole line.
	began time.Time
}

// newPipe starts a goroutine that ends with the input, or at the first bytes after close: a read cannot be interrupted.
func newPipe(open func() (io.ReadCloser, error)) *pipe {
	p := &pipe{ring: make([]byte, pipeSize), needs: map[chan struct{}]int64{}}
	p.room.L = &p.mu
	go func() { p.publish(0, p.pump(open)) }()
	return p
}

func (p *pipe) pump(open func() (io.ReadCloser, error)) error {
	raw, err := open()
	if err != nil {
		return err
	}
	defer raw.Close()
	buffered := bufio.NewReader(raw)
	var source io.Reader = buffered
	if first, _ := buffered.Peek(1); len(first) == 1 && first[0] == gzipMagic[0] {
		source = &members{source: buffered}
	}
	for space := p.reserve(); space != nil; space = p.reserve() {
		n, err := source.Read(space)
		if p.publish(n, nil); err != nil {
			return err
		}
	}
	return io.ErrClosedPipe
}

// reserve waits for a part of the ring that nobody needs. It returns nil once the pipe is closed.
func (p *pipe) reserve() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; !p.closed; p.room.Wait() {
		at := p.end % pipeSize
		size := min(blockSize, pipeSize-at)
		start, needed := max(p.start, p.end+size-pipeSize), max(p.start, p.spilled)
		if p.movesOn && len(p.needs) > 0 {
			needed = math.MaxInt64
			for _, offset := range p.needs {
				needed = min(needed, offset)
			}
		}
		if start == p.start || start <= needed {
			p.start = start
			return p.ring[at : at+size]
		}
	}
	return nil
}

func (p *pipe) publish(n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end, p.err = p.end+int64(n), err
	for wake := range p.needs {
		signal(wake)
	}
}

func (p *pipe) ReadAt(into []byte, offset int64) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	if offset < p.spilled {
		var err error
		if n, err = p.spill.ReadAt(into[:min(int64(len(into)), p.spilled-offset)], offset); err != nil || n == len(into) {
			return n, err
		}
		offset += int64(n)
	}
	if offset < p.start {
		return 0, errors.New("it can be read only once, and another query has gone ahead: save it to a file")
	}
	for n < len(into) && offset < p.end {
		at := offset % pipeSize
		copied := copy(into[n:], p.ring[at:min(pipeSize, at+p.end-offset)])
		n, offset = n+copied, offset+int64(copied)
	}
	if n == len(into) {
		return n, nil
	} else if p.err == nil {
		return n, errNotYet
	}
	return n, p.err
}

// need keeps the bytes from offset on, and has wake signalled when there are more.
func (p *pipe) need(wake chan struct{}, offset int64) {
	p.change(func() { p.needs[wake] = offset })
}

func (p *pipe) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.room.Signal()
}

func (p *pipe) leave(wake chan struct{}) { p.change(func() { delete(p.needs, wake) }) }

func (p *pipe) close() {
	p.change(func() {
		if p.closed = true; p.grace != nil {
			p.grace.Stop()
		}
		if p.spill != nil {
			p.spill.Close()
			_ = os.Remove(p.spill.Name()) // it is mostly gone already
		}
	})
}

// pipeInput reads standard input, or a named pipe.
type pipeInput struct {
	*shared
	tape
	pipe *pipe
	lane *lane
	more bool
}

func openPipe(s *shared, p *pipe, name string, saved *wire.Reader) *pipeInput {
	in := &pipeInput{shared: s, pipe: p, lane: newLane(name)}
	if saved != nil {
		in.lane, in.tape = loadLane(saved), loadTape(saved)
	}
	in.keep()
	p.change(func() {
		if p.grace == nil {
			p.grace = time.AfterFunc(pipeGrace, func() { p.change(func() { p.movesOn = true }) })
		}
	})
	return in
}

func (in *pipeInput) keep() { in.pipe.need(in.wake, in.cut.Offset-connector.TailSize) }

func (in *pipeInput) read(b *block, most int, now time.Time) (bool, error) {
	ok, err := in.next(in.settings, in.pipe, b, most, now)
	b.lane, b.origin = in.lane, in.lane.name
	in.keep()
	in.more = !errors.Is(err, errNotYet)
	switch attentive := in.clock.attentive(now); {
	case errors.Is(err, errNotYet):
		if !ok && attentive && !in.holds() {
			in.clock.quiet(in.lane, now)
		}
		return ok, nil
	case err != nil && !errors.Is(err, io.EOF):
		return ok, fmt.Errorf("%s: %w", in.lane.name, err)
	}
	return ok, err
}

func (in *pipeInput) ready() bool                 { return in.more }
func (in *pipeInput) due(now time.Time) time.Time { return in.dueBy(now.Add(in.clock.tick())) }
func (in *pipeInput) least() (int64, bool)        { return in.lane.watermark, true }
func (in *pipeInput) committed(*wire.Reader)      {}
func (in *pipeInput) close()                      { in.pipe.leave(in.wake) }

func (in *pipeInput) condition() Condition {
	in.pipe.mu.Lock()
	defer in.pipe.mu.Unlock()
	return Condition{BacklogBytes: max(0, in.pipe.end-in.cut.Offset)}
}

func (in *pipeInput) save(w *wire.Writer) {
	in.lane.save(w)
	in.tape.save(w)
}
