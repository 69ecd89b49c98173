//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// flink is one JVM that runs every job, and so stays warm. It is frozen while the others race.
type flink struct {
	java, lib, version string
	dir                string
	cores              cores

	process *exec.Cmd
	scripts io.Writer
	replies *bufio.Scanner
}

func findFlink(o options) (*flink, error) {
	java, err := o.find(o.java)
	if err != nil {
		return nil, err
	}
	homes := []string{o.flink}
	if o.flink == "" {
		homes = nil
		for _, bin := range append([]string{filepath.Join(o.prefix, "bin")}, filepath.SplitList(os.Getenv("PATH"))...) {
			homes = append(homes, filepath.Dir(bin), filepath.Join(filepath.Dir(bin), "lib/python*/site-packages/pyflink"))
		}
	}
	for _, home := range homes {
		if jars, _ := filepath.Glob(filepath.Join(home, "lib", "flink-dist-*.jar")); len(jars) > 0 {
			lib, err := filepath.Abs(filepath.Dir(jars[0]))
			version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(jars[0]), "flink-dist-"), ".jar")
			return &flink{java: java, lib: lib, version: version}, err
		}
	}
	return nil, errors.New("found no lib/flink-dist-*.jar")
}

func (f *flink) start() (err error) {
	// The serial collector is the fastest on one core, and the heap is large enough that it seldom runs.
	command := exec.Command(f.java, "-XX:+UseSerialGC", "-Xms4g", "-Xmx4g", "-Djava.io.tmpdir="+f.dir,
		"-cp", filepath.Join(f.lib, "*"), "bench/peers/Flink.java")
	command.Stderr = os.Stderr
	if f.scripts, err = command.StdinPipe(); err != nil {
		return err
	}
	replies, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := f.cores.start(command); err != nil {
		return err
	}
	f.process, f.replies = command, bufio.NewScanner(replies)
	return nil
}

func (f *flink) stop() {
	if f.process != nil {
		_, _ = f.process.Process.Kill(), f.process.Wait()
		f.process = nil
	}
}

// warmTime returns the time that a job would take with no start-up of any kind. After a warm-up on all cores, it runs
// on one core over a tenth of the input and over the whole. The difference is the time of nine tenths.
func (f *flink) warmTime(ctx context.Context, j job, tenth, whole dataset, runs int) (best sample, a answer, err error) {
	if f.process == nil {
		if err := f.start(); err != nil {
			return best, a, err
		}
	}
	jvm := f.process.Process
	defer context.AfterFunc(ctx, func() { _ = jvm.Kill() })()
	_ = jvm.Signal(syscall.SIGCONT) // if it has died, that shows below
	defer func() { _ = jvm.Signal(syscall.SIGSTOP) }()
	if _, err := f.run(j, whole, f.cores); err != nil {
		return best, a, err
	}
	var shorts, longs []float64
	for range runs {
		short, err := f.run(j, tenth, f.cores.last(1))
		if err != nil {
			return best, a, err
		}
		long, err := f.run(j, whole, f.cores.last(1))
		if err != nil {
			return best, a, err
		}
		shorts, longs = append(shorts, short), append(longs, long)
	}
	best.seconds = (slices.Min(longs) - slices.Min(shorts)) / 0.9
	parts, _ := filepath.Glob(filepath.Join(f.dir, "result", "part-*"))
	a, err = readAnswer(parts...)
	return best, a, err
}

func (f *flink) run(j job, d dataset, on cores) (seconds float64, err error) {
	script, err := j.script("flink")
	if err != nil {
		return 0, err
	}
	path, result := filepath.Join(f.dir, "job.sql"), filepath.Join(f.dir, "result")
	setup, query := statements(strings.ReplaceAll(script, "'data/", "'"+d.path("")+"/"))
	setup = append(setup, "CREATE TABLE `result` WITH ('connector' = 'filesystem', 'path' = '"+result+"', 'format' = 'csv') AS "+query)
	err = errors.Join(os.RemoveAll(result), os.WriteFile(path, []byte(strings.Join(setup, ";\n")), 0o644), on.pinProcess(f.process.Process.Pid))
	if err != nil {
		return 0, err
	}
	fmt.Fprintln(f.scripts, path)
	for f.replies.Scan() {
		switch word, rest, _ := strings.Cut(f.replies.Text(), " "); word {
		case "ok":
			return strconv.ParseFloat(rest, 64)
		case "failed":
			return 0, errors.New(rest)
		}
	}
	f.stop()
	return 0, errors.New("the JVM ended, or ran out of time")
}
