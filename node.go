package weir

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/network"
)

// Config describes a node. Its fields mean what the flags of weir node do.
type Config struct {
	// Dir is the data folder, and is required. If it is new, the node founds an overlay, unless Join is set.
	Dir string
	// Join is a token from [Node.Token], [Node.HostToken] or weir token. A restart needs none.
	Join string
	// Restore names a file with a backup, from [Node.Backup] or weir backup. A new folder then becomes an admin of that overlay.
	Restore string
	// Name is fixed at the first start. It defaults to the host's name.
	Name string
	// Labels are what sources pick their nodes by.
	Labels map[string]string

	// Listen is the overlay port, as host:port, for TCP and UDP. Without it the node accepts no connections: it runs
	// alone, or joins as if from behind NAT.
	Listen string
	// Advertise is the address at which other nodes reach it, if that is not Listen.
	Advertise string
	// HTTP, if set, is the host:port of the API, the dashboard and the metrics. The weir command can then manage the
	// node, given --data Dir.
	HTTP string

	// AllowPaths lists the folders in which queries may read and write. Relative paths start at the first.
	AllowPaths []string
	// Secret, if set, returns the passwords and keys that scripts name.
	Secret     func(name string) (string, error)
	Extensions Extensions
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Node is a running node. Its methods are safe for concurrent use. All but Close need an admin node: the founder, or one
// that joined with a token from weir token --admin.
type Node struct {
	inner   *node.Node
	files   *connector.Files
	log     *slog.Logger
	closing context.Context
	close   context.CancelFunc
	// users is held for reading by every call in progress, and by the HTTP server.
	users   sync.RWMutex
	stopped sync.Once
}

var errClosed = errors.New("the node is closed")

// Start starts a node, which resumes the queries that were applied before. A first join waits for the network for as long
// as ctx allows; after Start returns, ctx has no effect. If another copy of the folder is running, Start fails, or the node
// logs that and closes itself once it finds out. It also closes itself once it has been retired.
func Start(ctx context.Context, config Config) (*Node, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	n := &Node{files: settings.Files, log: settings.Log}
	n.closing, n.close = context.WithCancel(context.Background())
	if err := n.start(ctx, settings, config.HTTP); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	go n.closeIfOut()
	return n, nil
}

func (n *Node) closeIfOut() {
	select {
	case <-n.inner.Retired():
		_ = n.Close()
	case <-n.inner.Dismissed():
		n.log.Error("the node has stopped", "error", n.inner.CloneError())
		_ = n.Close() // it never fails
	case <-n.closing.Done():
	}
}

func (c Config) settings() (node.Config, error) {
	settings := node.Config{
		Dir: c.Dir, Join: strings.TrimSpace(c.Join), Restore: c.Restore, Name: c.Name, Labels: maps.Clone(c.Labels), Secret: c.Secret,
		Network: network.Sockets{}, Listen: c.Listen, Advertise: c.Advertise, OutboundOnly: c.Listen == "",
		Seed: rand.Uint64(), Log: cmp.Or(c.Logger, slog.Default()), Version: "embedded",
	}
	if c.Dir == "" {
		return settings, errors.New("Config.Dir is required: name a folder for the node's data, or use Run")
	}
	if c.Advertise != "" && c.Listen == "" {
		return settings, errors.New("Config.Advertise needs Config.Listen")
	}
	for key, value := range c.Labels {
		if !spec.IsLabelText(key) || !spec.IsLabelText(value) || key == "name" {
			return settings, fmt.Errorf("Config.Labels: no selector could match %q = %q", key, value)
		}
	}
	if c.Secret == nil {
		settings.Secret = func(name string) (string, error) {
			return "", fmt.Errorf("the node does not allow the secret %s: set Config.Secret", name)
		}
	}
	var err error
	if settings.Extensions, err = c.Extensions.set(); err != nil {
		return settings, err
	}
	if settings.Files, err = connector.AllowedFiles(c.AllowPaths); err != nil {
		return settings, fmt.Errorf("Config.AllowPaths: %w", err)
	}
	return settings, nil
}

func (n *Node) start(ctx context.Context, settings node.Config, address string) (err error) {
	if address == "" {
		n.inner, err = node.Start(ctx, settings)
		return err
	}
	// The port is taken first, so that a failure here has not used up the node's name by joining.
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("Config.HTTP: %w", err)
	}
	var access api.Access
	if n.inner, err = node.Start(ctx, settings); err == nil {
		access, err = api.KeepAccess(settings.Dir, listener.Addr())
	}
	var limited *api.Tokens
	if err == nil {
		limited, err = api.OpenTokens(settings.Dir)
	}
	if err != nil {
		listener.Close()
		return err
	}
	n.users.RLock()
	go func() {
		defer n.users.RUnlock()
		defer listener.Close()
		server := &api.Server{Node: func() *node.Node { return n.inner }, Token: access.Token, Limited: limited}
		if err := server.Serve(n.closing, listener); err != nil {
			n.log.Error("the HTTP server has stopped", "error", err)
		}
	}()
	return nil
}

