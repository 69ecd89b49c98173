package connectors_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	ct "github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/extension"
)

// journal is a list of lines that can be made to fail or to hang.
type journal struct {
	mu           sync.Mutex
	lines        []string
	failed, hung atomic.Bool
}

func (j *journal) Write(text []byte) (int, error) {
	for j.hung.Load() {
		time.Sleep(time.Millisecond)
	}
	if j.failed.Load() {
		return 0, errors.New("down")
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = slices.AppendSeq(j.lines, strings.Lines(string(text)))
	return len(text), nil
}

func (j *journal) add(text []byte) { _, _ = j.Write(text) }

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

func (j *journal) target(r *ct.Node, options ...string) target {
	return target{options: options, held: func() []string { return valuesOf(r, slices.Values(j.all())) }, down: j.failed.Store, hang: j.hung.Store}
}

func valuesOf(r *ct.Node, lines iter.Seq[string]) (values []string) {
	for line := range lines {
		var row struct{ V string }
		r.Must(json.Unmarshal([]byte(line), &row))
		values = append(values, row.V)
	}
	return values
}

// refusing returns a switch that takes the server behind a proxy out of reach.
func refusing(p *ct.Proxy) func(bool) {
	return func(down bool) {
		p.Refusals.Store(0)
		if down {
			p.Refusals.Store(math.MaxInt64)
			p.Cut()
		}
	}
}

// blocking returns a switch that puts a folder in a file's place.
func blocking(r *ct.Node, name string) func(bool) {
	return func(down bool) {
		if down {
			r.Rename(name, "aside")
			r.Must(os.Mkdir(r.Path(name), 0o777))
		} else {
			r.Remove(name)
			r.Rename("aside", name)
		}
	}
}

// squatting returns a switch that takes a listener's address.
func squatting(r *ct.Node, network, address string) func(bool) {
	var squatter io.Closer
	return func(down bool) {
		var err error
		switch {
		case !down:
			err = squatter.Close()
		case network == "udp":
			squatter, err = net.ListenPacket(network, address)
		default:
			squatter, err = net.Listen(network, address)
		}
		r.Must(err)
	}
}

// startNATS returns a client of a new server that has the stream S on the subject kept, and a proxy before the server.
func startNATS(r *ct.Node) (*nats.Conn, jetstream.JetStream, *ct.Proxy) {
	address := ct.FreeAddress(r.T)
	ct.StartNATS(r.T, &server.Options{Port: ct.PortOf(address), StoreDir: r.TempDir()})
	conn, err := nats.Connect(address, nats.NoReconnect(), nats.Timeout(ct.Generous))
	r.Must(err)
	r.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(ct.Generous))
	r.Must(err)
	_, err = js.CreateStream(r.Context(), jetstream.StreamConfig{
		Name: "S", Subjects: []string{"kept"}, Storage: jetstream.MemoryStorage, RePublish: &jetstream.RePublish{Source: "kept", Destination: "plain"},
	})
	r.Must(err)
	return conn, js, ct.NewProxy(r.T, address)
}

// startMQTT returns a client of a new broker, a proxy before the broker, and the broker.
func startMQTT(r *ct.Node) (mqtt.Client, *ct.Proxy, ct.NATS) {
	address := ct.FreeAddress(r.T)
	broker := ct.StartNATS(r.T, &server.Options{Port: -1, StoreDir: r.TempDir(), MQTT: server.MQTTOpts{Host: "127.0.0.1", Port: ct.PortOf(address), AckWait: ct.Generous}})
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + address).SetClientID("test").SetAutoReconnect(false))
	finish(r, client.Connect())
	r.Cleanup(func() { client.Disconnect(0) })
	return client, ct.NewProxy(r.T, address), broker
}

func finish(r *ct.Node, token mqtt.Token) {
	token.Wait()
	r.Must(token.Error())
}

// startKafka returns a new cluster with the topic t, a client that reads and writes that, and a switch that fails a request.
func startKafka(r *ct.Node, failing kmsg.Key) (*kfake.Cluster, *kgo.Client, func(bool)) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	r.Must(err)
	r.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("t"), kgo.DefaultProduceTopic("t"))
	r.Must(err)
	r.Cleanup(client.Close)
	var mend func()
	return cluster, client, func(down bool) {
		if down {
			mend = cluster.Fault(kfake.Fault{Keys: []kmsg.Key{failing}, Err: kerr.TopicAuthorizationFailed, Count: -1}).Remove
		} else {
			mend()
		}
	}
}

