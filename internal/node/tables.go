package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/lookup"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/source"
)

const (
	// tablePatience is how long a lookup table may take before a query goes on with an earlier one, or a helper declines.
	tablePatience = 500 * time.Millisecond
	// slowTable is how long it may take before status says so.
	slowTable = 2 * time.Second
)

// borrower is the kind of task that asks for a table.
type borrower int

const (
	// resident tasks stay on this node, and go on with the table that they last had until the next has come.
	resident borrower = iota
	// visitor tasks wait, as they may have had a later table elsewhere.
	visitor
	// helper tasks hold nothing up by waiting.
	helper
)

func (n *Node) openTables() (*lookup.Store, error) {
	return lookup.Open(filepath.Join(n.config.Dir, "tables"), !n.config.Throwaway)
}

// loan is the node's lending of a lookup table to one join.
type loan struct {
	table plan.Table
	to    borrower
	began time.Time
	// usable closes once the join has some version of the table, and done once it has the one that its definition names.
	usable, done chan struct{}
	trouble      atomic.Pointer[error]
}

type loans []*loan

func (all loans) await(ctx context.Context) error {
	for _, l := range all {
		if !isClosed(l.usable) {
			select {
			case <-l.usable:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// borrow starts to get tables, unless that is under way.
func (in *instance) borrow(tables []*operator.Table, to borrower) loans {
	return xslices.Map(tables, func(t *operator.Table) *loan {
		stored, _ := in.tableOf(t.Hash)
		l := &loan{table: stored, to: to, began: time.Now(), usable: make(chan struct{}), done: make(chan struct{})}
		if earlier, begun := in.loans.LoadOrStore(t, l); begun {
			return earlier.(*loan)
		}
		in.spawn(func() { in.lend(t, l) })
		return l
	})
}

// borrowFor gets the tables of all the joins that run where an input is read.
func (in *instance) borrowFor(input int) loans {
	if in.rootBorrower() == resident {
		in.borrow(in.Plan.RootTables(), resident)
	}
	return in.borrow(in.Plan.EdgeTables(input), resident)
}

func (in *instance) rootBorrower() borrower {
	if in.Plan.PerNode || in.Record.Local() {
		return resident
	}
	return visitor
}

func (in *instance) tableOf(hash string) (plan.Table, bool) {
	return xslices.Find(in.Record.Definition.Tables, func(t plan.Table) bool { return t.Hash == hash })
}

// noteOf names the note of the table that a join last had. A query that is written otherwise has another.
func (in *instance) noteOf(t *operator.Table) string {
	stored, _ := in.tableOf(t.Hash)
	return plan.HashOf(fmt.Append(nil, in.Record.ID, in.Record.Definition.Select, t.View(), stored.Source.Schema()))
}

func (in *instance) lend(t *operator.Table, l *loan) {
	store, note, stays := in.node.tables, in.noteOf(t), l.to == resident && !in.Record.AdHoc()
	open := sync.OnceFunc(func() { close(l.usable) })
	if last := store.Last(note); stays && last != "" && last != t.Hash {
		if earlier, err := store.Index(in.ctx, last, t); err == nil {
			t.Use(earlier)
			defer time.AfterFunc(tablePatience, open).Stop()
		}
	}
	for failures := 0; task.Backoff(in.ctx, failures); failures++ {
		index, err := store.Index(in.ctx, t.Hash, t)
		if errors.Is(err, lookup.ErrMissing) {
			if err = in.fetchTable(in.ctx, l.table, failures); err == nil {
				l.trouble.Store(nil)
				index, err = store.Index(in.ctx, t.Hash, t)
			}
		}
		if err != nil {
			l.trouble.Store(&err)
			continue
		}
		if t.Use(index); stays {
			if err := store.Note(note, t.Hash); err != nil {
				in.node.log.Warn("the lookup table in use was not noted", "query", in.Record.Name, "error", err)
			}
		}
		close(l.done)
		open()
		return
	}
}

// readWithTables opens an input, which fixes where it starts, and reads nothing until its joins have their tables.
func (in *instance) readWithTables(input int, start reader.Start) (source.Reader, error) {
	opened, err := in.read(input, start)
	if needed := in.borrowFor(input); err == nil && len(needed) > 0 {
		opened = heldReader{opened, needed}
	}
	return opened, err
}

type heldReader struct {
	source.Reader
	needs loans
}

func (r heldReader) Next(ctx context.Context) (reader.Step, error) {
	if err := r.needs.await(ctx); err != nil {
		return reader.Step{}, err
	}
	return r.Reader.Next(ctx)
}

// pendingLoans returns those whose tables have yet to come.
func (in *instance) pendingLoans() (pending loans) {
	for _, l := range in.loans.Range {
		if l := l.(*loan); l.to != helper && !isClosed(l.done) {
			pending = append(pending, l)
		}
	}
	slices.SortFunc(pending, func(a, b *loan) int { return a.began.Compare(b.began) })
	return pending
}

// tableNotes describes a table that holds the query up, and one for which an earlier version stands in.
func (in *instance) tableNotes(now time.Time) (stall, stale string) {
	for _, l := range in.pendingLoans() {
		fetched, trouble := in.node.tables.Fetched(l.table.Hash), l.trouble.Load()
		if indexing := fetched == l.table.Size && trouble == nil; indexing || now.Sub(l.began) < slowTable {
			continue
		}
		text := fmt.Sprintf("it is waiting for the lookup table %s, and has %s of %s",
			l.table.Source.Name, spec.FormatSize(float64(fetched)), spec.FormatSize(float64(l.table.Size)))
		if trouble != nil {
			text += " (" + (*trouble).Error() + ")"
		}
		if isClosed(l.usable) {
			stale = text + "; it uses the earlier one meanwhile"
		} else {
			stall = text
		}
	}
	return stall, stale
}

// sweepTables deletes the tables that no query names or still uses.
func (n *Node) sweepTables(now time.Time) {
	if !n.understandsAll() {
		return
	}
	err := n.tables.Sweep(now, func() (wanted []string) {
		for _, in := range n.running() {
			for _, t := range in.Record.Definition.Tables {
				wanted = append(wanted, t.Hash)
			}
			for t := range in.loans.Range {
				wanted = append(wanted, in.noteOf(t.(*operator.Table)))
			}
		}
		return wanted
	})
	if err != nil {
		n.log.Warn("lookup tables were not removed", "error", err)
	}
}
