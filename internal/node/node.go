// Package node wires one running Weir node together: its place in the overlay, its store and links, and the tasks that
// follow from the catalog.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/lookup"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

// Defaults for the limits in [Config].
const (
	DefaultSpool      = 1e9
	DefaultStateLimit = 1e9
	// DefaultLostAfter outlasts a quick restart.
	DefaultLostAfter = 8 * time.Second
)

// Config describes a node.
type Config struct {
	// Dir is the data folder. If it is empty, the node founds an overlay, joins the one that Join names, or becomes an admin from
	// the backup in the file Restore. A member that has a Join token looks for an admin at its addresses.
	Dir, Join, Restore string
	// Disk holds the folder's store. It is the real one if nil.
	Disk store.Disk
	// Name may be left out once the folder has one.
	Name         string
	Labels       map[string]string
	OutboundOnly bool
	// Version is the program's release.
	Version string

	Network           network.Network
	Listen, Advertise string

	// Files, Secret, Stdin and Stdout are what queries may touch.
	Files  *connector.Files
	Secret func(name string) (string, error)
	Stdin  io.Reader
	Stdout io.Writer
	// Extensions is the programs and registered code that queries may call here.
	Extensions extension.Set
	// Print, if set, takes the rows of queries that have no sink.
	Print func(query string, schema batch.Schema) connector.Sink

	// CPU is in cores and Uplink in bytes a second. Zero is no limit.
	CPU, Uplink float64
	// Spool is the bytes that all sources together may hold on disk, and StateLimit the most that one task may hold in memory.
	Spool, StateLimit int64
	Placement         place.Algorithm
	// LostAfter is how long the host of a free task may be silent before the task is rebuilt elsewhere.
	LostAfter time.Duration

	// Throwaway is for a node that lasts one run: it does not sync, and a file sink's error fails its query.
	Throwaway bool
	// Alone promises that no other node will join.
	Alone bool
	Seed  uint64
	Log   *slog.Logger
}

// Node is a running node. Its methods are safe for concurrent use.
type Node struct {
	config    Config
	name      string
	log       *slog.Logger
	folder    *folder
	identity  *identity.Identity
	catalog   *catalog.Catalog
	transport *transport.Transport
	members   *membership.Membership
	outside   *connector.Host
	readers   *connectors.Readers
	tasks     *task.Host
	tables    *lookup.Store
	probes    probeCache
	reports   reportCache
	watchers  watchers
	consumers consumers
	decoded   atomic.Pointer[decoded]

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// restarted is set if the data folder was in use before.
	restarted bool
	// ready closes once the catalog's queries have been started for the first time.
	ready      chan struct{}
	finishing  atomic.Bool
	retirement retirement
	// faults says, by the key of its name, why a definition cannot run here.
	faults atomic.Pointer[map[string]string]
	// deadlines has the running definitions that have a max_wait.
	deadlines atomic.Pointer[[]*deploy.Assignment]

	// applying lets one change at a time read and write the catalog.
	applying sync.Mutex

	mu        sync.Mutex
	instances map[string]*instance
	// changed closes when the instances, the members or the catalog next change.
	changed chan struct{}
	// recovered closes once its tasks have read their counters back.
	recovered chan struct{}
}

