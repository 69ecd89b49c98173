package membership

import (
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// startMany starts nodes in real time, and returns them with what stops them.
func startMany(b *testing.B, count int, rtt string) ([]*node, func()) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	parsed, err := emulate.ParseOverlay("benchmark.yaml", fmt.Appendf(nil, "{defaults: {rtt: %s}, nodes: [%s]}", rtt, manyNodes(count)), nil)
	check(err)
	net, root := emulate.New(parsed, 1), b.TempDir()
	var dirs []string
	var profiles []identity.Profile
	for _, n := range parsed.Nodes {
		dirs, profiles = append(dirs, filepath.Join(root, n.Name)), append(profiles, identity.Profile{Name: n.Name, Address: net.Address(n.Name)})
	}
	check(Provision(dirs, profiles))
	nodes := make([]*node, count)
	for i, p := range profiles {
		id, err := identity.Load(dirs[i])
		check(err)
		records, err := catalog.Open(dirs[i], id)
		check(err)
		nodes[i], err = startNode(transport.Config{Identity: id, Catalog: records, Network: net.Node(p.Name), Listen: p.Address}, nil)
		check(err)
	}
	return nodes, func() {
		for _, m := range nodes {
			m.Abort()
		}
		net.Close()
	}
}

func BenchmarkLoneNode(b *testing.B) {
	for b.Loop() {
		_, stop := startMany(b, 1, "0ms")
		stop()
	}
}

// BenchmarkHundredNodes runs an idle overlay for half a minute.
func BenchmarkHundredNodes(b *testing.B) {
	const span = 30 * time.Second
	for b.Loop() {
		nodes, stop := startMany(b, 100, "100ms")
		time.Sleep(span * 2 / 3)
		before, _ := nodes[50].transport.Traffic()
		time.Sleep(span / 3)
		after, _ := nodes[50].transport.Traffic()
		lost, sessions := 0, 0
		for _, m := range nodes {
			m.mu.Lock()
			sessions += len(m.sessions)
			m.mu.Unlock()
			for _, member := range m.Members() {
				if member.State != Alive {
					lost++
				}
			}
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc+memory.StackInuse)/1e6, "MB")
		b.ReportMetric(float64(after-before)/(span/3).Seconds(), "sent-B/s/node")
		b.ReportMetric(float64(lost), "false-unreachable")
		b.ReportMetric(float64(sessions)/2, "sessions")
		stop()
	}
}

func BenchmarkData(b *testing.B) {
	nodes, stop := startMany(b, 2, "0ms")
	defer stop()
	conn := nodes[0].transport.Links().Dial("n01", link.Options{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for _, err := conn.Receive(b.Context()); err == nil; _, err = conn.Receive(b.Context()) {
		}
	})
	defer reader.Wait()
	defer conn.Close("done")
	message := make([]byte, 16<<10)
	b.SetBytes(int64(len(message)))
	for b.Loop() {
		if err := conn.Send(b.Context(), message); err != nil {
			b.Fatal(err)
		}
	}
}
