package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// errReadAll ends a range, at the last message that the stream had when it began.
var errReadAll = errors.New("the range has been read")

// news is an envelope, the time up to which the stream has been read, or a fault.
type news struct {
	connector.Envelope
	caughtUp time.Time
	fault    error
}

// relay stands in for the inbox of a query that reads from a time. It stores nothing, because the stream is the spool.
type relay struct {
	id    string
	state []byte
	news  chan news
	wake  wake.Signal
	// ctx is that of the feed's present run.
	ctx context.Context
}

func (r *relay) ID() string             { return r.id }
func (r *relay) State() []byte          { return r.state }
func (r *relay) Up()                    {}
func (r *relay) Asked() <-chan struct{} { return nil }
func (r *relay) Warn(string)            {}
func (r *relay) CaughtUp(at time.Time)  { _ = r.send(r.ctx, news{caughtUp: at}) }

func (r *relay) Put(ctx context.Context, p connector.Envelope) error {
	err := r.send(ctx, news{Envelope: p})
	if err == nil && p.State != nil {
		r.state = p.State
	}
	return err
}

func (r *relay) send(ctx context.Context, n news) error {
	select {
	case r.news <- n:
		r.wake.Fire()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// input reads a stream from a time, through a consumer of its own.
type input struct {
	*reader.Base
	key       string
	partition *reader.Partition
	news      <-chan news
	// done is the feed's state after the blocks that have been handed on.
	done  []byte
	fault error
	stop  func()
}

func (f *feed) open(host *connector.Host, s *reader.Base, saved *wire.Reader) (reader.Input, error) {
	in := &input{Base: s, key: f.Key(), partition: reader.NewPartition("nats " + host.Expand(f.stream))}
	if saved != nil && saved.Text() == in.key {
		in.partition = reader.LoadPartition(saved)
		if state := saved.Bytes(); len(state) > 0 {
			in.done = state
		}
	}
	if f.finite = !s.Endless; !s.Since.IsZero() {
		f.since = s.SeekTime().Add(-reader.StampSlack)
	}
	r := &relay{id: rand.Text(), state: in.done, news: make(chan news, 4), wake: s.Wake}
	in.news = r.news
	in.stop = reader.Persist(func(ctx context.Context) error {
		r.ctx = ctx
		return r.send(ctx, news{fault: f.Run(ctx, host, r)})
	}, func(error) {})
	return in, nil
}

func (in *input) Read(b *reader.Block, _ int, now time.Time) (bool, error) {
	for len(in.news) > 0 && !in.partition.Passed {
		switch n := <-in.news; {
		case errors.Is(n.fault, errReadAll):
			return false, io.EOF
		case n.fault != nil && !in.Endless:
			return false, n.fault
		case n.fault != nil:
			if in.fault == nil {
				in.Warn("%s: %v; trying again", in.Name, n.fault)
			}
			in.fault = n.fault
			in.partition.Disturb()
		case !n.caughtUp.IsZero():
			in.fault = nil
			in.Clock.Quiet(in.partition, n.caughtUp)
		case len(n.Messages) == 0 && n.Gap == "" && in.partition.Pending == 0:
			in.done = n.State
		default:
			in.cut(b, n.Envelope, now)
			return true, nil
		}
	}
	if in.partition.Passed {
		return false, io.EOF
	}
	return false, nil
}

func (in *input) cut(b *reader.Block, p connector.Envelope, now time.Time) {
	for i, message := range p.Messages {
		b.AddMessage(message, now).Topic = p.Topics[i]
	}
	b.Partition, b.Origin = in.partition, in.partition.Name
	b.Advance = func(int64) int64 {
		if in.done = p.State; p.Gap != "" {
			in.Lose(cmp.Or(p.GapSize, -1))
			in.Warn("%s: %s", in.Name, p.Gap)
		}
		return 0
	}
}

func (in *input) Condition() (c reader.Condition) {
	if in.fault != nil {
		c.State, c.Detail = reader.Disconnected, in.fault.Error()
	}
	return c
}

func (in *input) Save(w *wire.Writer) {
	w.Text(in.key)
	in.partition.Save(w)
	w.Bytes(in.done)
}

func (in *input) Ready() bool                 { return len(in.news) > 0 }
func (in *input) Due(now time.Time) time.Time { return now.Add(time.Hour) }
func (in *input) Least() (int64, bool)        { return in.partition.Watermark, true }
func (in *input) Committed(*wire.Reader)      {}
func (in *input) Close()                      { in.stop() }
