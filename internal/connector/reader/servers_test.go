package reader

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/store"
)

const password = "s3cr3t-value"

// newNode is a rig with a store, and the secret PASSWORD.
func newNode(t *testing.T) *rig {
	r := newRig(t)
	r.host.Secret = func(name string) (string, error) {
		if name != "PASSWORD" {
			return "", errors.New("no secret " + name)
		}
		return password + "\n", nil
	}
	r.boot()
	t.Cleanup(r.halt)
	return r
}

func (r *rig) boot() {
	var err error
	r.host.Store, err = store.Open(r.path("store"), false)
	r.must(err)
	r.hub = NewHub(r.host)
}

func (r *rig) halt() {
	r.hub.Close()
	r.host.Store.Close()
}

// lastPort has each test's ports differ from every other's.
var lastPort atomic.Int32

// freeAddress is below the ports that the system hands out, so it stays free while a server is restarted.
func freeAddress(t *testing.T) string {
	lastPort.CompareAndSwap(0, 10_000+rand.Int32N(15_000))
	for range 100 {
		if port := int(lastPort.Add(1)); canBind(port) {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
	t.Fatal("no port is free")
	return ""
}

// canBind does not listen. A process that another test is starting holds a copy of the socket for a moment, and a copy
// that listened would keep the port from its server.
func canBind(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket) //nolint:errcheck // nothing was written
	syscall.CloseOnExec(socket)
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

func portOf(address string) int {
	_, port, _ := net.SplitHostPort(address)
	n, _ := strconv.Atoi(port)
	return n
}

// pushed is a JSON source whose one column is v.
func pushed(more ...string) spec.Source {
	return spec.Source{Name: "s", Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: options(more...)}
}

func row(v string) string { return fmt.Sprintf(`{"v":%q}`, v) }

func (t *tap) connected() *tap {
	t.Helper()
	t.until("a connection", func() bool { return t.Condition().State != Disconnected })
	return t
}

func (t *tap) disconnected() {
	t.Helper()
	t.until("an outage", func() bool { return t.Condition().State == Disconnected && t.Condition().Detail != connecting })
}

func textRows(values []string) *batch.Batch {
	rows := batch.New(batch.Schema{{Name: "v", Type: batch.Text}})
	for _, v := range values {
		rows.Columns[0].AppendString(v)
		rows.Len++
	}
	return rows
}

// send writes values through a sink, as one delivery.
func (r *rig) send(sink spec.Options, id string, values ...string) {
	r.Helper()
	schema := batch.Schema{{Name: "v", Type: batch.Text}}
	rows := textRows(values)
	out, err := connector.OpenSink(r.host, spec.Sink{Name: "out", Options: sink}, schema)
	r.must(err)
	defer out.Close()
	r.must(out.Write(r.Context(), connector.Delivery{ID: id, Batches: func(yield func(*batch.Batch, error) bool) { yield(rows, nil) }}))
}

// startNATS starts a server with JetStream, and returns a function that stops it.
func startNATS(t *testing.T, o *server.Options) (stop func()) {
	o.ServerName, o.Host, o.JetStream, o.NoLog, o.NoSigs = "broker", "127.0.0.1", true, true, true
	s, err := server.NewServer(o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	stop = func() { s.Shutdown(); s.WaitForShutdown() }
	if t.Cleanup(stop); !s.ReadyForConnections(generous) {
		t.Fatal("the NATS server did not start")
	}
	return stop
}

// broker is an MQTT broker that forgets all when it is stopped.
type broker struct {
	*testing.T
	address string
	// ackWait is how long NATS waits before it sends a message again, even to a client that has come back.
	ackWait time.Duration
	start   func()
	stop    func()
}

// onEachBroker runs a test against NATS's MQTT listener, and against mosquitto if it is installed.
func onEachBroker(t *testing.T, test func(*rig, *broker)) {
	t.Run("nats", func(t *testing.T) {
		t.Parallel()
		b := &broker{T: t, address: freeAddress(t), ackWait: generous}
		b.start = func() {
			b.stop = startNATS(t, &server.Options{Port: -1, StoreDir: t.TempDir(), MQTT: server.MQTTOpts{Host: "127.0.0.1", Port: portOf(b.address), AckWait: b.ackWait}})
		}
		b.start()
		test(newNode(t), b)
	})
	t.Run("mosquitto", func(t *testing.T) {
		t.Parallel()
		r := newNode(t)
		test(r, startMosquitto(r, ""))
	})
}

// startMosquitto skips the test if mosquitto is not installed.
func startMosquitto(r *rig, config string) *broker {
	if _, err := exec.LookPath("mosquitto"); err != nil {
		r.Skip("mosquitto is not on PATH")
	}
	b := &broker{T: r.T, address: freeAddress(r.T)}
	// Started by root, it would change to a user who cannot read the test's files.
	r.add("mosquitto.conf", fmt.Sprintf("user root\nlistener %d 127.0.0.1\nallow_anonymous true\nmax_queued_messages 10000\n%s\n", portOf(b.address), config))
	b.start = func() {
		process := exec.Command("mosquitto", "-c", r.path("mosquitto.conf"))
		r.must(process.Start())
		b.stop = func() { _, _ = process.Process.Kill(), process.Wait() }
		r.Cleanup(b.stop)
		b.client("probe", true).Disconnect(1000)
	}
	b.start()
	return b
}

// natsWithWebSocket speaks MQTT over WebSocket at an address.
func natsWithWebSocket(t *testing.T, address string) *server.Options {
	return &server.Options{
		Port: -1, StoreDir: t.TempDir(), MQTT: server.MQTTOpts{Host: "127.0.0.1", Port: -1},
		Websocket: server.WebsocketOpts{Host: "127.0.0.1", Port: portOf(address), NoTLS: true},
	}
}

func (b *broker) options(more ...string) []string {
	return append([]string{"connector", "mqtt", "url", "tcp://" + b.address, "topic", "fridge/+"}, more...)
}

func (b *broker) client(id string, clean bool) mqtt.Client {
	for deadline := time.Now().Add(generous); ; time.Sleep(10 * time.Millisecond) {
		c := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + b.address).SetClientID(id).SetCleanSession(clean).SetAutoReconnect(false))
		if token := c.Connect(); token.Wait() && token.Error() == nil {
			return c
		} else if time.Now().After(deadline) {
			b.Fatal(token.Error())
		}
	}
}
