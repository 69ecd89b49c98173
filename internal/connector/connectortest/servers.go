package connectortest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

func (t *Query) AwaitValue(v string) {
	t.Helper()
	t.Until(v, func() bool { return len(t.Values) > 0 && t.Values[len(t.Values)-1] == v })
}

const Password = "s3cr3t-value"

// NewNode is a node with a store, and the secret PASSWORD.
func NewNode(t *testing.T) *Node {
	r := NewFolder(t)
	r.Host.Secret = func(name string) (string, error) {
		if name != "PASSWORD" {
			return "", errors.New("no secret " + name)
		}
		return Password + "\n", nil
	}
	r.Boot()
	t.Cleanup(r.Halt)
	return r
}

func (r *Node) Boot() {
	var err error
	r.Host.Store, err = store.Open(store.Config{Dir: r.Path("store"), Throwaway: true})
	r.Must(err)
	r.Readers = connectors.NewReaders(r.Host)
}

func (r *Node) Halt() {
	r.Readers.Close()
	r.Host.Store.Close()
}

// FreeAddress is below the ports that the system hands out, so it stays free while a server is restarted. No test, in
// this process or another, gets it again: the process claims it by binding a UDP port above it, which it keeps to its end.
func FreeAddress(t *testing.T) string {
	const first, count = 10_000, 10_000
	for range 1000 {
		port := first + rand.IntN(count)
		if _, err := bind(syscall.SOCK_DGRAM, port+count); err == nil && isFree(port) {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
	t.Fatal("no port is free")
	return ""
}

// AwaitFree waits until a port that was closed can be opened again. A process that another test is starting holds a copy
// of every socket for a moment.
func AwaitFree(t *testing.T, port int) {
	Eventually(t, fmt.Sprint("the port ", port), func() bool { return isFree(port) })
}

// Eventually waits for what must come to hold.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Generous); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

// isFree does not listen, since a copy of its own socket would then keep the port from its server.
func isFree(port int) bool {
	socket, err := bind(syscall.SOCK_STREAM, port)
	return err == nil && syscall.Close(socket) == nil
}

func bind(kind, port int) (socket int, err error) {
	if socket, err = syscall.Socket(syscall.AF_INET, kind, 0); err != nil {
		return 0, err
	}
	if syscall.CloseOnExec(socket); kind == syscall.SOCK_STREAM {
		err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err = errors.Join(err, syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})); err != nil {
		_ = syscall.Close(socket)
	}
	return socket, err
}

func PortOf(address string) int {
	_, port, _ := net.SplitHostPort(address)
	n, _ := strconv.Atoi(port)
	return n
}

// Pushed is a JSON source whose one column is v.
func Pushed(more ...string) spec.Source {
	return spec.Source{Name: "s", Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: Options(more...)}
}

func Row(v string) string { return fmt.Sprintf(`{"v":%q}`, v) }

func (t *Query) Connected() *Query {
	t.Helper()
	t.Until("a connection", func() bool { return t.Condition().State != reader.Disconnected })
	return t
}

func (t *Query) Disconnected() {
	t.Helper()
	t.Until("an outage", func() bool {
		return t.Condition().State == reader.Disconnected && t.Condition().Detail != reader.Connecting
	})
}

func textRows(values []string) *batch.Batch {
	rows := batch.New(batch.Schema{{Name: "v", Type: batch.Text}})
	for _, v := range values {
		rows.Columns[0].AppendString(v)
		rows.Len++
	}
	return rows
}

// Send writes values through a sink, as one delivery.
func (r *Node) Send(sink spec.Options, id string, values ...string) {
	r.Helper()
	schema := batch.Schema{{Name: "v", Type: batch.Text}}
	rows := textRows(values)
	out, err := connectors.OpenSink(r.Host, spec.Sink{Name: "out", Options: sink}, schema)
	r.Must(err)
	defer out.Close()
	r.Must(out.Write(r.Context(), connector.Delivery{ID: id, Batches: func(yield func(*batch.Batch, error) bool) { yield(rows, nil) }}))
}

// NATS is a server with JetStream.
type NATS struct {
	t      *testing.T
	server *server.Server
}

// StartNATS starts a server whose own timeouts outlast any pause of the machine.
func StartNATS(t *testing.T, o *server.Options) NATS {
	o.AuthTimeout, o.WriteDeadline, o.MQTT.JSAPITimeout = Generous.Seconds(), Generous, Generous
	o.ServerName, o.Host, o.JetStream, o.NoLog, o.NoSigs = "broker", "127.0.0.1", true, true, true
	for _, port := range []int{o.Port, o.MQTT.Port, o.Websocket.Port} {
		AwaitFree(t, max(port, 0))
	}
	s, err := server.NewServer(o)
	Must(t, err)
	s.Start()
	n := NATS{t, s}
	if t.Cleanup(n.Stop); !s.ReadyForConnections(Generous) {
		t.Fatal("the NATS server did not start")
	}
	return n
}

func (n NATS) Stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

// AwaitNoSubscriber waits until the server has seen its MQTT subscribers go. Until then it sends to them, and does not
// send those messages again before AckWait.
func (n NATS) AwaitNoSubscriber() {
	n.t.Helper()
	Eventually(n.t, "the subscribers to go", func() bool {
		found, err := n.server.Jsz(&server.JSzOptions{Accounts: true, Streams: true, Consumer: true})
		Must(n.t, err)
		for _, stream := range found.AccountDetails[0].Streams {
			if stream.Name == "$MQTT_msgs" {
				return !slices.ContainsFunc(stream.Consumer, func(c *server.ConsumerInfo) bool { return c.PushBound })
			}
		}
		return false
	})
}

// The kinds of record in a stored inbox.
const (
	InboxState   store.Kind = 2
	inboxCursors store.Kind = 3
)

// PlantInbox stores an inbox of the source s as the first release did, for the feed with a key. It returns its id.
func (r *Node) PlantInbox(key string, state []byte) string {
	const id = "PLANTEDINBOX2345"
	sum := sha256.Sum256([]byte(key))
	log, err := r.Host.Store.Log(fmt.Sprintf("inbox/s/%x", sum[:6]))
	r.Must(err)
	cursors := wire.Writer{Data: []byte{1}}
	cursors.Text(id)
	_, err = log.Append(store.Record{Kind: inboxCursors, Data: cursors.Data}, store.Record{Kind: InboxState, Data: state})
	r.Must(err)
	return id
}

// InboxLog returns the log of the node's only inbox.
func (r *Node) InboxLog() *store.Log {
	log, err := r.Host.Store.Log(r.Host.Store.Names()[0])
	r.Must(err)
	return log
}
