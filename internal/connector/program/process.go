package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/weirstream/weir/internal/engine/format"
)

const (
	// maxComplaint is how much of a program's standard error is kept.
	maxComplaint = 300
	// pipePatience is how long children of a program that has ended may keep its output open.
	pipePatience = 5 * time.Second
)

// environment is all that a program is given: the node's own may hold tokens and passwords.
func environment() []string {
	return []string{"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TZ=UTC"}
}

// once runs the program to its end. Its output counts only if it exits with 0.
func (r *Runner) once(ctx context.Context, input []byte, room int) (output []byte, complaint string, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	timeout := time.AfterFunc(r.Timeout, func() { stop(fmt.Errorf("it did not finish within %s", r.Timeout)) })
	defer timeout.Stop()

	stdout := bounded{room: room, overflow: func() { stop(errTooMuch) }}
	stderr := bounded{room: maxComplaint, overflow: func() {}}
	cmd := exec.CommandContext(ctx, r.Command[0], r.Command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = environment(), bytes.NewReader(input), &stdout, &stderr
	// In a group of its own, its children die with it, and an interrupt at the terminal lets the node drain.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipePatience
	if err = cmd.Run(); errors.Is(err, exec.ErrWaitDelay) {
		_ = cmd.Cancel()
		err = errors.New("it left a child running")
	}
	line, _, _ := strings.Cut(strings.TrimSpace(string(stderr.data)), "\n")
	complaint = format.Visible(strings.ToValidUTF8(line, ""))
	switch {
	case ctx.Err() != nil:
		return nil, "", context.Cause(ctx)
	case err != nil && complaint != "":
		return nil, "", fmt.Errorf("%w: %s", err, complaint)
	case err != nil:
		return nil, "", err
	}
	return stdout.data, complaint, nil
}

// bounded keeps what there is room for.
type bounded struct {
	data     []byte
	room     int
	overflow func()
}

func (b *bounded) Write(p []byte) (int, error) {
	kept := min(len(p), b.room-len(b.data))
	if b.data = append(b.data, p[:kept]...); kept < len(p) {
		b.overflow()
	}
	return len(p), nil
}
