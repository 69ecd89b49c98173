package stdio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/wake"
)

// Detect shows a detector the input, and keeps that for the queries.
func (p *Pipe) Detect(ctx context.Context, d *reader.Detector) error {
	// The format may fix the columns, and then a sample is all that is needed.
	size, err := p.hold(ctx, true)
	if err == nil {
		err = d.Settle(p.Name, reader.UpToEnd{ReaderAt: p, End: size})
	}
	if err == nil && d.Surveyor != nil {
		size, err = p.hold(ctx, d.Declared.Endless)
	}
	if err == nil && d.Surveyor != nil {
		_, end := p.ReadAt(make([]byte, 1), size)
		d.Surveyor.Found.Partial = !errors.Is(end, io.EOF)
		err = d.Surveyor.Read(ctx, p.Name, reader.UpToEnd{ReaderAt: p, End: size})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	return nil
}

// Detection reads a finite pipe to its end. One that may have none, as from tail -f, must still give rows, so the wait
// is a second and another for each MiB that has come, up to these limits.
const (
	longestHold = 30 * time.Second
	largestHold = 1 << 30
	// sampleWait is how long a sample waits for more than the first line.
	sampleWait = 300 * time.Millisecond
)

// hold waits for a sample of the input, or else for all of it, and keeps it for the queries. It returns how much there is.
func (p *Pipe) hold(ctx context.Context, sample bool) (int64, error) {
	p.holding.Lock()
	defer p.holding.Unlock()
	wake := wake.NewSignal()
	p.need(wake, 0)
	defer p.leave(wake)
	var enough <-chan time.Time
	for first := make([]byte, reader.BlockSize); ; {
		p.mu.Lock()
		size, ended := p.end, p.err != nil
		p.mu.Unlock()
		if p.began.IsZero() {
			if n, _ := p.ReadAt(first, 0); n == len(first) || bytes.ContainsAny(first[:n], "\r\n") {
				p.began = time.Now()
			}
		}
		wait, most := min(time.Second+time.Duration(size)*time.Second>>20, longestHold), int64(largestHold)
		if sample {
			wait, most = sampleWait, pipeSize/2
		}
		if ended || size >= most || !p.began.IsZero() && time.Since(p.began) >= wait {
			return size, nil
		} else if !p.began.IsZero() {
			enough = time.After(wait - time.Since(p.began))
		}
		if err := p.spillTo(size); err != nil {
			return 0, fmt.Errorf("cannot keep the input while its columns are detected, so declare them: %w", err)
		}
		select {
		case <-wake:
		case <-enough:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// spillTo copies the input to a temporary file, if the ring is half full.
func (p *Pipe) spillTo(end int64) error {
	if end-p.spilled < pipeSize/2 {
		return nil
	}
	if p.spill == nil {
		file, err := os.CreateTemp("", "weir-input-")
		if err != nil {
			return err
		}
		_ = os.Remove(file.Name()) // where an open file cannot be removed, close does it
		p.change(func() { p.spill = file })
	}
	_, err := io.Copy(p.spill, io.NewSectionReader(p, p.spilled, end-p.spilled))
	if err == nil {
		p.change(func() { p.spilled = end })
	}
	return err
}
