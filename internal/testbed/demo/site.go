package demo

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/testbed/weblog"
)

const (
	writeEvery = 100 * time.Millisecond
	// A log is rotated this often, and one old file is kept. That bounds the disk that the demo needs.
	rotateEvery = 30 * time.Second
)

// site is a web server, as far as its access log shows.
type site struct {
	path     string
	requests *weblog.Site
	// rate is its requests a second.
	rate atomic.Int64
}

// serve writes the log until ctx ends.
func (s *site) serve(ctx context.Context) error {
	for {
		file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(s.fill(ctx, file), file.Close()); err != nil {
			return err
		}
		if err := os.Rename(s.path, s.path+".1"); err != nil {
			return err
		}
	}
}

// fill writes until it is time to rotate. A tick that a busy machine misses is not made up for.
func (s *site) fill(ctx context.Context, file *os.File) error {
	tick := time.NewTicker(writeEvery)
	defer tick.Stop()
	var lines []byte
	for range rotateEvery / writeEvery {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		now := time.Now().UTC()
		lines = lines[:0]
		for range s.rate.Load() / int64(time.Second/writeEvery) {
			lines = s.requests.Append(lines, now)
		}
		if _, err := file.Write(lines); err != nil {
			return err
		}
	}
	return nil
}
