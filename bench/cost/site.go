//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/status"
)

const (
	// settling is how long the nodes are left to learn each other's round trips before anything is counted.
	settling = 30 * time.Second
	month    = 30 * 24 * time.Hour
	// A carrier counts a packet's IPv4 and TCP headers, and those of its acknowledgement.
	headerBytes, segmentBytes = 52, 1448
)

// site is two processes: hq, and an outbound-only shop that reaches it through a meter.
type site struct {
	weir, dir string
	hq        api.Client
	nodes     []*exec.Cmd // the shop is the last
	input     *os.File
	logged    int64

	meter   net.Listener
	copiers sync.WaitGroup
	carried atomic.Int64
}

func startSite(ctx context.Context, weir string) (s *site, err error) {
	s = &site{weir: weir}
	if s.dir, err = os.MkdirTemp("", "weir-cost-"); err != nil {
		return s, err
	}
	if s.input, err = os.Create(filepath.Join(s.dir, "shop.jsonl")); err != nil {
		return s, err
	}
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return s, err
	}
	s.meter, err = net.Listen("tcp", "127.0.0.1:0")
	spare.Close()
	if err != nil {
		return s, err
	}
	s.copiers.Go(func() { s.forward(spare.Addr().String()) })
	if s.hq, err = s.startNode(ctx, "hq", "--listen", spare.Addr().String(), "--advertise", s.meter.Addr().String()); err != nil {
		return s, err
	}
	token, err := s.hq.JoinToken(ctx, api.TokenRequest{})
	if err == nil {
		_, err = s.startNode(ctx, "shop", "--outbound-only", "--join", token)
	}
	return s, err
}

func (s *site) startNode(ctx context.Context, name string, flags ...string) (client api.Client, err error) {
	data := filepath.Join(s.dir, name)
	command := exec.Command(s.weir, append([]string{
		"node", "--data", data, "--name", name, "--allow-path", s.dir, "--http", "127.0.0.1:0", "--log-level", "error",
	}, flags...)...)
	command.Stderr = os.Stderr
	if err := command.Start(); err != nil {
		return client, err
	}
	s.nodes = append(s.nodes, command)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if client.Access, err = api.ReadAccess(data); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return client, err
		}
	}
}

func (s *site) close() {
	for _, n := range s.nodes {
		_, _ = n.Process.Kill(), n.Wait()
	}
	if s.meter != nil {
		s.meter.Close()
	}
	s.copiers.Wait()
	s.input.Close()
	os.RemoveAll(s.dir)
}

func (s *site) forward(target string) {
	for {
		near, err := s.meter.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			near.Close()
			continue
		}
		s.copiers.Go(func() { s.carry(near, far) })
		s.copiers.Go(func() { s.carry(far, near) })
	}
}

func (s *site) carry(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil {
			s.carried.Add(int64(n + headerBytes*(2+n/segmentBytes)))
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (s *site) apply(ctx context.Context, selects ...string) error {
	sql := `CREATE SOURCE t (k BIGINT, v DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '5 seconds')
		WITH (connector = 'file', path = 'shop.jsonl', format = 'json', nodes = 'name=shop');`
	for i, query := range selects {
		sql += fmt.Sprintf(`CREATE SINK o%[1]d WITH (connector = 'file', path = '%[1]d.out', format = 'json', node = 'hq');
			CREATE QUERY q%[1]d INTO o%[1]d AS %s;`, i, query)
	}
	_, err := s.hq.Apply(ctx, apply.Script{Text: sql}, apply.Options{})
	return err
}

func (s *site) log(key int) error {
	s.logged++
	_, err := fmt.Fprintf(s.input, `{"k":%d,"v":%.1f,"ts":%q}`+"\n", key, 2+6*rand.Float64(), time.Now().UTC().Format(time.RFC3339Nano))
	return err
}

// usage is the shop's totals at some time, and its memory.
type usage struct {
	at                                  time.Time
	carried, written, cpuTicks, kibsRSS float64
}

func (s *site) usage() (u usage) {
	after := func(file, label string) []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.nodes[len(s.nodes)-1].Process.Pid, file))
		_, rest, _ := strings.Cut(string(text), label)
		return append(strings.Fields(rest), make([]string, 13)...)
	}
	var user, system float64
	stat := after("stat", ")")
	_, _ = fmt.Sscan(strings.Join([]string{after("io", "\nwrite_bytes:")[0], after("status", "VmRSS:")[0], stat[11], stat[12]}, " "), &u.written, &u.kibsRSS, &user, &system)
	u.at, u.carried, u.cpuTicks = time.Now(), float64(s.carried.Load()), user+system
	return u
}

// measure calls act at a pace, and prints what the shop has cost in each interval.
func (s *site) measure(ctx context.Context, length, interval, pace time.Duration, act func(turn int) error) error {
	var last usage
	due, left := time.Now().Add(settling), int(length/interval)
	for turn, tick := 0, time.Tick(pace); left > 0; turn++ {
		<-tick
		if err := errors.Join(ctx.Err(), act(turn)); err != nil {
			return err
		}
		if time.Now().Before(due) {
			continue
		}
		u := s.usage()
		if spent := u.at.Sub(last.at); !last.at.IsZero() {
			months := float64(spent) / float64(month)
			fmt.Printf("%.0f MB of traffic and %.1f GB of writes a month, %.2f%% of a core, %.0f MB resident\n",
				(u.carried-last.carried)/months/1e6, (u.written-last.written)/months/1e9, (u.cpuTicks-last.cpuTicks)/spent.Seconds(), u.kibsRSS*1024/1e6)
			left--
		}
		last, due = u, due.Add(interval)
	}
	return s.checkWhole(ctx)
}

// checkWhole makes sure that the figures are those of queries that did their work.
func (s *site) checkWhole(ctx context.Context) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(time.Second) {
		document, err := s.hq.Status(ctx)
		for _, q := range document.Queries {
			if q.State != status.Running || q.Rows.Read != s.logged || q.Rows.Late+q.Rows.Rejected > 0 {
				err = fmt.Errorf("%s is %s, and of %d rows it has %+v", q.Name, q.State, s.logged, q.Rows)
			}
		}
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
