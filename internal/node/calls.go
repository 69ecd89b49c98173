package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/apply"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/reporting"
)

// What nodes ask of each other. Requests and replies are JSON, packed.
const (
	reportCall   = "node.report"
	detectCall   = "node.detect"
	sinkCall     = "node.check-sink"
	moveCall     = "node.move"
	tailCall     = "node.tail"
	reviewCall   = "node.review"
	loadCall     = "node.load"
	receiptCall  = "node.receipt"
	takeLoadCall = "node.take-load"
	endCall      = "node.end"
	runningCall  = "node.running"
	beginCall    = "node.begin"
	stopCall     = "node.stop"
	handoverCall = "node.handover"
	leaveCall    = "node.leave"
	needCall     = "node.need"
)

func call[Reply, Request any](ctx context.Context, n *Node, to, method string, request Request) (Reply, error) {
	var reply Reply
	data, err := pack(n, request)
	if err == nil {
		data, err = n.transport.Call(ctx, to, method, data)
	}
	if err == nil {
		err = unpack(n, data, &reply)
	}
	return reply, err
}

func serve[Request, Reply any](n *Node, method string, handle func(ctx context.Context, from string, request Request) (Reply, error)) {
	n.transport.Serve(method, func(ctx context.Context, from string, data []byte) ([]byte, error) {
		var request Request
		if err := unpack(n, data, &request); err != nil {
			return nil, err
		}
		reply, err := handle(ctx, from, request)
		if err != nil {
			return nil, err
		}
		return pack(n, reply)
	})
}

func pack[T any](n *Node, value T) ([]byte, error) {
	data, err := json.Marshal(value)
	return n.tasks.Pack(data), err
}

func unpack[T any](n *Node, packed []byte, into *T) error {
	data, err := n.tasks.Packer.Unpack(packed)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (n *Node) isAdmin(name string) bool {
	m, _ := n.members.Member(name)
	return m.Admin
}

// forAdmins guards a call that reads data or changes a query.
func forAdmins[Request, Reply any](n *Node, handle func(context.Context, Request) (Reply, error)) func(context.Context, string, Request) (Reply, error) {
	return func(ctx context.Context, from string, request Request) (Reply, error) {
		if !n.isAdmin(from) {
			var none Reply
			return none, fmt.Errorf("%s is not an admin node", from)
		}
		return handle(ctx, request)
	}
}

func (n *Node) serveCalls() {
	serve(n, reportCall, func(ctx context.Context, from string, request reportRequest) (reporting.Report, error) {
		select {
		case <-n.recovered:
		case <-ctx.Done():
			return reporting.Report{}, ctx.Err()
		}
		report := n.Report(n.isAdmin(from) || from == n.name)
		if request.Watch {
			n.watchers.add(from, report.Digest(time.Now()))
		}
		return report, nil
	})
	serve(n, detectCall, forAdmins(n, func(ctx context.Context, source spec.Source) (apply.Detection, error) {
		return n.Detect(ctx, source), nil
	}))
	serve(n, sinkCall, forAdmins(n, func(_ context.Context, sink spec.Sink) (string, error) { return n.sinkFault(sink), nil }))
	serve(n, moveCall, func(ctx context.Context, from string, request MoveRequest) (string, error) {
		if err := n.members.Sync(ctx, from); err != nil { // for the pin
			return "", err
		}
		return forAdmins(n, n.moveHere)(ctx, from, request)
	})
	serve(n, tailCall, forAdmins(n, n.tailHere))
	serve(n, reviewCall, func(ctx context.Context, from string, request home.ReviewRequest) (home.Proposal, error) {
		if in := n.instanceOf(request.Query, from); in != nil {
			return in.propose(ctx, request)
		}
		return home.Proposal{}, nil
	})
	serve(n, beginCall, n.beginHere)
	serve(n, stopCall, n.stopHere)
	serve(n, handoverCall, n.handoverHere)
	serve(n, leaveCall, n.letLeave)
	serve(n, needCall, n.needHere)
	serve(n, receiptCall, n.takeReceipts)
	serve(n, takeLoadCall, n.takeLoad)
	serve(n, loadCall, func(_ context.Context, from, query string) (home.LoadReport, error) {
		if in := n.instanceOf(query, from); in != nil {
			return in.load(time.Now()), nil
		}
		return home.LoadReport{}, nil
	})
	serve(n, runningCall, func(_ context.Context, _, query string) (bool, error) {
		in := n.instanceOf(query, n.name)
		return in != nil && in.ctx.Err() == nil, nil
	})
	serve(n, endCall, func(_ context.Context, from, query string) (struct{}, error) {
		if in := n.instanceOf(query, from); in != nil && in.Record.AdHoc() {
			n.discard(in)
		}
		return struct{}{}, nil
	})
}

// instanceOf returns a query's instance, if the given node is its home.
func (n *Node) instanceOf(id, home string) *instance {
	if in, _ := n.instance(id); in != nil && in.Home == home {
		return in
	}
	return nil
}

// moveHere returns the reason for a refusal apart from other errors, since only the text of those crosses the network.
func (n *Node) moveHere(ctx context.Context, request MoveRequest) (refusal string, err error) {
	in, err := n.awaitInstance(ctx, request.Query)
	if err != nil {
		return "", err
	}
	running := in.stateful().home.Load()
	if running == nil {
		return "", errors.New("the query has not started")
	}
	if request.Node != "" {
		err = running.Move(ctx, request.Task, request.Node)
	}
	if err == nil && request.Unpin {
		err = running.Unpin(ctx, request.Task)
	}
	if errors.As(err, new(home.Refusal)) {
		return err.Error(), nil
	}
	return "", err
}
