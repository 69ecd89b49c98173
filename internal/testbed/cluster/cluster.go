// Package cluster runs real nodes in one process, over an emulated network. It is what weir run and weir demo start, and
// what the fault tests break.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// Config describes a cluster.
type Config struct {
	Overlay *emulate.Overlay
	// BaseDir is where relative paths start.
	BaseDir string
	// Stdin belongs to the first node.
	Stdin  io.Reader
	Stdout io.Writer
	// Print returns what takes the rows of a query that has no sink. It is called once for each such query.
	Print     func(query string, schema batch.Schema) func(*batch.Batch) error
	Placement place.Algorithm
	Seed      uint64
	Log       *slog.Logger
	Version   string
	// Extensions is given to every node.
	Extensions extension.Set
	// Adjust, if set, has the last word on each node's configuration.
	Adjust func(*node.Config)
}

// Cluster is a running overlay. Its first node is the admin, and the home of queries that name no other.
type Cluster struct {
	// Net shapes the traffic between the nodes.
	Net *emulate.Net

	config Config
	dir    string

	// switching is held while a node stops or starts.
	switching sync.Mutex
	finishing bool

	mu       sync.Mutex
	configs  map[string]node.Config
	nodes    map[string]*node.Node
	printers map[string]connector.Sink
	// last is the status as of the last time that any node was up.
	last status.Document
}

// Start starts every node, with its data in a temporary folder.
func Start(config Config) (_ *Cluster, err error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	c := &Cluster{
		config: config, Net: emulate.New(config.Overlay, config.Seed),
		configs: map[string]node.Config{}, nodes: map[string]*node.Node{}, printers: map[string]connector.Sink{},
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if c.dir, err = os.MkdirTemp("", "weir-run-"); err != nil {
		return nil, err
	}
	var dirs []string
	var profiles []identity.Profile
	for i, n := range config.Overlay.Nodes {
		nodeConfig := c.nodeConfig(i, n)
		c.configs[n.Name], dirs = nodeConfig, append(dirs, nodeConfig.Dir)
		profiles = append(profiles, identity.Profile{
			Name: n.Name, Labels: n.Labels, Admin: i == 0, Host: !n.Edge, OutboundOnly: n.OutboundOnly,
			Address: nodeConfig.Listen, Offers: nodeConfig.Extensions.Offers(),
		})
	}
	if err := membership.Provision(dirs, profiles); err != nil {
		return nil, err
	}
	var starts errgroup.Group
	for _, n := range config.Overlay.Nodes {
		starts.Go(func() error { return c.start(n.Name) })
	}
	return c, starts.Wait()
}

func (c *Cluster) nodeConfig(i int, n emulate.Node) node.Config {
	config := node.Config{
		Dir: filepath.Join(c.dir, fmt.Sprint(i)), Name: n.Name, Labels: n.Labels, OutboundOnly: n.OutboundOnly,
		Network: c.Net.Node(n.Name), Listen: c.Net.Address(n.Name), CPU: n.CPU, Uplink: n.Uplink,
		Files: connector.AnyFiles(c.config.BaseDir), Secret: environmentSecret, Stdout: c.config.Stdout,
		Placement: c.config.Placement, Throwaway: true, Alone: len(c.config.Overlay.Nodes) == 1,
		Seed: c.config.Seed + uint64(i), Log: c.config.Log, Extensions: c.config.Extensions, Version: c.config.Version,
	}
	if i == 0 {
		config.Stdin = c.config.Stdin
	}
	if c.config.Print != nil {
		config.Print = c.printer
	}
	if c.config.Adjust != nil {
		c.config.Adjust(&config)
	}
	return config
}

// environmentSecret lets a script that a user runs for themselves name any of their variables.
func environmentSecret(name string) (string, error) {
	if value, ok := os.LookupEnv(name); ok {
		return value, nil
	}
	return "", fmt.Errorf("the secret %s is not set in the environment", name)
}

// printer outlives a crash of the query's home, as a terminal does, so that no row is printed twice.
func (c *Cluster) printer(query string, schema batch.Schema) connector.Sink {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.printers[query] == nil {
		c.printers[query] = &node.RowSink{Take: c.config.Print(query, schema)}
	}
	return c.printers[query]
}

func (c *Cluster) start(name string) error {
	c.mu.Lock()
	config := c.configs[name]
	c.mu.Unlock()
	started, err := node.Start(context.Background(), config)
	if errors.Is(err, node.ErrRetired) {
		return nil
	} else if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[name] = started
	return nil
}

// Node returns a running node, or nil while it is down.
func (c *Cluster) Node(name string) *node.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

// First returns the first node, or nil while it is down.
func (c *Cluster) First() *node.Node { return c.Node(c.config.Overlay.Nodes[0].Name) }

func (c *Cluster) running() map[string]*node.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.nodes)
}

