package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// recentRows is how many of a query's latest rows its home always keeps.
	recentRows = 50
	// While somebody follows a query, its home keeps up to tailBytes for them. They must ask again within tailLease.
	tailBytes = 8 << 20
	tailLease = 10 * time.Second
	// tailWait is how long one request waits for rows.
	tailWait = 3 * time.Second
)

// feed keeps a query's latest results. It never holds the query up: a follower that is too slow misses rows, and is told.
type feed struct {
	mu      sync.Mutex
	batches []*batch.Batch
	// end counts all the rows that were added, and rows and bytes those that are kept.
	end, rows, bytes int
	followedAt       time.Time
	added            chan struct{}
}

func newFeed() *feed { return &feed{added: make(chan struct{})} }

func (f *feed) add(rows *batch.Batch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end += rows.Len
	followed := time.Since(f.followedAt) < tailLease
	if !followed && rows.Len > recentRows {
		f.batches, f.rows, f.bytes = nil, 0, 0
		rows = rows.Slice(rows.Len-recentRows, rows.Len)
	}
	f.batches, f.rows, f.bytes = append(f.batches, rows), f.rows+rows.Len, f.bytes+rows.Size()
	for len(f.batches) > 1 && (f.bytes > tailBytes || !followed && f.rows-f.batches[0].Len >= recentRows) {
		f.rows, f.bytes = f.rows-f.batches[0].Len, f.bytes-f.batches[0].Size()
		f.batches[0], f.batches = nil, f.batches[1:]
	}
	close(f.added)
	f.added = make(chan struct{})
}

type tailRequest struct {
	Query string `json:"query"`
	// From is the number of the first row wanted. If it is nil, the latest Recent rows are.
	From   *int `json:"from"`
	Recent int  `json:"recent"`
}

type tailReply struct {
	Batches [][]byte `json:"batches"`
	Next    int      `json:"next"`
	Missed  int      `json:"missed"`
	Ended   bool     `json:"ended"`
}

func (f *feed) read(request tailRequest) (tailReply, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followedAt = time.Now()
	reply, at := tailReply{Next: f.end}, f.end-f.rows
	from := max(at, f.end-request.Recent)
	if request.From != nil && *request.From <= f.end {
		from, reply.Missed = *request.From, max(0, at-*request.From)
	}
	for _, rows := range f.batches {
		if skip := from - at; skip < rows.Len {
			var w wire.Writer
			rows.Slice(max(0, skip), rows.Len).Encode(&w)
			reply.Batches = append(reply.Batches, w.Data)
		}
		at += rows.Len
	}
	return reply, f.added
}

func (n *Node) tailHere(ctx context.Context, request tailRequest) (tailReply, error) {
	in, err := n.awaitInstance(ctx, request.Query)
	if err != nil {
		return tailReply{}, err
	}
	if in.Record.Produces() {
		return tailReply{}, errors.New("the query has begun to share its work")
	}
	reply, added := in.recent.read(request)
	if len(reply.Batches) > 0 || request.From == nil {
		return reply, nil
	}
	ended := false
	select {
	case <-added:
	case <-in.homeDone:
		ended = in.ctx.Err() == nil
	case <-time.After(tailWait):
	case <-ctx.Done():
	}
	reply, _ = in.recent.read(request)
	reply.Ended = ended
	return reply, nil
}

// Tail follows a standing query's results, starting with up to recent of its latest rows, until the query or ctx ends.
// Unless follow is set, it stops after those.
func (n *Node) Tail(ctx context.Context, name string, recent int, follow bool, output Output) error {
	if err := n.requireAdmin(); err != nil {
		return err
	}
	record, err := n.appliedQuery(name)
	if err != nil {
		return err
	}
	compiled, err := plan.Load(record.Definition)
	if err == nil {
		err = output.Columns(compiled.Output)
	}
	if err != nil {
		return err
	}
	homes := []string{record.Home}
	if record.Local() {
		document := n.Status(ctx)
		q, _ := document.Query(record.Name)
		homes = nil
		for _, t := range q.Tasks {
			if t.Kind == protocol.KindSink && !slices.Contains(homes, t.Node) {
				homes = append(homes, t.Node)
			}
		}
	}
	t := tail{node: n, record: record, schema: compiled.Output, output: output, follow: follow}
	followers, ctx := errgroup.WithContext(ctx)
	for _, home := range homes {
		followers.Go(func() error { return t.from(ctx, home, recent) })
	}
	return followers.Wait()
}

type tail struct {
	node   *Node
	record *deploy.Query
	schema batch.Schema
	follow bool

	mu     sync.Mutex
	output Output
}

func (t *tail) from(ctx context.Context, home string, recent int) error {
	request, down := tailRequest{Query: t.record.ID, Recent: recent}, false
	for {
		asking, cancel := context.WithTimeout(ctx, tailLease)
		reply, err := call[tailReply](asking, t.node, home, tailCall, request)
		cancel()
		now, _ := t.node.appliedQuery(t.record.Name)
		promoted := now != nil && now.Promoted && now.Producer.ID == request.Query
		if promoted && err != nil {
			request.Query, request.From = now.ID, new(0)
			continue
		}
		if !promoted && (now == nil || now.ID != request.Query || now.Version != t.record.Version) {
			return fmt.Errorf("query %s was removed or replaced", t.record.Name)
		}
		if ctx.Err() != nil || err != nil && !t.follow {
			return err
		}
		if err != nil {
			if !down {
				err = t.note(fmt.Sprintf("waiting for %s, the query's home: %v", home, err))
			} else {
				err = nil
			}
			down = true
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		} else {
			down, request.From = false, &reply.Next
			err = t.deliver(reply)
		}
		if err != nil || reply.Ended || !t.follow {
			return err
		}
	}
}

func (t *tail) note(text string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.output.Note(text)
}

func (t *tail) deliver(reply tailReply) error {
	if reply.Missed > 0 {
		if err := t.note(fmt.Sprintf("%d rows came too fast to show; the sink has them", reply.Missed)); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, data := range reply.Batches {
		rows, err := batch.Decode(&wire.Reader{Data: data})
		if err == nil && !rows.Fits(t.schema) {
			err = wire.ErrCorrupt
		}
		if err == nil {
			err = t.output.Rows(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
