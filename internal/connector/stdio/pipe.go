package stdio

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/wake"
)

const (
	// pipeSize holds the longest line, with room to spare.
	pipeSize = format.MaxBuffer + 4<<20
	// pipeGrace is how long the start of a pipe is kept for a script's other queries, after the first has begun.
	pipeGrace = 250 * time.Millisecond
)

// Pipe keeps the latest bytes of input that can be read only once, so that detection and several queries can share it.
// The slowest reader sets the pace.
type Pipe struct {
	Name string

	mu   sync.Mutex
	room sync.Cond
	// ring has the bytes from start to end; err is what follows them.
	ring       []byte
	start, end int64
	err        error
	// needs has the offset that each reader, known by its wake channel, will next ask for.
	needs   map[wake.Signal]int64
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
func newPipe(name string, open func() (io.ReadCloser, error)) *Pipe {
	p := &Pipe{Name: name, ring: make([]byte, pipeSize), needs: map[wake.Signal]int64{}}
	p.room.L = &p.mu
	go func() { p.publish(0, p.pump(open)) }()
	return p
}

func (p *Pipe) pump(open func() (io.ReadCloser, error)) error {
	raw, err := open()
	if err != nil {
		return err
	}
	defer raw.Close()
	buffered := bufio.NewReader(raw)
	var source io.Reader = buffered
	// It waits for no more bytes than it must, as a short line may be all that comes for a while.
	for n, may := 1, true; may && n <= reader.MagicSize; n++ {
		head, _ := buffered.Peek(n)
		var is bool
		if is, may = reader.IsZipped(head); is {
			source = &reader.Unzipper{Source: buffered}
		}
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
func (p *Pipe) reserve() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; !p.closed; p.room.Wait() {
		at := p.end % pipeSize
		size := min(reader.BlockSize, pipeSize-at)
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

func (p *Pipe) publish(n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end, p.err = p.end+int64(n), err
	for wake := range p.needs {
		wake.Fire()
	}
}

func (p *Pipe) ReadAt(into []byte, offset int64) (int, error) {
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
		return n, reader.ErrNotYet
	}
	return n, p.err
}

// need keeps the bytes from offset on, and has wake signalled when there are more.
func (p *Pipe) need(wake wake.Signal, offset int64) {
	p.change(func() { p.needs[wake] = offset })
}

func (p *Pipe) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.room.Signal()
}

func (p *Pipe) leave(wake wake.Signal) { p.change(func() { delete(p.needs, wake) }) }

func (p *Pipe) close() {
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