// Start opens the data folder and runs the node. A first join waits for the network for as long as ctx allows, and a
// restart for a few seconds at most, to hear whether the folder is a clone.
func Start(ctx context.Context, config Config) (_ *Node, err error) {
	config.Spool, config.StateLimit = cmp.Or(config.Spool, DefaultSpool), cmp.Or(config.StateLimit, DefaultStateLimit)
	config.LostAfter = cmp.Or(config.LostAfter, DefaultLostAfter)
	n := &Node{config: config, instances: map[string]*instance{}, changed: make(chan struct{}), ready: make(chan struct{}), recovered: make(chan struct{})}
	n.retirement.done = make(chan struct{})
	n.ctx, n.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			n.stop(crashing)
		}
	}()
	if n.folder, err = openFolder(config.Dir); err != nil {
		return nil, err
	}
	if !config.Throwaway {
		config.Files.Deny(config.Dir) // it holds the node's keys
	}
	if err := n.enter(ctx); err != nil {
		return nil, err
	}
	if n.wasRetired(n.identity.ID()) {
		return nil, ErrRetired
	}
	if err := n.folder.upgrade(); err != nil {
		return nil, err
	}
	logs, err := store.Open(store.Config{Dir: filepath.Join(config.Dir, "store"), Throwaway: config.Throwaway, Disk: config.Disk, Log: n.log})
	if err != nil {
		return nil, err
	}
	if !config.Throwaway {
		var unread error
		if n.reports.last, unread = n.reports.silent.open(config.Dir); unread != nil {
			n.log.Warn("the last reports of unreachable nodes were not read", "error", unread)
		}
	}
	if n.tables, err = n.openTables(); err != nil {
		logs.Close()
		return nil, err
	}
	n.tasks = &task.Host{
		Node: n.name, Store: logs, CPU: schedule.NewCPU(config.CPU), Packer: wire.NewPacker(), Log: n.log,
		StateLimit: int(config.StateLimit), Alone: config.Alone,
	}
	n.outside = &connector.Host{
		Node: n.name, Files: config.Files, Secret: config.Secret, Stdin: config.Stdin, Stdout: config.Stdout,
		Store: logs, Spool: config.Spool / 4, Log: n.log,
		Labels: func() map[string]string {
			self, _ := n.members.Member(n.name)
			return self.Labels
		},
		Sources: config.Extensions.Sources, Sinks: config.Extensions.Sinks, Measure: n.measure,
	}
	n.readers = connectors.NewReaders(n.outside)
	n.transport, err = transport.Open(transport.Config{
		Identity: n.identity, Catalog: n.catalog, Network: config.Network, Listen: config.Listen, Advertise: config.Advertise,
		OutboundOnly: config.OutboundOnly, Uplink: config.Uplink, Log: n.log, Accept: n.accept, Restarted: n.restarted && !config.Throwaway,
	})
	if err != nil {
		return nil, err
	}
	n.members, err = membership.New(membership.Config{
		Identity: n.identity, Catalog: n.catalog, Transport: n.transport,
		Labels: config.Labels, Offers: config.Extensions.Offers(), Log: n.log, Seed: config.Seed,
	})
	if err != nil {
		return nil, err
	}
	n.tasks.Links = n.transport.Links()
	n.tasks.Admission = admission.Start(admission.Config{Self: n.name, Links: n.tasks.Links, CPU: n.tasks.CPU, Transport: n.transport})
	n.serveCalls()
	n.transport.Handle(loadTopic, n.hearLoads)
	n.transport.Handle(healthTopic, func(from string, _ []byte) { n.reports.outdate(from) })
	n.members.Start()
	if n.transport.Restarted() {
		if err := n.members.Enter(ctx); errors.Is(err, transport.ErrClone) {
			return nil, n.CloneError()
		} else if err != nil {
			return nil, err
		}
	}
	if token, err := identity.ParseToken(config.Join); err == nil && n.restarted {
		n.members.Seek(token)
	}
	n.workers.Go(n.follow)
	n.workers.Go(n.tendHomes)
	n.workers.Go(n.standBy)
	<-n.ready
	n.workers.Go(n.followRetirement)
	n.markStore()
	n.awaitRecovery()
	// They may be waiting to hear of a change from this node's last run.
	for _, home := range slices.Compact(n.Homes()) {
		n.transport.Notify(home, healthTopic, nil)
	}
	return n, nil
}

