package home

import (
	"encoding/json"
	"time"

	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// Member is what the home needs to know about a node.
type Member struct {
	Name, ID string
	Labels   map[string]string
	// Alive is false while it is unreachable, and Left is set once it is revoked.
	Alive, Left           bool
	OutboundOnly, Drained bool
	// Edge is set unless it is a host or an admin.
	Edge bool
	// Unnamed is set for an edge node that the catalog has no pin of the query on, so that sources would refuse it.
	Unnamed bool
	Offers  extension.Offers
}

// message is what a machine is told. An id ties an answer to the action that asked for it, and a ticket a request to its answer.
type message interface{ isMessage() }

type (
	// tick says that the deadline has come.
	tick struct{}
	// view is the state of the overlay and of the sink. It is the first message, and comes again after each change.
	view struct {
		members []Member
		maxWait bool // the query has one
		sink    sinkState
	}
	// silent says for how long a watched node has been, or with 0 that it has been heard again.
	silent struct {
		node string
		span time.Duration
	}
	// stored answers a store with what the sink now holds, whether or not that has failed.
	stored struct {
		id uint64
		protocol.StoredLayout
		err error
	}
	placed struct {
		id   uint64
		tree place.MergeTree
		err  error
	}
	reviewed struct {
		id       uint64
		proposal Proposal
	}
	// reported brings a node's report. It has an id if it was asked for, and a ticket if a source has paused.
	reported struct {
		id, ticket uint64
		from       string
		report     LoadReport
	}
	// pin moves a task to a node and keeps it there, or with no node lets it move again.
	pin struct {
		ticket     uint64
		task, node string
	}
)

type sinkState struct {
	version  uint64 // of the layout that the rest is about
	pressed  bool   // a source's spool is filling
	oversize string // why a root has stopped, if its state is too large
	snapshot bool   // the first root rests on one
}

func (tick) isMessage()     {}
func (view) isMessage()     {}
func (silent) isMessage()   {}
func (stored) isMessage()   {}
func (placed) isMessage()   {}
func (reviewed) isMessage() {}
func (reported) isMessage() {}
func (pin) isMessage()      {}

// action is what a machine asks of its driver.
type action interface{ isAction() }

type (
	// store has the sink keep a layout and put it into effect. It must be answered, however late.
	store struct {
		id     uint64
		layout *protocol.Layout
		memo   json.RawMessage
		moves  []status.Move // those that it makes
	}
	// findHost has the placer measure and choose a host for a task, and for its combiners if it may have some.
	findHost struct {
		id        uint64
		task      string
		graph     place.Query
		combiners bool
		deadline  time.Time
	}
	askReview struct {
		id       uint64
		node     string
		request  ReviewRequest
		deadline time.Time
	}
	askReport struct {
		id       uint64
		node     string
		deadline time.Time
	}
	// watch names all the nodes whose silence matters.
	watch struct{ nodes []string }
	// answer says whether a pin was refused or failed, or whether a task has moved for a paused source.
	answer struct {
		ticket uint64
		moved  bool
		err    error
	}
	// fail ends the query.
	fail struct{ reason string }
)

func (store) isAction()     {}
func (findHost) isAction()  {}
func (askReview) isAction() {}
func (askReport) isAction() {}
func (watch) isAction()     {}
func (answer) isAction()    {}
func (fail) isAction()      {}
