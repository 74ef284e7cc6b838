// Package master starts, watches and kills an unelected mooncake_master.
package master

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Process is a running master. Some images start the master through a launcher that forks, so
// everything here acts on a whole process group.
type Process struct {
	cmd      *exec.Cmd
	lifeline *os.File
	exited   chan struct{}
	// readers are the goroutines that follow the master's log and its traced thread, until it has ended.
	readers sync.WaitGroup
}

// ExitError reports a master that ended by itself.
type ExitError struct {
	// Code is what a container runtime would report: the exit status, or 128 plus the signal.
	Code int
	// How is the same in words.
	How string
}

func (e *ExitError) Error() string { return "the master ended: " + e.How }

// Start runs argv on this process's standard output and error, and adds env to its variables. The kernel
// kills the new process group when this process dies, however it dies.
func Start(argv []string, env ...string) (*Process, error) { return start(argv, env, os.Stderr) }

func start(argv, env []string, stderr *os.File) (*Process, error) {
	// A launcher's orphans must become our children, or Kill could not wait for them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	stdin, lifeline, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("making the master's lifeline: %w", err)
	}
	defer func() { _ = stdin.Close() }()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, os.Stdout, stderr
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		_ = lifeline.Close()
		return nil, fmt.Errorf("starting %s: %w", filepath.Base(argv[0]), err)
	}
	p := &Process{cmd: cmd, lifeline: lifeline, exited: make(chan struct{})}
	go p.watch()
	if err := killGroupOnHangUp(stdin, cmd.Process.Pid); err != nil {
		_ = p.Kill()
		return nil, fmt.Errorf("tying the master to its lifeline: %w", err)
	}
	return p, nil
}

// killGroupOnHangUp has the kernel send SIGKILL to the group once the pipe's writing end closes.
// The parent-death signal alone would reach a launcher and spare the master that it forked.
func killGroupOnHangUp(pipe *os.File, group int) error {
	for _, call := range []struct{ command, argument int }{
		{unix.F_SETOWN, -group},
		{unix.F_SETSIG, int(unix.SIGKILL)},
		{unix.F_SETFL, unix.O_ASYNC},
	} {
		if _, err := unix.FcntlInt(pipe.Fd(), call.command, call.argument); err != nil {
			return err
		}
	}
	return nil
}

// watch notices the exit without reaping, so that the group's id cannot be reused before Kill.
func (p *Process) watch() {
	defer close(p.exited)
	_ = p.await(unix.WEXITED)
}

func (p *Process) await(states int) error {
	for {
		if err := unix.Waitid(unix.P_PID, p.cmd.Process.Pid, new(unix.Siginfo), states|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Exited is closed when the started command has ended. Kill must still be called.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the whole group, returns once all of it is reaped, and tells how the started command
// ended. An unelected master saves nothing on SIGTERM, so there is no grace. Call it once.
func (p *Process) Kill() *ExitError {
	group := p.cmd.Process.Pid
	p.Abort()
	<-p.exited
	_ = p.cmd.Wait()
	p.readers.Wait()
	for {
		if _, err := unix.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
			break
		}
	}
	_ = p.lifeline.Close()
	return describe(p.cmd.ProcessState)
}

// Abort ends the whole group, and does not wait. Kill must come after it.
func (p *Process) Abort() { _ = unix.Kill(-p.cmd.Process.Pid, unix.SIGKILL) }

// WhileStopped calls do with every thread of the started command held still.
func (p *Process) WhileStopped(do func() error) error {
	if err := p.cmd.Process.Signal(unix.SIGSTOP); err != nil {
		return err
	}
	defer func() { _ = p.cmd.Process.Signal(unix.SIGCONT) }()
	if err := p.await(unix.WSTOPPED | unix.WEXITED); err != nil {
		return err
	}
	return do()
}

// YieldMemory makes this the process that the kernel ends first when memory runs out, where it ends only one.
func (p *Process) YieldMemory() {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", p.cmd.Process.Pid), []byte("1000"), 0o600)
}

func describe(state *os.ProcessState) *ExitError {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return &ExitError{Code: 128 + int(status.Signal()), How: state.String()}
	}
	return &ExitError{Code: state.ExitCode(), How: state.String()}
}