// use runs a call with a context that also ends when the node closes.
func (n *Node) use(ctx context.Context, call func(context.Context) error) error {
	if n.closing.Err() != nil || !n.users.TryRLock() {
		return errClosed
	}
	defer n.users.RUnlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.closing, cancel)()
	err := call(ctx)
	if err != nil && n.closing.Err() != nil {
		return errClosed
	}
	return err
}

// Apply declares a script's sources, sinks, views and queries on the whole overlay: all of them, or none. They outlast this
// node's restarts. Applying a script again changes nothing, so a program may do it at every start.
func (n *Node) Apply(ctx context.Context, script string) error { return n.apply(ctx, script, false) }

// Replace is Apply for a script that may change what was declared. A changed query loses no row and no open window, and a
// change that would is refused.
func (n *Node) Replace(ctx context.Context, script string) error { return n.apply(ctx, script, true) }

func (n *Node) apply(ctx context.Context, script string, replace bool) error {
	return n.use(ctx, func(ctx context.Context) error {
		applied, err := n.inner.Apply(ctx, apply.Script{Text: script}, apply.Options{Replace: replace})
		for _, warning := range applied.Warnings {
			n.log.Warn(warning)
		}
		return err
	})
}

// Remove takes away a source, sink, view or query, if there is one of that name. One that is in use cannot be removed.
func (n *Node) Remove(ctx context.Context, name string) error {
	return n.use(ctx, func(context.Context) error {
		_, err := n.inner.Remove(name)
		return err
	})
}

// Query runs one SELECT on the overlay, after any CREATE SOURCE, and yields its rows. The query lasts as long as the
// loop, which ends when the sources do, or with one error. Like weir query, it follows files, from their latest rows.
func (n *Node) Query(ctx context.Context, script string) iter.Seq2[json.RawMessage, error] {
	return n.QueryWith(ctx, script, QueryOptions{})
}

// QueryOptions has what the flags of weir query do.
type QueryOptions struct {
	// Since and Until, if either is set, make the query read that range of event time and end. Until is now by default.
	Since, Until time.Time
	// Wait is how long a node that has input may be absent, or zero for no limit. The query then fails, unless Partial
	// has it answer from the other nodes.
	Wait    time.Duration
	Partial bool
	// Note takes the warnings, which name absent nodes and say if the result is partial. If it is nil, they are logged.
	Note func(text string)
}

// QueryWith is [Node.Query] with options.
func (n *Node) QueryWith(ctx context.Context, script string, options QueryOptions) iter.Seq2[json.RawMessage, error] {
	question := node.Question{Script: apply.Script{Text: script}, Partial: options.Partial}
	if !options.Since.IsZero() {
		question.Since = options.Since.UTC().Format(time.RFC3339Nano)
	}
	if !options.Until.IsZero() {
		question.Until = options.Until.UTC().Format(time.RFC3339Nano)
	}
	if options.Wait != 0 {
		question.Wait = options.Wait.String()
	}
	if options.Note == nil {
		options.Note = func(text string) { n.log.Warn(text) }
	}
	return stream(ctx, func(ctx context.Context, out outbox) error {
		if options.Partial && options.Wait == 0 {
			return errors.New("a partial answer needs a Wait")
		}
		return n.use(ctx, func(ctx context.Context) error {
			out.ctx = ctx
			_, err := n.inner.Ask(ctx, question, &queryOutput{outbox: out, note: options.Note})
			return err
		})
	})
}

// Trust says whether a node may be given other sites' rows.
type Trust string

const (
	// Edge nodes run their own sources and sinks. They get other sites' rows only as a sink's node, or by weir move.
	Edge Trust = "edge"
	// Host nodes may be given any query's tasks.
	Host Trust = "host"
)

// SetTrust makes a member a host or an edge node.
func (n *Node) SetTrust(ctx context.Context, name string, trust Trust) error {
	return n.use(ctx, func(context.Context) error { return n.inner.SetTrust(name, identity.Trust(trust)) })
}

// Token returns a token with which other nodes can join as [Edge] nodes, until it expires.
func (n *Node) Token(ctx context.Context, ttl time.Duration) (string, error) {
	return n.token(ctx, ttl, identity.Edge)
}

// HostToken is Token for nodes that join as a [Host].
func (n *Node) HostToken(ctx context.Context, ttl time.Duration) (string, error) {
	return n.token(ctx, ttl, identity.Host)
}

func (n *Node) token(ctx context.Context, ttl time.Duration, trust identity.Trust) (token string, err error) {
	err = n.use(ctx, func(context.Context) (err error) {
		token, err = n.inner.Token(ttl, trust, nil)
		return err
	})
	return token, err
}

// Backup returns the content of a file for [Config.Restore]. It holds the authority's private key.
func (n *Node) Backup(ctx context.Context) (file []byte, err error) {
	err = n.use(ctx, func(ctx context.Context) (err error) {
		file, err = n.inner.Backup(ctx)
		return err
	})
	return file, err
}

// Close stops the node, and waits for calls of its extensions to return. It may be called again.
func (n *Node) Close() error {
	n.stopped.Do(func() {
		n.close()
		n.users.Lock() // for good
		if n.inner != nil {
			n.inner.Close()
		}
		n.files.Close()
	})
	return nil
}
