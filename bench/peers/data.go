//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// logRate is how many lines a log gains in a second, so a longer log covers more time and no more hosts or paths.
const logRate = 300

// dataset is a folder whose subfolder data/ holds the inputs at one size. Each is written when it is first needed.
type dataset struct {
	dir  string
	rows int
}

func (d dataset) path(name string) string { return filepath.Join(d.dir, "data", name) }

// prepare writes a job's inputs, and returns how many lines and bytes they have.
func (d dataset) prepare(ctx context.Context, j job) (lines, size int, err error) {
	for _, name := range j.inputs {
		if _, err := os.Stat(d.path(name)); err != nil {
			if err := d.generate(ctx, name); err != nil {
				return 0, 0, fmt.Errorf("generate %s: %w", name, err)
			}
		}
		if err := d.settle(name, &lines, &size); err != nil {
			return 0, 0, err
		}
	}
	return lines, size, nil
}

// settle syncs a file, so that its writing does not slow a race, and reads it into the page cache.
func (d dataset) settle(name string, lines, size *int) error {
	file, err := os.Open(d.path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	for block := make([]byte, 1<<20); ; {
		n, err := file.Read(block)
		*lines, *size = *lines+bytes.Count(block[:n], []byte{'\n'}), *size+n
		if errors.Is(err, io.EOF) {
			return file.Sync()
		} else if err != nil {
			return err
		}
	}
}

func (d dataset) generate(ctx context.Context, name string) error {
	if err := os.MkdirAll(d.path(""), 0o755); err != nil {
		return err
	}
	switch name {
	case "log.jsonl":
		return d.writeLog(name, time.RFC3339, `{"ts":"%s","level":"info","host":"edge-%03d","method":"GET","path":"/api/v1/items/%d",`+
			`"bytes":%d,"status":%d,"latency_ms":%d.%02d,"user":"u%06d","msg":"request completed for client %016x"}`+"\n")
	case "log.csv":
		return d.writeLog(name, time.DateTime, "%s,info,edge-%03d,GET,/api/v1/items/%d,%d,%d,%d.%02d,u%06d,request completed for client %016x\n")
	case "access.log":
		return d.writeAccessLog(name)
	case "users.jsonl":
		return d.writeUsers(name)
	}
	_, err := output(exec.CommandContext(ctx, "go", "run", "./"+nexmarkDir+"/generate", "-events", strconv.Itoa(d.rows), "-out", d.path("")))
	return err
}

func (d dataset) writeLog(name, layout, line string) error {
	return d.write(name, d.rows, layout, func(w io.Writer, rng *rand.Rand, _ int, stamp string) {
		fmt.Fprintf(w, line, stamp, rng.IntN(100), rng.IntN(10_000), rng.IntN(50_000), someStatus(rng),
			rng.IntN(300), rng.IntN(100), rng.IntN(1e6), rng.Uint64())
	})
}

func (d dataset) writeAccessLog(name string) error {
	agents := []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
		"Mozilla/5.0 (X11; Linux x86_64; rv:142.0) Gecko/20100101 Firefox/142.0", "curl/8.5.0",
	}
	return d.write(name, d.rows, "02/Jan/2006:15:04:05 -0700", func(w io.Writer, rng *rand.Rand, _ int, stamp string) {
		fmt.Fprintf(w, `10.%d.%d.%d - - [%s] "GET /shop/items/%d HTTP/1.1" %d %d "https://shop.example/search?page=%d" "%s"`+"\n",
			rng.IntN(256), rng.IntN(256), rng.IntN(256), stamp, rng.IntN(10_000), someStatus(rng), rng.IntN(50_000),
			rng.IntN(100), agents[rng.IntN(len(agents))])
	})
}

// writeUsers names each of d.rows users twice, in random order.
func (d dataset) writeUsers(name string) error {
	order := rand.New(rand.NewPCG(2, 0)).Perm(2 * d.rows)
	return d.write(name, len(order), time.RFC3339, func(w io.Writer, rng *rand.Rand, i int, stamp string) {
		fmt.Fprintf(w, `{"ts":"%s","name":"user-%07d","bytes":%d}`+"\n", stamp, order[i]/2, rng.IntN(50_000))
	})
}

func someStatus(rng *rand.Rand) int {
	return [...]int{200, 200, 200, 200, 200, 200, 200, 304, 404, 500}[rng.IntN(10)]
}

func (d dataset) write(name string, lines int, layout string, writeLine func(w io.Writer, rng *rand.Rand, i int, stamp string)) error {
	file, err := os.Create(d.path(name))
	if err != nil {
		return err
	}
	w, rng, stamp := bufio.NewWriterSize(file, 1<<20), rand.New(rand.NewPCG(1, 0)), ""
	for i := range lines {
		if i%logRate == 0 {
			stamp = time.Date(2026, 1, 1, 0, 0, i/logRate, 0, time.UTC).Format(layout)
		}
		writeLine(w, rng, i, stamp)
	}
	return errors.Join(w.Flush(), file.Close())
}
