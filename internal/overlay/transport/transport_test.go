package transport

import (
	"bufio"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/testbed/emulate"
	"github.com/weirstream/weir/internal/wire"
)

// pair is two transports on an emulated network, in fake time. The tests of package membership run whole overlays.
type pair struct {
	*testing.T
	net   *emulate.Net
	hq, a *Transport
}

type nobody struct{}

func (nobody) Opened(*Session)                        {}
func (nobody) Received(*Session, []byte) error        { return nil }
func (nobody) Reported(string, []byte, time.Duration) {}
func (nobody) Posted([]byte, bool)                    {}
func (nobody) Relays(string, bool) []string           { return nil }
func (nobody) Witnesses(string, uint64) []string      { return nil }
func (nobody) ServeJoin(JoinConn) []byte              { return nil }

func (o *pair) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func inPair(t *testing.T, test func(o *pair)) {
	synctest.Test(t, func(t *testing.T) {
		o, dir := &pair{T: t}, t.TempDir()
		file, err := emulate.ParseOverlay("test.yaml", []byte(`{defaults: {rtt: 20ms}, nodes: [{name: hq}, {name: a}]}`), nil)
		o.must(err)
		o.net = emulate.New(file, 1)
		defer o.net.Close()
		hq, err := identity.Found(filepath.Join(dir, "hq"), identity.Profile{Name: "hq"})
		o.must(err)
		a, err := hq.Issue(filepath.Join(dir, "a"), identity.Profile{Name: "a"})
		o.must(err)
		start := func(id *identity.Identity) *Transport {
			records, err := catalog.Open(filepath.Join(dir, id.Name()), id)
			o.must(err)
			started, err := Open(Config{Identity: id, Catalog: records, Network: o.net.Node(id.Name()), Listen: o.net.Address(id.Name())})
			o.must(err)
			for _, m := range []*identity.Identity{hq, a} {
				started.SetMember(catalog.Member{Name: m.Name(), ID: m.ID(), Keys: m.Keys(), Site: catalog.Site{Address: o.net.Address(m.Name())}})
			}
			started.Start(nobody{})
			return started
		}
		o.hq, o.a = start(hq), start(a)
		defer o.hq.Close()
		defer o.a.Close()
		test(o)
	})
}

// client dials hq by hand.
func (o *pair) client(protocols []string, certificates ...tls.Certificate) *tls.Conn {
	raw, err := o.net.Node("a").Dial(o.Context(), o.net.Address("hq"))
	o.must(err)
	config := tlsConfig(protocols, nil)
	config.Certificates = certificates
	return tls.Client(raw, config)
}

func TestMalformedFramesDoNoHarm(t *testing.T) {
	inPair(t, func(o *pair) {
		random := rand.New(rand.NewPCG(1, 2))
		packets, err := o.net.Node("a").ListenPacket(":0")
		o.must(err)
		to, err := o.net.Node("a").Resolve(o.net.Address("hq"))
		o.must(err)
		for i := range 300 {
			body := make([]byte, random.IntN(80))
			for j := range body {
				body[j] = byte(random.IntN(1 << random.IntN(9)))
			}
			f := frame{kind: frameKind(i % int(frameClaim+2)), body: body}
			s, err := o.a.Reach(o.Context(), "hq")
			o.must(err)
			s.send(f)
			o.a.sendPacket(s.peer, f)
			_, err = packets.WriteTo(append([]byte{packetVersion, 1, 'a'}[:i%4], body...), to)
			o.must(err)
			time.Sleep(time.Second)
		}
		if rtt := o.hq.Measure(o.Context(), "a"); rtt != 20*time.Millisecond {
			o.Errorf("the round trip is %s", rtt)
		}
	})
}

func TestUnbelievableRoundTripsChangeNothing(t *testing.T) {
	inPair(t, func(o *pair) {
		time.Sleep(time.Minute)
		o.hq.Measure(o.Context(), "a")
		a := o.hq.peers["a"]
		for _, rtt := range []time.Duration{9 * time.Hour, 11 * time.Second, -time.Second} {
			var w wire.Writer
			w.Uint(uint64(o.hq.Now()-rtt) + o.hq.boot)
			w.Int(time.Now().UnixMicro())
			a.answered = 0
			o.hq.receivePong(a, &wire.Reader{Data: w.Data}, direct)
			if got := a.roundTrips.latest(); got != 20*time.Millisecond {
				o.Errorf("after %s the round trip is %s", rtt, got)
			}
		}
	})
}

func TestFirstReleaseIsRefusedInWordsThatItReads(t *testing.T) {
	inPair(t, func(o *pair) {
		conn := o.client([]string{protocolFirst}, *o.a.id.Certificate())
		defer conn.Close()
		r := bufio.NewReader(conn)
		_, err := readFrame(r)
		o.must(err)
		message, _ := io.ReadAll(r)
		reason := o.hq.Peer("a").Mismatch
		if !strings.HasPrefix(reason, "upgrade node a:") || !strings.HasPrefix(string(message), "MSG d") || !strings.Contains(string(message), reason) {
			o.Errorf("it was sent %q, and the reason is %q", message, reason)
		}
	})
}

func TestOnlyCertifiedNodesConnect(t *testing.T) {
	inPair(t, func(o *pair) {
		stranger, err := identity.Found(o.TempDir(), identity.Profile{Name: "a"})
		o.must(err)
		member := *o.a.id.Certificate()
		for name, c := range map[string]struct {
			protocols    []string
			certificates []tls.Certificate
			welcome      bool
		}{
			"a member":        {Spoken().protocols(), []tls.Certificate{member}, true},
			"no certificate":  {Spoken().protocols(), nil, false},
			"another overlay": {Spoken().protocols(), []tls.Certificate{*stranger.Certificate()}, false},
			"a later version": {[]string{"weir/99"}, []tls.Certificate{member}, false},
			"no version":      {nil, []tls.Certificate{member}, false},
		} {
			conn := o.client(c.protocols, c.certificates...)
			first := make([]byte, 1)
			_, err = io.ReadFull(conn, first)
			if greeted := err == nil && frameKind(first[0]) == frameHello; greeted != c.welcome {
				o.Errorf("%s: greeted is %t (%v)", name, greeted, err)
			}
			conn.NetConn().Close()
		}
	})
}

func TestAdvertisedAddress(t *testing.T) {
	for address, want := range map[string]string{
		"hq.example.com:7400": "hq.example.com:7400",
		"[::1]:0":             "[::1]:99",
		"hq.example.com":      "",
		"hq:70000":            "",
	} {
		if got, err := advertised(address, "99"); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %q, %v", address, got, err)
		}
	}
	if got, _ := advertised("0.0.0.0:7400", "99"); got == "0.0.0.0:7400" {
		t.Error("the wildcard address was advertised")
	}
}