// targets has something for each sink to write to, by the connector's name.
func targets() map[string]func(*ct.Node) target {
	onNATS := func(options ...string) func(*ct.Node) target {
		return func(r *ct.Node) target {
			conn, _, proxy := startNATS(r)
			j := new(journal)
			_, err := conn.Subscribe("plain", func(m *nats.Msg) { j.add(m.Data) })
			r.Must(errors.Join(err, conn.FlushTimeout(ct.Generous)))
			t := j.target(r, slices.Concat(options, []string{"connector", "nats", "servers", proxy.Address})...)
			t.down, t.hang, t.exact = refusing(proxy), proxy.Hung.Store, slices.Contains(options, "stream")
			return t
		}
	}
	return map[string]func(*ct.Node) target{
		"file": func(r *ct.Node) target {
			held := func() []string { return valuesOf(r, strings.Lines(r.Content("out.jsonl"))) }
			return target{options: []string{"path", "out.jsonl"}, held: held, exact: true, down: blocking(r, "out.jsonl")}
		},
		"stdout": func(r *ct.Node) target {
			j := new(journal)
			r.Host.Stdout = j
			return j.target(r, "connector", "stdout")
		},
		"go": func(r *ct.Node) target {
			j := new(journal)
			r.Host.Sinks = map[string]extension.Sink{"f": func(_ context.Context, d extension.Delivery) error {
				var text []byte
				for _, row := range d.Rows {
					text = append(append(text, row...), '\n')
				}
				_, err := j.Write(text)
				return err
			}}
			return j.target(r, "connector", "go", "name", "f")
		},
		"webhook": func(r *ct.Node) target {
			j := new(journal)
			hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body)
				if _, err := j.Write(body); err != nil {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			}))
			r.Cleanup(hook.Close)
			return j.target(r, "connector", "webhook", "endpoint", hook.URL)
		},
		"nats":        onNATS("subject", "plain"),
		"nats stream": onNATS("subject", "kept", "stream", "S"),
		"mqtt": func(r *ct.Node) target {
			client, proxy, _ := startMQTT(r)
			j := new(journal)
			finish(r, client.Subscribe("t", 0, func(_ mqtt.Client, m mqtt.Message) { j.add(m.Payload()) }))
			t := j.target(r, "connector", "mqtt", "url", "tcp://"+proxy.Address, "topic", "t")
			t.down, t.hang = refusing(proxy), proxy.Hung.Store
			return t
		},
		"kafka": func(r *ct.Node) target {
			cluster, client, down := startKafka(r, kmsg.Produce)
			j, gate := new(journal), new(journal)
			cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				gate.add(nil)
				return nil, nil, false
			})
			held := func() []string {
				for _, record := range client.PollFetches(nil).Records() { //nolint:staticcheck // nil asks it not to wait
					j.add(record.Value)
				}
				return valuesOf(r, slices.Values(j.all()))
			}
			options := []string{"connector", "kafka", "bootstrap_servers", cluster.ListenAddrs()[0], "topic", "t"}
			return target{options: options, held: held, down: down, hang: gate.hung.Store}
		},
		"prometheus": func(r *ct.Node) target {
			address := ct.FreeAddress(r.T)
			held := func() []string { return scrapeLabels(r, address) }
			return target{options: []string{"connector", "prometheus", "address", address}, held: held, exact: true, unordered: true}
		},
	}
}

func request(r *ct.Node, method, address, body string) string {
	request, err := http.NewRequestWithContext(r.Context(), method, "http://"+address, strings.NewReader(body))
	r.Must(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	r.Must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.Fatalf("%s: %s %v", response.Status, answer, err)
	}
	return string(answer)
}

func scrapeLabels(r *ct.Node, address string) (values []string) {
	sample, unescape := regexp.MustCompile(`^out_n\{v="((?:[^"\\]|\\.)*)"\} 1\n$`), strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")
	for line := range strings.Lines(request(r, http.MethodGet, address, "")) {
		if match := sample.FindStringSubmatch(line); match != nil {
			values = append(values, unescape.Replace(match[1]))
		} else if line[0] != '#' {
			r.Errorf("it serves %q", line)
		}
	}
	return values
}

