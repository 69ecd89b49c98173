package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// node is a membership with its transport. It answers each message on a link in no hurry, as a sink does with a release.
type node struct{ *Membership }

func startNode(c transport.Config, labels map[string]string) (*node, error) {
	c.Accept = func(conn *link.Conn) {
		for m, err := conn.Receive(context.Background()); err == nil; m, err = conn.Receive(context.Background()) {
			_ = conn.SendWithin(context.Background(), m[:min(len(m), 20)], 15*time.Second)
		}
	}
	t, err := transport.Open(c)
	if err != nil {
		return nil, err
	}
	t.Serve("echo", func(_ context.Context, from string, request []byte) ([]byte, error) {
		return append([]byte(from+":"), request...), nil
	})
	m, err := New(Config{Identity: c.Identity, Catalog: c.Catalog, Transport: t, Labels: labels, Log: c.Log})
	if err == nil {
		m.Start()
	}
	return &node{m}, err
}

func (n *node) Close() {
	n.Membership.Close()
	n.transport.Close()
}

func (n *node) Abort() {
	n.transport.Abort()
	n.Close()
}

// overlay runs nodes on an emulated network, in fake time.
type overlay struct {
	*testing.T
	net      *emulate.Net
	dir      string
	specs    []emulate.Node
	nodes    map[string]*node
	versions map[string]transport.Versions
	wrap     func(name string, n network.Network) network.Network
}

// emulated runs a test on the nodes of an overlay file. None has an identity yet.
func emulated(t *testing.T, file string, test func(o *overlay)) {
	t.Helper()
	parsed, err := emulate.ParseOverlay("test.yaml", []byte(file), nil)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		o := &overlay{T: t, net: emulate.New(parsed, 1), dir: t.TempDir(), specs: parsed.Nodes, nodes: map[string]*node{}}
		defer func() {
			for _, m := range o.nodes {
				m.Abort()
			}
			o.net.Close()
			time.Sleep(time.Minute) // memberlist does not wait for its timers
		}()
		test(o)
	})
}

// running is emulated with every node provisioned and started.
func running(t *testing.T, file string, test func(o *overlay)) {
	t.Helper()
	emulated(t, file, func(o *overlay) {
		o.startAll()
		test(o)
	})
}

// manyNodes lists count nodes for an overlay file.
func manyNodes(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "{name: n%02d}, ", i)
	}
	return text.String()
}

func (o *overlay) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *overlay) refused(err error, want string) {
	o.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		o.Fatalf("got error %v, want one with %q", err, want)
	}
}

func (o *overlay) folder(name string) string { return filepath.Join(o.dir, name) }

func (o *overlay) profile(name string) identity.Profile {
	for _, n := range o.specs {
		if n.Name == name {
			return identity.Profile{Name: name, Labels: n.Labels, OutboundOnly: n.OutboundOnly, Address: o.net.Address(name)}
		}
	}
	panic("no node " + name)
}

func (o *overlay) startAll() {
	var dirs []string
	var profiles []identity.Profile
	for _, n := range o.specs {
		dirs, profiles = append(dirs, o.folder(n.Name)), append(profiles, o.profile(n.Name))
	}
	o.must(Provision(dirs, profiles))
	for _, n := range o.specs {
		o.start(n.Name)
	}
}

func (o *overlay) found(name string) *node {
	_, err := identity.Found(o.folder(name), o.profile(name))
	o.must(err)
	return o.start(name)
}

func (o *overlay) join(name, token string) *node {
	o.Helper()
	_, err := Join(o.Context(), o.net.Node(name), o.folder(name), token, o.profile(name))
	o.must(err)
	return o.start(name)
}

func (o *overlay) token(admin bool, labels map[string]string) string {
	trust := identity.Edge
	if admin {
		trust = identity.Admin
	}
	token, err := o.nodes["hq"].Token(time.Hour, trust, labels)
	o.must(err)
	return token
}

func (o *overlay) start(name string) *node { return o.startOn(name, name) }

