//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/status"
)

// A runner runs a job once, and writes its rows to out as CSV with no header.
type runner func(ctx context.Context, j job, d dataset, out string) (sample, error)

// weirScript is a job's script with its rows going to a sink, and its files read once even on a node.
func weirScript(j job, sink string) (string, error) {
	script, err := j.script("weir")
	setup, query := statements(strings.ReplaceAll(script, "connector = 'file',", "connector = 'file', nodes = '*', follow = false,"))
	return strings.Join(append(setup,
		"CREATE SINK result WITH ("+sink+", format = 'csv', header = false)",
		"CREATE QUERY job INTO result AS "+query), ";\n"), err
}

func weirRun(binary string, on cores) runner {
	return func(ctx context.Context, j job, d dataset, out string) (sample, error) {
		script, err := weirScript(j, "connector = 'stdout'")
		if err != nil {
			return sample{}, err
		}
		command := exec.CommandContext(ctx, binary, "run", "--", script)
		command.Dir = d.dir
		return on.time(command, out)
	}
}

func (r *race) duckdbRun(ctx context.Context, j job, d dataset, out string) (sample, error) {
	script, err := j.script("duckdb")
	if err != nil {
		return sample{}, err
	}
	// COPY is much faster than the shell's own printing.
	_, query := statements(script)
	command := exec.CommandContext(ctx, r.duckdb, "-init", os.DevNull, "-c",
		"SET threads = 1; SET preserve_insertion_order = false; COPY ("+query+") TO '/dev/stdout' (FORMAT csv, HEADER false)")
	command.Dir = d.dir
	return r.cores.last(1).time(command, out)
}

func (r *race) weirNode(binary string) runner {
	return func(ctx context.Context, j job, d dataset, out string) (sample, error) {
		return r.timeNode(ctx, binary, j, d, out)
	}
}

// timeNode starts a new node, and times a standing query from its submission until its last row is on the disk.
func (r *race) timeNode(ctx context.Context, binary string, j job, d dataset, out string) (sample, error) {
	script, err := weirScript(j, "connector = 'file', node = 'bench', path = '"+filepath.Base(out)+"'")
	if err != nil {
		return sample{}, err
	}
	folder := filepath.Join(r.dir, "node")
	defer os.RemoveAll(folder)
	command := exec.CommandContext(ctx, binary, "node", "--data", folder, "--name", "bench", "--allow-path", d.dir,
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "error")
	command.Stderr = os.Stderr
	if err := r.cores.last(1).start(command); err != nil {
		return sample{}, err
	}
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	var client api.Client
	if err := await(ctx, func() (bool, error) {
		client.Access, err = api.ReadAccess(folder)
		return err == nil, nil
	}); err != nil {
		return sample{}, fmt.Errorf("the node did not start: %w", err)
	}
	began := time.Now()
	if _, err := client.Apply(ctx, apply.Script{Text: script}, apply.Options{}); err != nil {
		return sample{}, err
	}
	err = await(ctx, func() (bool, error) {
		document, err := client.Status(ctx)
		if err != nil || len(document.Queries) == 0 {
			return false, err
		}
		q := document.Queries[0]
		if q.State == status.Failed {
			return false, errors.New("the query failed: " + strings.Join(q.Problems, "; "))
		}
		return q.State == status.Finished, nil
	})
	return sample{time.Since(began).Seconds(), peakMegabytes(command.Process.Pid)}, err
}

func await(ctx context.Context, done func() (bool, error)) error {
	for ctx.Err() == nil {
		if ok, err := done(); ok || err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}
