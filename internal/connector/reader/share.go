package reader

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/format"
)

// A block is kept for the readers that are at most shareBytes behind it. No more than that is kept in all.
const (
	shareBytes  = 8 << 20
	shareBlocks = 256
)

// leastShared is the size under which a file's block is sooner parsed than shared. A reader that took each such block from
// another would also take a step for each, where alone it takes all that has gathered.
const leastShared = 4 << 10

// Groups brings together the readers that follow the same input in the same way. The zero value is ready for use.
type Groups struct {
	mu  sync.Mutex
	all map[string]*group
}

// group lets readers that keep pace read and parse each block once. Whichever is first does the work. Each keeps its
// own position, so nobody waits for one that lags, and that one reads alone until it has caught up.
type group struct {
	mu      sync.Mutex
	members map[*Member]bool
	// parser decodes the columns that any member needs.
	parser *parser
	blocks []*sharedBlock
}

// Member is one reader's place in a group.
type Member struct {
	*group
	settings *Settings
	needed   []bool
	// at is how far it has cut each file.
	at    map[connector.FileID]int64
	leave func()
}

type parser struct {
	needed   []bool
	decoders sync.Pool
}

// sharedBlock is a block that several readers hand on. Once decoded, it is read-only.
type sharedBlock struct {
	Block
	id         connector.FileID
	start, end Position
	head       connector.Place
	// span is for an inbox's block, and uncounted is its messages as they were before decoding counted their rows.
	span      span
	uncounted []message

	parser *parser
	once   sync.Once
	seen   []bool
}

// Join adds a reader that needs some columns. It leaves when it is closed.
func (cs *Groups) Join(s *Settings, needed []bool) *Member {
	key := fmt.Sprintf("%q %#v %t %q", s.inputOptions(), s.Columns, s.detected, s.keys)
	if needed == nil {
		needed = slices.Repeat([]bool{true}, len(s.Columns))
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.all == nil {
		cs.all = map[string]*group{}
	}
	if cs.all[key] == nil {
		cs.all[key] = &group{members: map[*Member]bool{}}
	}
	m := &Member{group: cs.all[key], settings: s, needed: needed, at: map[connector.FileID]int64{}}
	m.regroup(s, func() { m.members[m] = true })
	m.leave = func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if m.regroup(s, func() { delete(m.members, m) }); len(m.members) == 0 {
			delete(cs.all, key)
		}
	}
	return m
}

func (c *group) regroup(s *Settings, change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	p := &parser{needed: make([]bool, len(s.Columns))}
	for m := range c.members {
		for i, needed := range m.needed {
			p.needed[i] = p.needed[i] || needed
		}
	}
	p.decoders.New = func() any { return s.Format.NewDecoder(s.Columns, p.needed) }
	c.parser, c.blocks = p, nil
}

// Next is [Splitter.Next] for a plain file that others may be reading too.
func (m *Member) Next(f *Splitter, id connector.FileID, content io.ReaderAt, b *Block, most int, now time.Time) (ok bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() {
		if m.moveTo(id, f.Cut.Offset); b.shared == nil && len(b.Data) < BlockSize/4 {
			b.Data = bytes.Clone(b.Data)
			b.release() // so that one buffer serves all the readers of a trickle
		}
	}()
	start := f.Cut
	if common := m.firstFrom(f, id); common != nil {
		// A file may have been rewritten since the block was read.
		more, valid := endsAt(content, common.end.Place)
		switch {
		case !valid:
			m.blocks = slices.DeleteFunc(m.blocks, func(other *sharedBlock) bool { return other.id == id })
		case common.start == start:
			f.pass(b, common.layout, common.Data, common.end, common.head, now)
			if b.shared = common; !more {
				return true, ErrNotYet
			}
			return true, nil
		case common.start.Offset > start.Offset && f.layout != nil:
			// Stop where the others' blocks start, to fall into step with them.
			if ok, _ = f.Next(m.settings, UpTo{content, common.start.Offset}, b, most, now); ok {
				return true, nil
			}
		}
	}
	ok, err = f.Next(m.settings, content, b, most, now)
	if ok && len(b.Data) >= leastShared && !b.skipped && (!b.last || !b.layout.MayTotal) && m.wanted(id, start.Offset, m) {
		m.share(b, &sharedBlock{id: id, start: start, end: f.Cut, head: f.Head})
	}
	return ok, err
}

