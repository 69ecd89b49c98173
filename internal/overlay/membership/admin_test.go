package membership

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const fourNodes = `{defaults: {rtt: 40ms}, nodes: [{name: hq}, {name: a, labels: {role: hq, rack: "7"}}, {name: b}, {name: c}]}`

func (o *overlay) tryJoin(host, name, token string) error {
	p := o.profile(host)
	p.Name, p.Admin = name, true
	_, err := Join(o.Context(), o.net.Node(host), o.folder(host), token, p)
	return err
}

func TestTokenDecidesLabelsAndAdmin(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		hq := o.found("hq")
		token := o.token(false, map[string]string{"role": "shop"})
		o.must(o.tryJoin("a", "a", token))
		a := o.start("a")
		o.join("b", token)
		o.within(time.Second, "everyone knows everyone", o.allAlive)
		if member, _ := o.nodes["b"].Member("a"); member.Admin || !maps.Equal(member.Labels, map[string]string{"role": "shop", "rack": "7"}) {
			o.Errorf("a is %+v", member)
		}
		_, err := a.Token(time.Hour, identity.Edge, nil)
		for _, err := range []error{err, a.Revoke("b"), a.catalog.Put(catalog.Change{Kind: "definition", Name: "q"})} {
			if !errors.Is(err, identity.ErrNotAdmin) {
				o.Errorf("a node that is no admin got %v", err)
			}
		}

		changed := hq.Changed()
		o.crash("a")
		o.specs[1].Labels = map[string]string{"role": "hq", "rack": "8"}
		o.start("a")
		<-changed
		if member, _ := hq.Member("a"); !maps.Equal(member.Labels, map[string]string{"role": "shop", "rack": "8"}) {
			o.Errorf("after a restart the labels are %v", member.Labels)
		}
	})
}

func TestAnyAdminHonoursAToken(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		o.found("hq")
		o.join("a", o.token(true, nil))
		token := o.token(false, nil)
		o.crash("hq")
		o.join("b", token)
		o.start("hq")
		o.echo("b", "hq")

		token = o.token(false, nil)
		o.must(o.nodes["a"].Revoke("hq"))
		o.crash("hq")
		o.refused(o.tryJoin("c", "c", token), "a node that was revoked")
	})
}

func TestJoinRefusals(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		o.found("hq")
		token := o.token(false, nil)
		o.refused(o.tryJoin("a", "hq", token), "`weir revoke hq`")
		o.refused(o.tryJoin("a", "../up", token), "cannot name a node")
		o.refused(o.tryJoin("a", "a", token[:len(token)-4]), "cut short")
		o.refused(o.tryJoin("hq", "other", token), "already belongs to a node")

		// Another overlay now answers at the token's address.
		o.crash("hq")
		_, err := identity.Found(o.folder("c"), o.profile("c"))
		o.must(err)
		o.startOn("c", "hq")
		o.refused(o.tryJoin("a", "a", token), "another overlay")
		o.nodes["c"].Abort()

		time.Sleep(time.Hour)
		o.refused(o.tryJoin("a", "a", token), "expired")
		o.start("hq")
		o.refused(o.tryJoin("a", "a", token), "expired")
		if _, err := identity.Load(o.folder("a")); !errors.Is(err, fs.ErrNotExist) {
			o.Errorf("a refused node has an identity: %v", err)
		}
	})
}

func TestJoinThatWasCutShortCanBeRepeated(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		hq := o.found("hq")
		obstacle := filepath.Join(o.folder("a"), "identity.json.new")
		o.must(os.MkdirAll(obstacle, 0o700))
		o.refused(o.tryJoin("a", "a", o.token(false, nil)), "identity.json")
		admitted, _ := hq.Member("a")
		o.must(os.Remove(obstacle))
		if id := o.join("a", o.token(false, nil)).id.ID(); id != admitted.ID {
			o.Errorf("the id went from %q to %q", admitted.ID, id)
		}
	})
}

func TestRevokedNodeIsShutOut(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		hq := o.found("hq")
		old := o.join("a", o.token(false, nil))
		o.join("b", o.token(false, nil))
		time.Sleep(5 * time.Second)
		signature := old.id.Sign([]byte("plan"))
		sealed, err := old.transport.Seal("b", []byte("packet"))
		o.must(err)
		o.crash("b")
		o.refused(hq.Revoke("hq"), "cannot revoke itself")
		o.must(hq.Revoke("a"))
		o.must(hq.Revoke("a"))
		b := o.start("b")
		o.within(time.Second, "a node that was offline knows", func() bool { return o.allSee("a", Left) })
		o.within(5*time.Second, "the node itself knows", func() bool {
			self, _ := old.Member("a")
			return self.State == Left
		})
		for _, name := range []string{"hq", "b"} {
			if _, err := old.transport.Call(o.Context(), name, "echo", nil); err == nil {
				o.Errorf("a revoked node called %s", name)
			}
		}
		_, err = b.transport.Unseal("a", sealed)
		o.refused(err, "revoked")
		o.refused(b.Verify("a", []byte("plan"), signature), "revoked")
		_, err = b.transport.Call(o.Context(), "a", "echo", nil)
		o.refused(err, "revoked")

		// Its packets, which carry gossip and probes alike, get no answer.
		time.Sleep(time.Minute)
		_, before := old.transport.Traffic()
		old.transport.Probe("b")
		time.Sleep(time.Minute)
		if _, after := old.transport.Traffic(); after != before {
			o.Errorf("a revoked node was sent %d bytes", after-before)
		}

		o.crash("a")
		o.must(o.tryJoin("c", "a", o.token(false, nil)))
		heir := o.startOn("c", "c")
		o.within(time.Second, "the name has passed on", func() bool {
			member, _ := b.Member("a")
			return member.State == Alive && member.ID == heir.id.ID() && member.ID != old.id.ID()
		})
		if reply, err := b.transport.Call(o.Context(), "a", "echo", nil); err != nil || string(reply) != "b:" {
			o.Errorf("the new holder answered %q, %v", reply, err)
		}
	})
}

