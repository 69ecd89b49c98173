package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// progressAfter is how long a run lasts before it shows its progress.
const progressAfter = time.Second

// ballast is memory that a run never touches, so it is not resident. The collector counts it, and so runs less often
// while the heap is small. Unlike a higher GOGC, it does not multiply a large heap.
const ballast = 12 << 20

// overlayFlags describe the nodes that a command starts for itself.
type overlayFlags struct {
	Overlay   string `placeholder:"FILE" help:"Run on the emulated overlay that this file describes, instead of on one node."`
	Placement string `enum:"probed,relaxation,producer,consumer,random" default:"probed" help:"How to place free tasks: ${enum}."`
	Seed      uint64 `default:"1" help:"Seed for the emulator, and for random placement."`
	programFlag
}

func (f overlayFlags) config(out console, dir string) (cluster.Config, error) {
	config := cluster.Config{Overlay: emulate.Single("local"), BaseDir: dir, Stdin: out.stdin, Placement: place.Algorithm(f.Placement), Seed: f.Seed, Version: version()}
	var err error
	if config.Extensions, err = f.extensions(); err != nil {
		return config, inputError{err}
	}
	if f.Overlay != "" {
		if config.Overlay, err = emulate.ReadOverlay(f.Overlay); err != nil {
			return config, inputError{err}
		}
	}
	return config, nil
}

type runCommand struct {
	Script string `arg:"" help:"A script's file, or SQL in quotes."`
	overlayFlags
	outputFlag
	For    time.Duration `placeholder:"DURATION" help:"Stop reading after this long, and flush what is in flight."`
	Report string        `placeholder:"FILE" help:"Write the status document here at exit."`
	HTTP   string        `name:"http" placeholder:"ADDR" help:"Serve the dashboard and the API here while it runs."`
}

func (runCommand) Help() string {
	return `Examples:
  weir run "SELECT status, count(*) AS n FROM 'access.log' GROUP BY status"
  weir run --overlay examples/weblogs/overlay.yaml examples/weblogs/query.sql`
}

func (c runCommand) Run(ctx context.Context, out console) error {
	script, dir, err := readScript(c.Script, out.stdin)
	if err != nil {
		return err
	}
	config, err := c.config(out, dir)
	if err != nil {
		return err
	}
	if err := c.checkFlags(); err != nil {
		return inputError{err}
	}
	defer runtime.KeepAlive(make([]byte, ballast))
	s := newScreen(out, c.outputFlag)
	s.several = printingQueries(script) > 1 // one may print before the next has started
	config.Stdout, config.Print = s, s.printQuery
	nodes, err := cluster.Start(config)
	if err != nil {
		return err
	}
	defer nodes.Close()
	if c.HTTP != "" {
		access, stop, err := serveCluster(nodes, c.HTTP)
		if err != nil {
			return err
		}
		defer stop()
		_ = s.Note("dashboard at " + access.Dashboard())
	}
	began := time.Now()
	document, err := nodes.Run(ctx, script, cluster.RunOptions{
		For: c.For, Note: func(text string) { _ = s.Note(text) },
		Watch: func(document status.Document) { showProgress(s, document, time.Since(began)) },
	})
	if document.Nodes == nil {
		return err
	}
	nodes.Close()
	s.end(err == nil)
	summarise(s, document)
	if c.Report != "" {
		report, encodeErr := json.MarshalIndent(document, "", "  ")
		err = errors.Join(err, encodeErr, os.WriteFile(c.Report, append(report, '\n'), 0o644))
	}
	return err
}

// checkFlags finds before a long run what would otherwise fail after it.
func (c runCommand) checkFlags() error {
	if c.For < 0 {
		return errors.New("--for must not be negative")
	}
	if c.Report == "" {
		return nil
	}
	_, missing := os.Stat(c.Report)
	file, err := os.OpenFile(c.Report, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	if missing != nil {
		defer os.Remove(c.Report)
	}
	return file.Close()
}

func (s *screen) printQuery(query string, schema batch.Schema) func(*batch.Batch) error {
	return s.printer(query, schema).print
}

// serveCluster serves the first node's API and dashboard.
func serveCluster(nodes *cluster.Cluster, address string) (access api.Access, stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return access, nil, inputError{fmt.Errorf("--http: %w", err)}
	}
	access = api.NewAccess(listener.Addr())
	if token := os.Getenv(tokenVariable); token != "" {
		access.Token = token
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	server := api.Server{Node: nodes.First, Token: access.Token}
	serving.Go(func() { _ = server.Serve(ctx, listener) })
	return access, func() {
		cancel()
		serving.Wait()
	}, nil
}

func showProgress(s *screen, document status.Document, elapsed time.Duration) {
	if elapsed < progressAfter {
		return
	}
	var read, emitted, bytes int64
	for _, q := range document.Queries {
		read, emitted = read+q.Rows.Read, emitted+q.Rows.Emitted
		for _, t := range q.Tasks {
			bytes += t.RawBytes
		}
	}
	s.showProgress(fmt.Sprintf("%s read (%s/s), %s emitted, %s", count(read, "row"),
		spec.FormatSize(float64(bytes)/elapsed.Seconds()), grouped(emitted), elapsed.Round(time.Second)))
}

// summarise says what was dropped and, on an overlay, where the tasks ran and what that saved.
func summarise(s *screen, document status.Document) {
	for _, q := range document.Queries {
		prefix := ""
		if len(document.Queries) > 1 {
			prefix = q.Name + ": "
		}
		s.noteDropped(prefix, q.Rows)
		if len(document.Nodes) > 1 {
			printSummary(s.stderr, q, document.ControlBytes())
		}
	}
}