// nextSpan fills b with an inbox's messages from a place on: those that another member has cut there, or else by cut.
func (m *Member) nextSpan(from mark, b *Block, most int, cut func() span) (s span) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var id connector.FileID // an inbox is the only input of its group
	i := slices.IndexFunc(m.blocks, func(c *sharedBlock) bool { return c.span.from == from })
	if i >= 0 && len(m.blocks[i].Messages) <= most {
		c := m.blocks[i]
		s, b.shared, b.Data, b.Messages = c.span, c, c.Data, append(b.Messages, c.uncounted...)
	} else {
		s = cut()
		if i < 0 && len(b.Data) > 0 && m.wanted(id, from.bytes, m) {
			m.share(b, &sharedBlock{start: Position{Place: connector.Place{Offset: from.bytes}}, span: s})
		}
	}
	m.moveTo(id, s.end.bytes)
	return s
}

// share offers a block to the other members.
func (m *Member) share(b *Block, c *sharedBlock) {
	c.Work = Work{Data: bytes.Clone(b.Data), Messages: slices.Clone(b.Messages), layout: b.layout, readAt: b.readAt}
	c.uncounted, c.parser = slices.Clone(b.Messages), m.parser
	b.shared, b.Data = c, c.Data
	b.release()
	m.blocks = append(m.blocks, c)
	m.prune()
}

// firstFrom returns the nearest block that f has yet to pass, and would read in the same way.
func (c *group) firstFrom(f *Splitter, id connector.FileID) (first *sharedBlock) {
	for _, b := range c.blocks {
		if b.id == id && b.start.Offset >= f.Cut.Offset && (first == nil || b.start.Offset < first.start.Offset) {
			first = b
		}
	}
	if first != nil && f.layout != nil && !reflect.DeepEqual(f.layout, first.layout) {
		return nil
	}
	return first
}

// wanted reports whether some member but one will soon come to an offset.
func (c *group) wanted(id connector.FileID, offset int64, except *Member) bool {
	for m := range c.members {
		if behind := offset - m.at[id]; m != except && behind >= 0 && behind <= shareBytes {
			return true
		}
	}
	return false
}

// moveTo notes how far the member has cut, and drops the blocks that it was the last to pass.
func (m *Member) moveTo(id connector.FileID, offset int64) {
	from := m.at[id]
	m.at[id] = offset
	m.blocks = slices.DeleteFunc(m.blocks, func(b *sharedBlock) bool {
		start := b.start.Offset
		return b.id == id && from <= start && start < offset && !m.wanted(id, start, nil)
	})
}

// prune drops the oldest blocks beyond the limits.
func (c *group) prune() {
	size := 0
	for i, b := range slices.Backward(c.blocks) {
		if size += len(b.Data); size > shareBytes || len(c.blocks)-i > shareBlocks {
			c.blocks = slices.Delete(c.blocks, 0, i+1)
			break
		}
	}
}

// endsAt reports whether content has a place, and whether more follows it.
func endsAt(content io.ReaderAt, place connector.Place) (more, valid bool) {
	var buffer [connector.TailSize + 1]byte
	tail := int(min(place.Offset, connector.TailSize))
	n, _ := content.ReadAt(buffer[:tail+1], place.Offset-int64(tail))
	return n > tail, n >= tail && connector.PlaceAfter(place.Offset, buffer[:tail]) == place
}

// UpTo is content that seems not yet written past an offset.
type UpTo struct {
	io.ReaderAt
	End int64
}

func (u UpTo) ReadAt(p []byte, offset int64) (int, error) {
	n, err := u.ReaderAt.ReadAt(p[:min(int64(len(p)), max(0, u.End-offset))], offset)
	if n < len(p) && (err == nil || errors.Is(err, io.EOF)) {
		err = ErrNotYet
	}
	return n, err
}

// decodeOnce decodes the block, unless another reader has.
func (c *sharedBlock) decodeOnce() {
	c.once.Do(func() {
		c.decoder = c.parser.decoders.Get().(*format.Decoder)
		c.lines = c.decodeInto(&c.decoded)
		c.seen, c.outcome = slices.Clone(c.decoder.Seen()), c.decoder.Outcome()
		c.parser.decoders.Put(c.decoder)
		c.decoder = nil
	})
}

// Forget drops what is known of the member's files, if it has far fewer now.
func (m *Member) Forget(files int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.at) > 2*files {
		clear(m.at)
	}
}
