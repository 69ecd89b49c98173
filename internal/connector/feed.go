package connector

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// Patience is how long a connector waits for a server to answer.
const Patience = 30 * time.Second

// ErrFull means that an inbox has no room.
var ErrFull = errors.New("the source's inbox is full")

// Feed is a push connector: it takes messages as they come, and stores them in an inbox.
type Feed interface {
	// Key says where the messages come from. Feeds with the same key may carry on each other's inbox.
	Key() string
	// Pausable reports whether the senders can be made to wait.
	Pausable() bool
	// Run listens or subscribes until ctx ends or there is a fault. The caller then runs it again.
	Run(ctx context.Context, host *Host, inbox Inbox) error
}

// Subscriber is a feed that has a lasting session on a server.
type Subscriber interface {
	// Resumes reports whether the feed can carry on the session of an inbox with this state, though its key differs.
	Resumes(state []byte) bool
	// Leave ends the session of an inbox that is removed, but for what the node's other feeds use of it.
	Leave(ctx context.Context, host *Host, inbox Inbox, others []Feed) error
}

// Inbox is the durable queue behind a feed. It is safe for concurrent use.
type Inbox interface {
	// ID is random, and lasts as long as the inbox.
	ID() string
	// State is that of the last envelope that had one.
	State() []byte
	// Up says that the feed is listening.
	Up()
	// CaughtUp takes the place of Up for a feed that reads from a server. It says that the server has answered something
	// sent at this time, and that all which came before the answer is stored. The source is quiet only up to then.
	CaughtUp(at time.Time)
	// Asked signals that a reader waits for a later CaughtUp.
	Asked() <-chan struct{}
	// Warn says what is amiss for as long as the feed runs.
	Warn(text string)
	// Put returns once an envelope is durable. It waits for room, and returns ErrFull if ctx ends first; where there is
	// room, it stores the envelope whatever ctx says.
	Put(ctx context.Context, p Envelope) error
}

// Envelope is stored whole or not at all.
type Envelope struct {
	Messages [][]byte
	// Topics has each message's topic or subject, or is empty.
	Topics []string
	// Senders accounts for all the messages, in order, or is empty.
	Senders []Sender
	// Dropped counts the messages that were lost just before these.
	Dropped int64
	// Gap, if not empty, says why messages never reached the feed. GapSize is their number, or 0 if that is unknown.
	Gap     string
	GapSize int64
	// Repeats counts the messages that the feed may have stored before.
	Repeats int64
	// State, if not nil, is what the feed needs in order to resume after these messages.
	State []byte
}

// Sender says who sent a run of messages: the peer's IP address, and for HTTP the path that it asked for.
type Sender struct {
	Messages   int
	Peer, Path string
}

// PeerOf returns a remote address without its port.
func PeerOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // a Unix socket has no peer to name
	return host
}

const (
	// MailboxBytes bounds what a feed holds in memory while its last envelope is being stored.
	MailboxBytes = 4 << 20
	receiptBytes = 64
)

// Mailbox gathers messages that come one at a time into envelopes, so that many share a write to disk.
type Mailbox[Receipt any] struct {
	mu       sync.Mutex
	changed  sync.Cond
	envelope Envelope
	receipts []Receipt
	bytes    int
	closed   bool
}

func NewMailbox[Receipt any]() *Mailbox[Receipt] {
	m := &Mailbox[Receipt]{}
	m.changed.L = &m.mu
	return m
}

// Add takes a message. When the mailbox is full it waits, or else counts the message as dropped.
func (m *Mailbox[Receipt]) Add(message []byte, receipt Receipt, wait bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for wait && m.bytes >= MailboxBytes && !m.closed {
		m.changed.Wait()
	}
	if m.closed {
		return
	} else if m.bytes >= MailboxBytes {
		m.envelope.Dropped++
		return
	}
	m.envelope.Messages, m.receipts = append(m.envelope.Messages, message), append(m.receipts, receipt)
	m.bytes += len(message) + receiptBytes
	m.changed.Broadcast()
}

// Note passes on a receipt that has no message, in its place among the others. It does not wait.
func (m *Mailbox[Receipt]) Note(receipt Receipt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.receipts, m.bytes = append(m.receipts, receipt), m.bytes+receiptBytes
		m.changed.Broadcast()
	}
}

func (m *Mailbox[Receipt]) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.changed.Broadcast()
}

// Drain passes envelopes to store until that fails or ctx ends, and then closes the mailbox. What it holds when ctx ends
// is still passed on.
func (m *Mailbox[Receipt]) Drain(ctx context.Context, store func(Envelope, []Receipt) error) error {
	defer context.AfterFunc(ctx, m.Close)()
	defer m.Close()
	for {
		m.mu.Lock()
		for m.bytes == 0 && !m.closed {
			m.changed.Wait()
		}
		envelope, receipts, last := m.envelope, m.receipts, m.closed
		m.envelope, m.receipts, m.bytes = Envelope{}, nil, 0
		m.changed.Broadcast()
		m.mu.Unlock()
		if len(receipts) > 0 {
			if err := store(envelope, receipts); err != nil {
				return err
			}
		}
		if last {
			return context.Cause(ctx)
		}
	}
}
