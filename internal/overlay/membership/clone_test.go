package membership

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// withSpare runs the nodes of a list, and leaves one more host, spare, free.
func withSpare(t *testing.T, nodes, spare, links string, test func(o *overlay)) {
	t.Helper()
	emulated(t, `{defaults: {rtt: 40ms}, nodes: [`+nodes+`, {name: spare, `+spare+`}], links: [`+links+`]}`, func(o *overlay) {
		all := o.specs
		o.specs = all[:len(all)-1]
		o.startAll()
		o.specs = all
		time.Sleep(time.Minute)
		test(o)
	})
}

// startCopy runs a copy of a node's folder on a host, as a restart does, and returns what Enter said.
func (o *overlay) startCopy(name, host string) (*node, error) {
	o.Helper()
	o.net.Apply(emulate.Event{Node: host, State: emulate.Up})
	dir := o.TempDir()
	o.must(os.CopyFS(dir, os.DirFS(o.folder(name))))
	id, err := identity.Load(dir)
	o.must(err)
	records, err := catalog.Open(dir, id)
	o.must(err)
	p := o.profile(host)
	t, err := transport.Open(transport.Config{
		Identity: id, Catalog: records, Network: o.net.Node(host), Listen: p.Address, OutboundOnly: p.OutboundOnly, Restarted: true,
	})
	o.must(err)
	m, err := New(Config{Identity: id, Catalog: records, Transport: t})
	o.must(err)
	m.Start()
	o.nodes["copy"] = &node{m}
	return o.nodes["copy"], m.Enter(o.Context())
}

func (o *overlay) dropCopy() {
	o.nodes["copy"].Abort()
	delete(o.nodes, "copy")
}

func (n *node) dismissed() bool {
	select {
	case <-n.transport.Dismissed():
		return true
	default:
		return false
	}
}

func TestCloneIsRefusedBeforeItStarts(t *testing.T) {
	const outbound = "outbound_only: true"
	down := func(a, b string) string { return "{between: [" + a + ", " + b + "], state: down}, " }
	for name, c := range map[string]struct{ nodes, spare, links string }{
		"listening":                       {"{name: hq}, {name: a}", "", ""},
		"through a peer":                  {"{name: hq}, {name: a}", "", down("a", "spare")},
		"an outbound-only copy":           {"{name: hq}, {name: a}", outbound, down("a", "spare")},
		"both outbound-only":              {"{name: hq}, {name: b}, {name: a, " + outbound + "}", outbound, ""},
		"at a peer that is not a sponsor": {"{name: b}, {name: hq}, {name: c}, {name: a, " + outbound + "}", outbound, down("a", "c") + down("spare", "b") + down("spare", "hq")},
		"at a peer that needs a relay":    {"{name: hq}, {name: b}, {name: a}", "", down("a", "b") + down("spare", "hq") + down("spare", "a")},
		"the only node that listens":      {"{name: a}, {name: hq, " + outbound + "}", "", ""},
		"in a large overlay":              {manyNodes(smallOverlay) + "{name: hq}, {name: a}", "", down("a", "spare")},
		"outbound-only in a large one":    {manyNodes(smallOverlay) + "{name: hq}, {name: a, " + outbound + "}", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			withSpare(t, c.nodes, c.spare, c.links, func(o *overlay) {
				broken, changed := o.reconnected("hq", "a"), o.nodes["hq"].Changed()
				before, _ := o.nodes["hq"].catalog.State()
				for range 2 {
					if _, err := o.startCopy("a", "spare"); !errors.Is(err, transport.ErrClone) {
						o.Fatalf("the copy started with %v", err)
					}
					o.dropCopy()
				}
				o.steady(time.Minute)
				o.echo("hq", "a")
				select {
				case <-changed:
					o.Error("the members changed")
				default:
				}
				if after, _ := o.nodes["hq"].catalog.State(); after != before || broken() || o.nodes["a"].dismissed() {
					o.Errorf("the first copy was disturbed: its link broke: %t, and the catalog changed: %t", broken(), after != before)
				}
				if clone := o.nodes["a"].transport.LastClone(); clone.From == "" {
					o.Error("the first copy knows of no clone")
				}
			})
		})
	}
}

func TestCloneThatBeganOfflineIsRefusedWhenItConnects(t *testing.T) {
	withSpare(t, "{name: hq}, {name: a}", "", "{between: [spare, hq], state: down}, {between: [spare, a], state: down}", func(o *overlay) {
		clone, err := o.startCopy("a", "spare")
		o.must(err)
		// The copy that is connected stays, though the other has now run for longer.
		o.crash("a")
		o.start("a")
		broken := o.reconnected("hq", "a")
		o.link("spare", "hq", emulate.Up)
		o.within(time.Minute, "the clone's dismissal", clone.dismissed)
		o.dropCopy()
		o.echo("hq", "a")
		if a, _ := o.nodes["hq"].catalog.Member("a"); broken() || o.nodes["a"].dismissed() || a.Site.Address != o.net.Address("a") {
			o.Errorf("the first copy was disturbed, and is listed at %s", a.Site.Address)
		}
	})
}

func TestOneCopyStaysWhenAPartitionHeals(t *testing.T) {
	withSpare(t, "{name: hq}, {name: b}, {name: a}", "", "", func(o *overlay) {
		divide := func(state string) {
			for _, one := range []string{"hq", "a"} {
				o.link(one, "b", state)
				o.link(one, "spare", state)
			}
		}
		divide(emulate.Down)
		time.Sleep(time.Minute)
		clone, err := o.startCopy("a", "spare")
		o.must(err)
		time.Sleep(time.Minute)
		divide(emulate.Up)
		o.within(time.Minute, "the clone's dismissal", clone.dismissed)
		o.dropCopy()
		o.within(3*time.Minute, "the first copy's address", func() bool {
			a, _ := o.nodes["b"].catalog.Member("a")
			return a.Site.Address == o.net.Address("a")
		})
		o.echo("b", "a")
	})
}

func TestRestartAfterAPowerCutIsNoClone(t *testing.T) {
	for _, kind := range []string{"", "outbound_only: true"} {
		for host, limit := range map[string]time.Duration{"a": time.Second, "spare": 6 * time.Second} {
			withSpare(t, "{name: hq}, {name: b}, {name: a, "+kind+"}", kind, "", func(o *overlay) {
				o.crash("a")
				began := time.Now()
				restarted, err := o.startCopy("a", host)
				o.must(err)
				if took := time.Since(began); took > limit {
					o.Errorf("starting on %s (%s) took %s", host, kind, took)
				}
				time.Sleep(time.Minute)
				if _, err := o.nodes["b"].transport.Reach(o.Context(), "a"); err != nil || restarted.dismissed() {
					o.Errorf("on %s (%s) it was dismissed, or not reached: %v", host, kind, err)
				}
			})
		}
	}
}