// origins has something for each source to read from, by the connector's name.
func origins() map[string]func(*ct.Node) origin {
	onSocket := func(mode string) func(*ct.Node) origin {
		return func(r *ct.Node) origin {
			address := ct.FreeAddress(r.T)
			send := func(line string) {
				conn, err := net.Dial(mode, address)
				r.Must(err)
				defer conn.Close()
				_, err = io.WriteString(conn, line)
				r.Must(err)
				// Connections have no order, so this one waits for the source to hang up.
				if stream, ok := conn.(*net.TCPConn); ok {
					r.Must(stream.CloseWrite())
					_, _ = io.Copy(io.Discard, stream)
				}
			}
			return origin{options: []string{"connector", "socket", "mode", mode, "address", address}, send: send, down: squatting(r, mode, address), atStart: true}
		}
	}
	return map[string]func(*ct.Node) origin{
		"file": func(r *ct.Node) origin {
			r.Add("in.jsonl", "")
			send := func(line string) { r.Add("in.jsonl", line) }
			return origin{options: []string{"path", "in.jsonl", "follow", "true"}, send: send, keeps: true, down: blocking(r, "in.jsonl")}
		},
		"stdin": func(r *ct.Node) origin {
			out, in := io.Pipe()
			r.Host.Stdin = out
			r.Cleanup(func() { in.Close() })
			send := func(line string) { _, _ = io.WriteString(in, line) }
			return origin{options: []string{"connector", "stdin", "follow", "true"}, send: send, keeps: true, once: true}
		},
		"go": func(r *ct.Node) origin {
			j := new(journal)
			r.Host.Sources = map[string]extension.Source{"f": j.emit}
			send := func(line string) { j.add([]byte(line)) }
			return origin{options: []string{"connector", "go", "name", "f", "follow", "true"}, send: send, keeps: true, down: j.failed.Store}
		},
		"http": func(r *ct.Node) origin {
			address := ct.FreeAddress(r.T)
			send := func(line string) { request(r, http.MethodPost, address, line) }
			return origin{options: []string{"connector", "http", "address", address}, send: send, down: squatting(r, "tcp", address), atStart: true}
		},
		"socket":     onSocket("tcp"),
		"socket udp": onSocket("udp"),
		"nats": func(r *ct.Node) origin {
			conn, _, proxy := startNATS(r)
			send := func(line string) { r.Must(conn.Publish("plain", []byte(line))) }
			return origin{options: []string{"connector", "nats", "servers", proxy.Address, "subject", "plain"}, send: send, down: refusing(proxy), hang: proxy.Hung.Store}
		},
		"nats stream": func(r *ct.Node) origin {
			_, js, proxy := startNATS(r)
			send := func(line string) {
				_, err := js.Publish(r.Context(), "kept", []byte(line))
				r.Must(err)
			}
			options := []string{"connector", "nats", "servers", proxy.Address, "stream", "S"}
			return origin{options: options, send: send, keeps: true, down: refusing(proxy), hang: proxy.Hung.Store}
		},
		"mqtt": func(r *ct.Node) origin {
			client, proxy, broker := startMQTT(r)
			send := func(line string) { finish(r, client.Publish("t", 1, false, line)) }
			options := []string{"connector", "mqtt", "url", "tcp://" + proxy.Address, "topic", "t"}
			return origin{options: options, send: send, keeps: true, down: refusing(proxy), hang: proxy.Hung.Store, awaitGone: broker.AwaitNoSubscriber}
		},
		"kafka": func(r *ct.Node) origin {
			cluster, client, down := startKafka(r, kmsg.ListOffsets)
			client.PauseFetchTopics("t")
			send := func(line string) { r.Must(client.ProduceSync(r.Context(), kgo.StringRecord(line)).FirstErr()) }
			return origin{options: []string{"connector", "kafka", "bootstrap_servers", cluster.ListenAddrs()[0], "topic", "t"}, send: send, keeps: true, down: down}
		},
	}
}

// emit is a registered source of the journal's lines.
func (j *journal) emit(ctx context.Context, in extension.Input) error {
	next, _ := strconv.Atoi(string(in.Position))
	if in.Position == nil && in.Latest {
		next = len(j.all())
	}
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if j.failed.Load() {
			return errors.New("down")
		}
		for _, line := range j.all()[next:] {
			next++
			if err := in.Emit([]byte(line), []byte(strconv.Itoa(next))); err != nil {
				return err
			}
		}
	}
	return nil
}