// enter loads the node's identity, or gets one by joining or founding an overlay, or from a backup.
func (n *Node) enter(ctx context.Context) (err error) {
	c := n.config
	if c.Join != "" && c.Restore != "" {
		return &InputError{errors.New("--restore makes an admin without joining: leave out --join")}
	}
	n.identity, err = identity.Load(c.Dir)
	n.restarted = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		profile := identity.Profile{Name: c.Name, Labels: c.Labels, OutboundOnly: c.OutboundOnly, Address: cmp.Or(c.Advertise, c.Listen)}
		if profile.Offers = c.Extensions.Offers(); profile.Name == "" {
			profile.Name = defaultName()
		}
		if err := identity.CheckName(profile.Name); err != nil {
			return &InputError{err}
		}
		if c.Restore != "" {
			n.identity, err = n.restore(ctx, profile)
		} else if c.Join != "" {
			if _, err := identity.ParseToken(c.Join); err != nil {
				return &InputError{err}
			}
			n.identity, err = membership.Join(ctx, c.Network, c.Dir, c.Join, profile)
		} else {
			profile.Admin = true
			n.identity, err = identity.Found(c.Dir, profile)
		}
	}
	if err != nil {
		return err
	}
	if n.name = n.identity.Name(); c.Name != "" && c.Name != n.name {
		return &InputError{fmt.Errorf("%s belongs to the node %s, not %s: leave out --name, or use another --data folder", c.Dir, n.name, c.Name)}
	}
	n.log = c.Log.With("node", n.name)
	if n.catalog, err = catalog.Open(c.Dir, n.identity); err == nil && n.restarted && c.Restore != "" {
		return n.checkRestored()
	}
	return err
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// Members returns the nodes that this one knows of, itself included. It asks none of them.
func (n *Node) Members() []membership.Member { return n.members.Members() }

func (n *Node) self() membership.Member {
	self, _ := n.members.Member(n.name)
	return self
}

// Close stops the node. Its queries go on from where they were when it starts again.
func (n *Node) Close() {
	select {
	case <-n.Retired():
		n.stop(abandoning)
	default:
		n.stop(closing)
	}
}

// Crash stops the node without a word to its peers.
func (n *Node) Crash() { n.stop(crashing) }

// Abandon stops a node whose data will be thrown away, so that brokers keep nothing for it.
func (n *Node) Abandon() { n.stop(abandoning) }

type stopping int

const (
	closing stopping = iota
	crashing
	abandoning
)

func (n *Node) stop(how stopping) {
	if n.members != nil && how != closing {
		n.members.Close()
		n.transport.Abort()
	}
	n.mu.Lock()
	n.cancel() // under mu, so that no instance is added after
	n.mu.Unlock()
	n.workers.Wait()
	for _, in := range n.running() {
		if in.stop(); how == abandoning {
			in.forgetCursors(nil)
		}
	}
	if how == abandoning {
		n.readers.Declare(nil, nil)
	}
	if n.members != nil {
		n.tasks.Admission.Close()
		n.members.Close()
	}
	if n.transport != nil {
		n.transport.Close()
	}
	if n.tasks != nil {
		_ = n.readers.Close()
		n.tasks.Store.Close()
	}
	n.folder.close()
}

// SetCPU changes the node's budget in cores.
func (n *Node) SetCPU(cores float64) { n.tasks.CPU.SetCores(cores) }

// SetUplink changes the node's budget in bytes a second.
func (n *Node) SetUplink(rate float64) { n.tasks.Links.SetUplink(rate) }

// FinishSources makes every source on the node stop reading as if its input had ended.
func (n *Node) FinishSources() {
	n.finishing.Store(true)
	for _, in := range n.running() {
		if in.Record.Producer != nil {
			continue // a consumer ends when its producer does
		}
		for _, source := range in.openSources() {
			source.Finish()
		}
	}
}

// spoolShare is how much of the spool one source may fill.
func (n *Node) spoolShare() int64 { return n.config.Spool / max(1, n.tasks.Sources.Get()) }

// Token makes a join token.
func (n *Node) Token(ttl time.Duration, trust identity.Trust, labels map[string]string) (string, error) {
	if err := n.requireAdmin(); err != nil {
		return "", err
	}
	return n.members.Token(ttl, trust, labels)
}

// InputError is a fault in what a user asked for, found before anything ran.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// ErrNotAdmin is returned when a node is asked for more than status.
var ErrNotAdmin = errors.New("this node only serves status: ask the founder, or a node that joined with an --admin token")

func (n *Node) requireAdmin() error {
	if !n.identity.Admin() {
		return ErrNotAdmin
	}
	return nil
}
