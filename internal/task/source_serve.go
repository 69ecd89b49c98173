package task

import (
	"context"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/overlay/link"
)

// Serve sends the source's frames to a consumer, until the connection or ctx ends.
func (s *Source) Serve(ctx context.Context, conn *link.Conn, hello Hello) error {
	if hello.Layout.AdHoc != nil && hello.After > 0 && hello.After < s.born {
		return Refuse(ctx, conn, fmt.Errorf("%s was out of reach for so long that it dropped the query: run it again", s.host.Node))
	}
	if err := s.enrol(conn, hello); err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.consumers, conn)
	}()
	spool := s.journal.spool
	place := spool.attach(hello.After, hello.Release.Through[s.config.ID])
	defer spool.detach(place)
	consumer, _ := hello.Layout.Find(hello.Consumer)
	apply := func(r release) {
		if r.Standby {
			return
		}
		spool.lead(place, consumer.Shares <= 1)
		if s.hearVerdict(consumer, r); consumer.Kind == KindSink {
			spool.markCommitted(r.Through[s.config.ID])
		}
		if err := spool.release(r.Hold, r.Through[s.config.ID]); err != nil {
			s.log.Warn("released frames were not dropped", "error", err)
		}
	}
	apply(hello.Release)
	return produce(ctx, conn, apply, func(ctx context.Context) error { return s.send(ctx, conn, hello, place) })
}

// enrol admits a consumer that the newest layout names, and hangs up on those that it no longer does.
func (s *Source) enrol(conn *link.Conn, hello Hello) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layout := hello.Layout; layout.Version > s.layout.Version {
		s.layout, s.signed, s.sources = layout, hello.Signed, len(layout.Sources())
		for other := range s.consumers {
			if !layout.Feeds(s.config.ID, other.Peer()) {
				other.Close("the query's tasks have moved")
			}
		}
	}
	if !s.layout.Feeds(s.config.ID, conn.Peer()) {
		return fmt.Errorf("%s no longer feeds a task on %s", s.config.ID, conn.Peer())
	}
	s.consumers[conn] = hello.Consumer
	return nil
}

func (s *Source) feedsOnlyThisNode() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.consumers {
		if conn.Peer() != s.host.Node {
			return false
		}
	}
	return len(s.consumers) > 0
}

func (s *Source) send(ctx context.Context, conn *link.Conn, hello Hello, place *cursor) error {
	spool := s.journal.spool
	consumer, _ := hello.Layout.Find(hello.Consumer)
	out := outlet{conn: conn, query: s.query, meter: &s.sent, fraction: 1 / float64(max(1, len(hello.Layout.Sources())))}
	if err := out.signal(ctx, greetingFrame); err != nil {
		return err
	}
	for {
		_, moved := spool.moved.watch()
		failed := s.progress.get().failure
		f, found, err := spool.read(ctx, place)
		// A standby may lack the snapshot that released them.
		if found && consumer.Kind != KindSink && !hello.Release.Standby && spool.bridge(place, &f.frame) {
			f.data = f.encode()
		}
		if found && consumer.Shares > 1 {
			f.data, err = s.shareOf(f.frame, consumer)
		}
		if found && err == nil {
			if err = out.send(ctx, f.data); err == nil {
				spool.markSent(place, f.seq)
			}
		}
		if err == nil && s.query.Kind != plan.Stateless && spool.press(place) {
			err = out.signal(ctx, pressureFrame)
		}
		switch {
		case err != nil:
			return err
		case found:
			continue
		case failed != nil:
			return queryFailure{error: failed}
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// shareOf cuts a frame down to the keys that the consumer owns.
func (s *Source) shareOf(f frame, consumer Task) ([]byte, error) {
	parts, err := s.host.unpackParts(f.body)
	var kept []operator.Part
	for _, part := range parts {
		if part = s.query.Partition(part, consumer.Share, consumer.Shares); part.Rows != nil && part.Rows.Len > 0 {
			kept = append(kept, part)
		}
	}
	f.body = s.host.packParts(kept)
	if consumer.Share > 0 {
		f.counters = Counters{} // the sink adds up its roots' counters
	}
	return f.encode(), err
}

// outlet is a producer's end of a link.
type outlet struct {
	conn  *link.Conn
	query *Query
	meter *meter
	// fraction is the link's part of the query's weight.
	fraction float64
	weight   float64
	waited   stopwatch
}

func (o *outlet) send(ctx context.Context, data []byte) error {
	if options := o.query.linkOptions(o.fraction); options.Weight != o.weight {
		o.weight = options.Weight
		o.conn.Configure(options)
	}
	began := time.Now()
	o.meter.add(began, len(data))
	o.waited.start(began)
	defer func() { o.waited.stop(time.Now()) }()
	return o.conn.Send(ctx, data)
}

func (o *outlet) signal(ctx context.Context, kind frameKind) error {
	f := newFrame(kind)
	return o.send(ctx, f.encode())
}
