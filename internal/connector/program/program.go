// Package program pipes lines through outside programs.
//
// A program is started afresh for each batch, and its output is taken only if it exits with 0. So a crash or a hang
// loses and repeats nothing: the batch is run again. A batch that keeps failing is halved down to the line at fault.
// That line is refused only while the program still works on other input; otherwise the runner waits for a repair.
package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/engine/extension"
)

const (
	// DefaultTimeout is how long a program may take over one batch.
	DefaultTimeout = 30 * time.Second
	// MaxOutput is the most that it may write for one batch.
	MaxOutput = 64 << 20

	// strikes is how often a line must fail alone before it is refused.
	strikes = 3
	// hopeless is how many lines are refused before a program that has never taken one is given up.
	hopeless = 10
	// A program that fails on everything is tried at growing intervals, between these.
	firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
)

var errTooMuch = fmt.Errorf("it wrote over %d MiB for one batch of rows", MaxOutput>>20)

// Runner runs one program for one query. It is safe for concurrent use.
type Runner struct {
	// Command is the executable and its arguments.
	Command []string
	Timeout time.Duration
	// Patience, unless zero, is how long to wait for the repair of a program that fails on everything.
	Patience time.Duration
	// Failed is told of each run that failed, and Stalled why the runner is waiting, or nil when it goes on.
	Failed, Stalled func(error)

	// witness is a line that the program has taken.
	witness  atomic.Pointer[[]byte]
	refusals atomic.Int64
}

// Pipe returns what the program makes of some lines, each of which ends in a newline.
func (r *Runner) Pipe(ctx context.Context, lines []byte) (extension.Piped, error) {
	j := job{Runner: r}
	failure, err := j.try(ctx, lines)
	if failure != nil {
		err = j.isolate(ctx, slices.Collect(bytes.Lines(lines)), 0)
	}
	return j.piped, err
}

// job is the work on one batch.
type job struct {
	*Runner
	piped extension.Piped
}

// try runs the program once. A failure may pass, and an error ends the job.
func (j *job) try(ctx context.Context, lines []byte) (failure, err error) {
	output, complaint, failure := j.once(ctx, lines, MaxOutput-len(j.piped.Output))
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(failure, errTooMuch):
		return nil, failure
	case failure != nil:
		j.Failed(failure)
		return failure, nil
	}
	if len(output) > 0 && output[len(output)-1] != '\n' {
		output = append(output, '\n')
	}
	if j.piped.Output = append(j.piped.Output, output...); j.piped.Complaint == "" {
		j.piped.Complaint = complaint
	}
	j.witness.Store(new(bytes.Clone(lines[bytes.LastIndexByte(lines[:len(lines)-1], '\n')+1:])))
	return nil, nil
}

// isolate gets through lines that have been part of a failed run. The first has the given number.
func (j *job) isolate(ctx context.Context, lines [][]byte, first int) error {
	for struck := 0; ; {
		failure, err := j.try(ctx, bytes.Join(lines, nil))
		if failure == nil {
			return err
		}
		switch waited, err := j.awaitHealth(ctx); {
		case err != nil:
			return err
		case waited:
			struck = 0
		case len(lines) > 1:
			half := len(lines) / 2
			if err := j.isolate(ctx, lines[:half], first); err != nil {
				return err
			}
			return j.isolate(ctx, lines[half:], first+half)
		default:
			if struck++; struck == strikes {
				return j.refuse(first, failure)
			}
		}
	}
}

func (j *job) refuse(line int, failure error) error {
	if j.refusals.Add(1) >= hopeless && j.witness.Load() == nil {
		return fmt.Errorf("it fails on each of its first %d rows: %w", hopeless, failure)
	}
	j.piped.Refused = append(j.piped.Refused, extension.Refusal{Line: line, Reason: failure.Error()})
	return nil
}

// awaitHealth returns once the program takes a line that it took before, or no input if it has taken none.
func (j *job) awaitHealth(ctx context.Context) (waited bool, err error) {
	for began, pause := time.Now(), firstPause; ; pause = min(2*pause, longestPause) {
		var witness []byte
		if line := j.witness.Load(); line != nil {
			witness = *line
		}
		_, _, failure := j.once(ctx, witness, MaxOutput)
		switch {
		case ctx.Err() != nil:
			return waited, ctx.Err()
		case failure == nil:
			if waited {
				j.Stalled(nil)
			}
			return waited, nil
		case j.Patience > 0 && time.Since(began) > j.Patience:
			return waited, failure
		}
		waited = true
		j.Stalled(failure)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
