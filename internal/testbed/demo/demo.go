// Package demo is what weir demo runs: real nodes on an emulated network, following logs that it writes. The demo changes
// only the network and the traffic. Every move and every shed row is the nodes' own doing.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
	"github.com/weirstream/weir/internal/testbed/weblog"
)

var (
	//go:embed overlay.yaml
	overlayFile []byte
	//go:embed rtt.csv
	matrixFile []byte
	//go:embed queries.sql
	script string
)

const (
	// The shop may spend shopUplink bytes a second on queries, as with --uplink 500kbit.
	shop, shopUplink = "mumbai", 62_500
	// Rates are requests a second.
	siteRate, shopRate, floodRate = 100, 500, 8000
	// spool is small because a visitor's own queries use it too.
	spool = 32 << 20
)

// Demo is the running overlay, and its web servers.
type Demo struct {
	Cluster *cluster.Cluster

	overlay *emulate.Overlay
	dir     string
	files   *connector.Files
	sites   map[string]*site

	// serving ends when the demo is closed, or with the error of a site that cannot write.
	serving context.Context
	stop    context.CancelCauseFunc
	servers sync.WaitGroup
}

// Start starts the sites and the nodes, with all their files in temporary folders.
func Start() (_ *Demo, err error) {
	d := &Demo{sites: map[string]*site{}}
	d.serving, d.stop = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	d.overlay, err = emulate.ParseOverlay("overlay.yaml", overlayFile, func(name string) (*latency.Matrix, error) {
		return latency.Parse(name, matrixFile)
	})
	if err != nil {
		return nil, err
	}
	if err := d.startSites(); err != nil {
		return nil, err
	}
	// The console can read the demo's logs, and nothing else of the user's.
	if d.files, err = connector.AllowedFiles([]string{d.dir}); err != nil {
		return nil, err
	}
	d.Cluster, err = cluster.Start(cluster.Config{Overlay: d.overlay, Seed: 1, Adjust: func(config *node.Config) {
		if config.Files, config.Spool = d.files, spool; config.Name == shop {
			config.Uplink = shopUplink
		}
		config.Secret = func(name string) (string, error) { return "", fmt.Errorf("the demo has no secret %s", name) }
	}})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// declare applies the queries, once the nodes have had a moment to connect and measure each other.
func (d *Demo) declare(ctx context.Context) error {
	sleep(ctx, warmLength)
	_, err := d.Cluster.Apply(ctx, apply.Script{File: "queries.sql", Text: script}, apply.Options{})
	return err
}

func (d *Demo) startSites() (err error) {
	if d.dir, err = os.MkdirTemp("", "weir-demo-"); err != nil {
		return err
	}
	for number, n := range d.overlay.Nodes[1:] {
		s := &site{path: filepath.Join(d.dir, n.Name+".log"), requests: weblog.NewSite(number)}
		if err := os.WriteFile(s.path, nil, 0o600); err != nil {
			return err
		}
		s.rate.Store(siteRate)
		d.sites[n.Name] = s
		d.servers.Go(func() { d.stop(s.serve(d.serving)) })
	}
	d.sites[shop].rate.Store(shopRate)
	return nil
}

// Close stops everything and removes its files.
func (d *Demo) Close() {
	if d.Cluster != nil {
		d.Cluster.Close()
	}
	d.stop(nil)
	d.servers.Wait()
	if d.files != nil {
		d.files.Close()
	}
	if d.dir != "" {
		os.RemoveAll(d.dir)
	}
}