// startOn runs a node's folder on a host, with that host's address and labels.
func (o *overlay) startOn(name, host string) *node {
	o.Helper()
	o.net.Apply(emulate.Event{Node: host, State: emulate.Up})
	id, err := identity.Load(o.folder(name))
	o.must(err)
	records, err := catalog.Open(o.folder(name), id)
	o.must(err)
	p, sockets := o.profile(host), o.net.Node(host)
	if o.wrap != nil {
		sockets = o.wrap(name, sockets)
	}
	m, err := startNode(transport.Config{
		Identity: id, Catalog: records, Network: sockets, Listen: p.Address, Versions: o.versions[name], OutboundOnly: p.OutboundOnly,
		Log: slog.New(slog.NewTextHandler(o.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})).With("node", name),
	}, p.Labels)
	o.must(err)
	o.nodes[name] = m
	return m
}

// crash cuts a node's power, so its peers hear nothing.
func (o *overlay) crash(name string) {
	o.net.Apply(emulate.Event{Node: name, State: emulate.Down})
	o.nodes[name].Abort()
	delete(o.nodes, name)
}

func (o *overlay) link(a, b, state string) {
	o.net.Apply(emulate.Event{Between: [2]string{a, b}, State: state})
}

func (o *overlay) within(limit time.Duration, what string, holds func() bool) {
	o.Helper()
	for began := time.Now(); !holds(); time.Sleep(limit / 100) {
		if time.Since(began) > limit {
			o.Fatalf("not within %s: %s", limit, what)
		}
	}
}

// echo calls a node, and returns how long that took.
func (o *overlay) echo(from, to string) time.Duration {
	o.Helper()
	began := time.Now()
	reply, err := o.nodes[from].transport.Call(o.Context(), to, "echo", []byte("hello"))
	if err != nil || string(reply) != from+":hello" {
		o.Fatalf("%s called %s, and got %q, %v", from, to, reply, err)
	}
	return time.Since(began)
}

// dial returns a link that has reached its peer.
func (o *overlay) dial(from, to string) *link.Conn {
	o.Helper()
	conn := o.nodes[from].transport.Links().Dial(to, link.Options{})
	o.must(conn.Send(o.Context(), []byte("hello")))
	_, err := conn.Receive(o.Context())
	o.must(err)
	return conn
}

// reconnected opens a link, and returns a test of whether it has learnt that its peer restarted.
func (o *overlay) reconnected(at, to string) func() bool {
	conn := o.dial(at, to)
	time.Sleep(2 * time.Minute)
	return func() bool {
		ctx, cancel := context.WithCancel(o.Context())
		cancel()
		_, err := conn.Receive(ctx)
		return errors.Is(err, link.ErrClosed)
	}
}

func (o *overlay) relays(from, to string) []string {
	return o.nodes[from].transport.Relays(to)
}

func (o *overlay) allSee(name string, want State) bool {
	for observer, m := range o.nodes {
		if member, _ := m.Member(name); observer != name && member.State != want {
			return false
		}
	}
	return true
}

func (o *overlay) allAlive() bool {
	for name := range o.nodes {
		if !o.allSee(name, Alive) {
			return false
		}
	}
	return true
}

// steady fails if any node's view of the members changes during a time, or some node is not alive.
func (o *overlay) steady(d time.Duration) {
	o.Helper()
	changed := map[string]<-chan struct{}{}
	for name, m := range o.nodes {
		changed[name] = m.Changed()
	}
	time.Sleep(d)
	for name, m := range o.nodes {
		select {
		case <-changed[name]:
			var states []string
			for _, member := range m.Members() {
				if member.State != Alive {
					states = append(states, member.Name)
				}
			}
			o.Fatalf("the members changed, as %s sees them; now not alive: %v", name, states)
		default:
		}
	}
	if !o.allAlive() {
		o.Fatal("not every node is alive")
	}
}

func (o *overlay) allHold(name string, size int) bool {
	for _, m := range o.nodes {
		if record, ok := m.catalog.Get("definition", name); !ok || len(record.Value) != size {
			return false
		}
	}
	return true
}

func (o *overlay) define(at, name string, size int) {
	o.Helper()
	o.must(o.nodes[at].catalog.Put(catalog.Change{Kind: "definition", Name: name, Value: make([]byte, size)}))
}