func TestCertificatesSurviveAnOutageAndRenew(t *testing.T) {
	running(t, fourNodes, func(o *overlay) {
		for _, n := range o.specs {
			o.crash(n.Name)
		}
		time.Sleep(2 * identity.Lifetime)
		o.start("a")
		o.start("b")
		o.echo("a", "b")
		time.Sleep(2 * upkeepEvery)
		o.start("hq")
		time.Sleep(2 * upkeepEvery)
		for name := range o.nodes {
			id, err := identity.Load(o.folder(name))
			o.must(err)
			if id.RenewalDue(time.Now()) {
				o.Errorf("%s has not renewed", name)
			}
		}
		o.crash("a")
		o.start("a")
		o.echo("a", "hq")
	})
}

func TestNodeThatBootsOfflineKnowsTheMembers(t *testing.T) {
	running(t, fourNodes, func(o *overlay) {
		o.define("hq", "query", 10)
		time.Sleep(time.Second)
		o.crash("a")
		for _, other := range []string{"hq", "b", "c"} {
			o.link("a", other, emulate.Down)
		}
		if a := o.start("a"); len(a.Members()) != 4 || !o.allHold("query", 10) {
			o.Errorf("it knows %v", a.Members())
		}
	})
}

func TestRealSockets(t *testing.T) {
	o := &overlay{T: t, dir: t.TempDir(), nodes: map[string]*node{}}
	start := func(id *identity.Identity, err error) {
		o.must(err)
		records, err := catalog.Open(o.folder(id.Name()), id)
		o.must(err)
		m, err := startNode(transport.Config{Identity: id, Catalog: records, Network: network.Sockets{}, Listen: "127.0.0.1:0", OutboundOnly: id.Name() == "shop"}, nil)
		o.must(err)
		t.Cleanup(m.Close)
		o.nodes[id.Name()] = m
	}
	start(identity.Found(o.folder("hq"), identity.Profile{Name: "hq"}))
	for _, name := range []string{"a", "shop"} {
		start(Join(t.Context(), network.Sockets{}, o.folder(name), o.token(false, nil), identity.Profile{Name: name, OutboundOnly: name == "shop"}))
	}
	for from, m := range o.nodes {
		for to := range o.nodes {
			o.within(time.Minute, from+" calls "+to, func() bool {
				reply, _ := m.transport.Call(t.Context(), to, "echo", nil)
				return string(reply) == from+":"
			})
		}
	}
	hq := o.nodes["hq"]
	_, err := startNode(transport.Config{Identity: hq.id, Catalog: hq.catalog, Network: network.Sockets{}, Listen: hq.transport.Address()}, nil)
	o.refused(err, "cannot open the overlay port")
}

func TestAdjacentReleasesAgreeAVersionAndOthersSayWhichToUpgrade(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		o.versions = map[string]transport.Versions{"hq": {Oldest: 3, Newest: 4}, "a": {Oldest: 2, Newest: 3}, "b": {Oldest: 4, Newest: 5}, "c": {Oldest: 3, Newest: 4}}
		o.startAll()
		time.Sleep(time.Minute)
		for name, want := range map[string]int{"a": 3, "b": 4, "c": 4} {
			o.echo(name, "hq")
			if got := o.nodes["hq"].transport.Peer(name).Session.Version(); got != want {
				o.Errorf("hq and %s speak version %d", name, got)
			}
		}
		for from, to := range map[string]string{"a": "b", "b": "a"} {
			_, err := o.nodes[from].transport.Call(o.Context(), to, "echo", nil)
			o.refused(err, "upgrade node a")
			if member, _ := o.nodes[from].Member(to); member.State != Unreachable || member.Mismatch != err.Error() {
				o.Errorf("%s sees %+v", from, member)
			}
		}
		o.crash("a")
		o.versions["a"] = o.versions["b"]
		o.start("a")
		o.within(time.Second, "the upgraded node is back", o.allAlive)
	})
}

func TestJoinSaysWhichNodeToUpgrade(t *testing.T) {
	emulated(t, fourNodes, func(o *overlay) {
		o.versions = map[string]transport.Versions{"hq": {Oldest: 98, Newest: 99}}
		hq := o.found("hq")
		o.refused(o.tryJoin("a", "a", o.token(false, nil)), "upgrade node a")
		if members := hq.Members(); len(members) != 1 || !strings.Contains(members[0].Mismatch, "upgrade node a") {
			o.Errorf("the members are %+v", members)
		}
	})
}