// Apply declares a script on the first node.
func (c *Cluster) Apply(ctx context.Context, script apply.Script, options apply.Options) (apply.Result, error) {
	options.Detect = func(ctx context.Context, name string, source spec.Source) (apply.Detection, error) {
		if n := c.Node(name); n != nil {
			return n.Detect(ctx, source), nil
		}
		return apply.Detection{}, errors.New("it is down")
	}
	first := c.First()
	if first == nil {
		return apply.Result{}, errors.New("the first node is down")
	}
	return first.Apply(ctx, script, options)
}

// Event changes the network or a node.
func (c *Cluster) Event(event emulate.Event) error {
	c.Net.Apply(event)
	return c.applyToNode(event)
}

func (c *Cluster) applyToNode(event emulate.Event) error {
	if event.Node == "" {
		return nil
	}
	c.switching.Lock()
	defer c.switching.Unlock()
	n := c.Node(event.Node)
	if event.State == emulate.Down && n != nil {
		c.Status() // what it has counted stays in the status
	}
	c.mu.Lock()
	config := c.configs[event.Node]
	if event.CPU > 0 {
		config.CPU = event.CPU
	}
	if event.Uplink > 0 {
		config.Uplink = event.Uplink
	}
	c.configs[event.Node] = config
	if event.State == emulate.Down {
		delete(c.nodes, event.Node)
	}
	c.mu.Unlock()
	switch {
	case n == nil && event.State == emulate.Up:
		if err := c.start(event.Node); err != nil || !c.finishing || c.Node(event.Node) == nil {
			return err
		}
		c.Node(event.Node).FinishSources()
	case n == nil:
	case event.State == emulate.Down:
		n.Crash()
	default:
		n.SetCPU(config.CPU)
		n.SetUplink(config.Uplink)
	}
	return nil
}

// Finish makes every source stop reading as if its input had ended.
func (c *Cluster) Finish() {
	c.switching.Lock()
	defer c.switching.Unlock()
	c.finishing = true
	for _, n := range c.running() {
		n.FinishSources()
	}
}

// Status describes the overlay as its first running node sees it, with every running node's counters.
func (c *Cluster) Status() status.Document {
	nodes, reports := c.running(), map[string]reporting.Report{}
	for name, n := range nodes {
		reports[name] = n.Report(true)
	}
	i := slices.IndexFunc(c.config.Overlay.Nodes, func(n emulate.Node) bool { return nodes[n.Name] != nil })
	var document status.Document
	if i >= 0 {
		document = nodes[c.config.Overlay.Nodes[i].Name].StatusFrom(reports)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if i >= 0 {
		c.last = document
	}
	return c.last
}

// Close stops the nodes and removes their data. It may be called again.
func (c *Cluster) Close() {
	c.switching.Lock()
	defer c.switching.Unlock()
	var stops sync.WaitGroup
	for _, n := range c.running() {
		stops.Go(n.Abandon)
	}
	stops.Wait()
	c.mu.Lock()
	clear(c.nodes)
	c.mu.Unlock()
	c.Net.Close()
	if c.dir != "" {
		os.RemoveAll(c.dir)
	}
}
