package reader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

// Hub is what one node's readers have in common. It is safe for concurrent use.
type Hub struct {
	host    *connector.Host
	watcher watcher
	inboxes inboxes
	convoys convoys

	mu    sync.Mutex
	pipes map[string]*pipe
}

// NewHub returns a node's hub. Standard input must be detected and read through the same one.
func NewHub(host *connector.Host) *Hub {
	return &Hub{host: host, inboxes: inboxes{host: host}, convoys: convoys{all: map[string]*convoy{}}, pipes: map[string]*pipe{}}
}

// Declare sets the sources that are applied to this node. A push connector listens while its source is declared or
// read, and its inbox lasts while it is declared or has a cursor.
// The inboxes of the sources named in unreadable stay as they are, as do those of the ones whose faults it returns.
func (h *Hub) Declare(sources []spec.Source, unreadable []string) map[string]error {
	return h.inboxes.declare(sources, unreadable)
}

// Forget drops a cursor that will not be opened again, so that no inbox keeps messages for it.
func (h *Hub) Forget(cursor string) { h.Keep(func(other string) bool { return other != cursor }) }

// Keep forgets every cursor that is not wanted, such as those of the queries that ended in a crash.
func (h *Hub) Keep(wanted func(cursor string) bool) { h.inboxes.keep(wanted) }

// Open starts reading a source whose format and columns are known. The cursor is a durable name, one for each query
// and source.
func (h *Hub) Open(cursor string, source spec.Source, start Start) (*Reader, error) {
	r, err := h.newReader(source, start)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	var position *wire.Reader
	if start.Checkpoint != nil {
		if position, err = r.restore(start.Checkpoint, now); err != nil {
			return nil, fmt.Errorf("resume %s: %w", source.Name, err)
		}
	}
	if r.input, err = h.openInput(cursor, &r.shared, position, now); err != nil {
		return nil, err
	}
	if position != nil && position.Err() != nil {
		r.Close()
		return nil, fmt.Errorf("resume %s: %w", source.Name, position.Err())
	}
	// A broker does not say at once whether it had any.
	asked := r.latest && position == nil && slices.Contains([]string{"kafka", "nats"}, r.connector)
	if (r.skipped || asked) && start.Skipped != nil {
		start.Skipped()
	}
	r.show()
	r.stopStandby = r.standBy()
	return r, nil
}

func (h *Hub) newReader(source spec.Source, start Start) (*Reader, error) {
	s, err := readSettings(source, Defaults{})
	if err != nil {
		return nil, err
	}
	if s.format.Name() == "" || len(s.columns) == 0 {
		return nil, fmt.Errorf("%s has no input yet from which to tell its format and columns: declare them", s.name)
	}
	c := clock{
		column: -1, endless: s.endless, idle: s.idle, maxFuture: s.maxFuture, node: h.host.Node,
		watermark: start.Watermark, front: newLane(""),
	}
	needed := slices.Clone(start.Needed)
	if needed != nil && len(needed) != len(s.columns) {
		return nil, fmt.Errorf("%s has %d columns, not %d", s.name, len(s.columns), len(needed))
	}
	if mark := source.Watermark; mark != nil {
		c.column, c.allowance = s.columns.Index(mark.Column), int64(max(0, mark.Allowance))
		if c.column < 0 || s.columns[c.column].Type != batch.Timestamp {
			return nil, fmt.Errorf("the watermark of %s is on %s, which is not a TIMESTAMP column", s.name, mark.Column)
		}
		if needed != nil {
			needed[c.column] = true
		}
	}
	return &Reader{
		shared:  shared{settings: s, clock: c, needed: needed, wake: make(chan struct{}, 1)},
		queue:   newQueue(s, needed, start.Run),
		pace:    pace{rate: s.rate},
		most:    start.Most,
		columns: columnWatch{seen: make([]bool, len(s.columns)), done: s.generator != nil || s.detected},
		empty:   batch.New(s.columns),
	}, nil
}

// restore returns the input's position, or nil if the source now has another connector.
func (r *Reader) restore(checkpoint []byte, now time.Time) (*wire.Reader, error) {
	position, rest, err := r.openCheckpoint(checkpoint)
	if errors.Is(err, errOtherConnector) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.clock.load(rest)
	r.pace.load(rest, now)
	if checkpoint[0] > 1 {
		r.clock.loadDelay(rest)
	}
	r.columns.done = r.columns.done || !r.endless // the rest of the input says nothing of the whole
	return position, rest.Err()
}

func (h *Hub) openInput(cursor string, s *shared, position *wire.Reader, now time.Time) (input, error) {
	switch {
	case s.feed != nil:
		return h.inboxes.open(cursor, s, position)
	case s.topic != nil:
		return openKafka(h.host, s, position), nil
	case s.call != nil:
		return openCall(h.host, s, position)
	case s.generator != nil:
		return openGenerator(h.host.Node, s, position, now), nil
	}
	if p, name, err := h.pipeOf(s.settings); err != nil {
		return nil, err
	} else if p != nil {
		return openPipe(s, p, name, position), nil
	}
	return h.openFiles(s, position, now)
}

// IsPipe reports whether a source's input can be read only once, so that its readers must keep together.
func (h *Hub) IsPipe(source spec.Source) bool {
	s, err := readSettings(source, Defaults{})
	if err != nil {
		return false
	}
	p, _, _ := h.pipeOf(s)
	return p != nil
}

// pipeOf returns the pipe that a source reads, or nil.
func (h *Hub) pipeOf(s *settings) (*pipe, string, error) {
	name := "stdin"
	open := func() (io.ReadCloser, error) { return io.NopCloser(h.host.Stdin), nil }
	switch {
	case s.isStdin() && h.host.Stdin == nil:
		return nil, "", errors.New("a node has no standard input: read a file, or send the rows to a source with connector = 'http'")
	case s.isStdin():
	case s.connector != "file" || h.host.Files.Confined():
		return nil, "", nil
	default:
		name = h.host.Expand(s.path)
		if info, err := h.host.Files.Stat(name); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) == 0 {
			return nil, "", nil //nolint:nilerr // it is no pipe
		}
		open = func() (io.ReadCloser, error) { return h.host.Files.OpenPipe(name) }
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pipes[name] == nil {
		h.pipes[name] = newPipe(open)
	}
	return h.pipes[name], name, nil
}

// Close stops all that the hub has started. Close its readers first.
func (h *Hub) Close() error {
	h.watcher.close()
	h.inboxes.close()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.pipes {
		p.close()
	}
	return nil
}
