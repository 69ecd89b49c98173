package node

import (
	"context"
	"io"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/reporting"
)

const ReportPatience = reportPatience

// Gather returns the reports that the status is made from.
func (n *Node) Gather(ctx context.Context) map[string]reporting.Report {
	return n.gather(ctx, reportRequest{})
}

// WeightInForce is the weight that a query's tasks have on this node.
func (n *Node) WeightInForce(query string) float64 {
	in, err := n.awaitInstance(n.ctx, n.definitions().Query(query).ID)
	if err != nil {
		return 0
	}
	return in.query.Tuning().Weight
}

// CheckTrust is what this node would say to a consumer of a query's rows.
func (n *Node) CheckTrust(query string, consumer protocol.Task) error {
	in, err := n.awaitInstance(n.ctx, n.definitions().Query(query).ID)
	if err != nil {
		return err
	}
	return in.checkTrust(consumer)
}

// FetchTable asks another node for a query's first lookup table.
func (n *Node) FetchTable(ctx context.Context, query, from string) error {
	record, err := n.appliedQuery(query)
	if err != nil {
		return err
	}
	in, err := n.awaitInstance(ctx, record.ID)
	if err != nil {
		return err
	}
	return in.fetchFrom(ctx, from, record.Definition.Tables[0], 0, io.Discard, time.Minute)
}

// Receipt is what this node's source knows of the results that a query has written.
func (n *Node) Receipt(query string) protocol.Receipt {
	return n.receiptOf(n.definitions().Query(query))
}

// EarlierReceipt is the same for the version that the query has replaced.
func (n *Node) EarlierReceipt(query string) protocol.Receipt {
	return n.receiptOf(n.definitions().Query(query).Previous)
}

func (n *Node) receiptOf(record *deploy.Query) (r protocol.Receipt) {
	if record == nil {
		return r
	}
	if in, _ := n.instance(record.Stateful().ID); in != nil && in.slot(0).ready() != nil {
		if log, err := n.tasks.Store.Log(in.sourceLog(0)); err == nil {
			_ = r.Decode(log.Note())
		}
	}
	return r
}

// HasReplica reports whether this node keeps the state of a query whose home is elsewhere.
func (n *Node) HasReplica(query string) bool {
	record := n.definitions().Query(query)
	if record == nil {
		return false
	}
	in, _ := n.instance(record.ID)
	if in == nil {
		return false
	}
	in.copying.Lock()
	defer in.copying.Unlock()
	b, err := in.replica(false)
	return err == nil && b.State.Commits > 0
}
