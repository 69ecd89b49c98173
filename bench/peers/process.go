//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// cores are the CPUs that this process may use.
type cores []int

func allowedCores() (all cores, err error) {
	var set unix.CPUSet
	err = unix.SchedGetaffinity(0, &set)
	for core := 0; len(all) < set.Count(); core++ {
		if set.IsSet(core) {
			all = append(all, core)
		}
	}
	return all, err
}

// last picks from the end, since the first core tends to serve the interrupts.
func (c cores) last(n int) cores { return c[len(c)-n:] }

// pin confines a thread, or with 0 the caller's, to the cores.
func (c cores) pin(thread int) error {
	var set unix.CPUSet
	for _, core := range c {
		set.Set(core)
	}
	return unix.SchedSetaffinity(thread, &set)
}

// pinProcess moves every thread of a running process. Threads that they start later inherit the choice.
func (c cores) pinProcess(pid int) error {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if err := c.pin(id); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return err
}

// start starts a command that sees only the cores from its first instruction, and does not outlive this process.
func (c cores) start(command *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, err := allowedCores()
	if err == nil {
		err = c.pin(0)
	}
	if err != nil {
		return err
	}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return errors.Join(command.Start(), before.pin(0))
}

// sample is one measurement. The zero value stands for none.
type sample struct{ seconds, megabytes float64 }

// time runs a command on the cores, from its start to its exit, with its output going to a new file.
func (c cores) time(command *exec.Cmd, outPath string) (s sample, err error) {
	out, err := os.Create(outPath)
	if err != nil {
		return s, err
	}
	defer out.Close()
	var complaints bytes.Buffer
	command.Stdout, command.Stderr = out, &complaints
	began := time.Now()
	if err := c.start(command); err != nil {
		return s, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for look := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-look:
			s.megabytes = max(s.megabytes, peakMegabytes(command.Process.Pid))
		case err := <-ended:
			s.seconds = time.Since(began).Seconds()
			return s, explain(command, err, complaints.Bytes())
		}
	}
}

// peakMegabytes asks while the process runs, because the figure that wait returns includes its parent's memory.
func peakMegabytes(pid int) (kilobytes float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes * 1024 / 1e6
}

// output runs a command that is not timed.
func output(command *exec.Cmd) (string, error) {
	text, err := command.CombinedOutput()
	return strings.TrimSpace(string(text)), explain(command, err, text)
}

func explain(command *exec.Cmd, err error, complaints []byte) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w: %s", filepath.Base(command.Path), err, bytes.TrimSpace(complaints))
}
