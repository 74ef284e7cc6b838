package master

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var errEnded = errors.New("the master has ended")

// tracer holds the master's snapshot thread still, and lets it take one snapshot at a time. The master
// has no trigger for that: the thread wakes on a timer, locks the whole index, and forks a writer.
type tracer struct {
	thread int
	// stops has the thread's changes of state. It is closed once the thread has ended.
	stops <-chan unix.WaitStatus
	// calls are run by the one thread of ours that the kernel accepts as the tracer.
	calls chan func()
	ended chan struct{}
}

// trace parks a thread of the process.
func (p *Process) trace(thread int) (*tracer, error) {
	t := &tracer{thread: thread, calls: make(chan func()), ended: make(chan struct{})}
	parked := make(chan error)
	p.readers.Go(func() {
		defer close(t.ended)
		// A goroutine that ends while locked takes its thread along, and so any master that the thread has started.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := unix.PtraceSeize(thread); err != nil {
			parked <- fmt.Errorf("tracing the master's snapshot thread: %w", err)
			return
		}
		t.stops = follow(thread)
		parked <- t.park()
		t.serve()
	})
	return t, <-parked
}

// follow reaps a traced task too. Until then, nobody can wait for the process that it belongs to.
func follow(task int) <-chan unix.WaitStatus {
	stops := make(chan unix.WaitStatus)
	go func() {
		defer close(stops)
		for {
			var status unix.WaitStatus
			_, err := unix.Wait4(task, &status, unix.WALL, nil)
			if errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil {
				return
			}
			if stops <- status; !status.Stopped() {
				return
			}
		}
	}()
	return stops
}

func (t *tracer) serve() {
	for {
		select {
		case call := <-t.calls:
			call()
		case _, alive := <-t.stops:
			if !alive {
				return
			}
		}
	}
}

func (t *tracer) do(call func() error) error {
	result := make(chan error, 1)
	select {
	case t.calls <- func() { result <- call() }:
		return <-result
	case <-t.ended:
		return errEnded
	}
}

// resume lets the thread go on from a stop, with the signal that it stopped for, if any.
func (t *tracer) resume(stop unix.WaitStatus) {
	var signal unix.Signal
	if event(stop) == 0 && stop.Stopped() {
		signal = stop.StopSignal()
	}
	_ = unix.PtraceCont(t.thread, int(signal)) // If the thread has ended, stops says so.
}

func event(stop unix.WaitStatus) int { return int(stop >> 16) }

// park stops the running thread while it waits for its timer. There it holds no lock, and the writer
// of its last snapshot has ended.
func (t *tracer) park() error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for interrupted := false; ; {
		select {
		case <-ticker.C:
			if interrupted {
				continue
			}
			waits, err := t.waitsForTimer()
			if err != nil {
				return err
			}
			interrupted = waits && unix.PtraceInterrupt(t.thread) == nil
		case stop, alive := <-t.stops:
			if !alive {
				return errEnded
			}
			if waits, _ := t.waitsForTimer(); waits && event(stop) == unix.PTRACE_EVENT_STOP {
				return nil
			}
			interrupted = false
			t.resume(stop)
		}
	}
}

// waitsForTimer reports whether the thread is in a futex wait with a timeout. Its waits for locks have none.
func (t *tracer) waitsForTimer() (bool, error) {
	const timeoutArgument = 4
	call, err := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", t.thread))
	if err != nil {
		return false, fmt.Errorf("watching the master's snapshot thread: %w", err)
	}
	words := strings.Fields(string(call))
	return len(words) > timeoutArgument && words[0] == strconv.Itoa(unix.SYS_FUTEX) && words[timeoutArgument] != "0x0", nil
}

// runToFork lets the parked thread go until it has forked the writer. It is left stopped there, with the
// index still locked, so the master can neither answer nor change anything that the snapshot lacks.
func (t *tracer) runToFork() (writer int, _ error) {
	if err := errors.Join(unix.PtraceSetOptions(t.thread, unix.PTRACE_O_TRACEFORK), unix.PtraceCont(t.thread, 0)); err != nil {
		return 0, fmt.Errorf("waking the master's snapshot thread: %w", err)
	}
	for stop := range t.stops {
		if event(stop) == unix.PTRACE_EVENT_FORK {
			pid, err := unix.PtraceGetEventMsg(t.thread)
			return int(pid), errors.Join(err, unix.PtraceSetOptions(t.thread, 0))
		}
		t.resume(stop)
	}
	return 0, errEnded
}

// awaitWriter runs the writer to its end. It gets no signal: once the master is dead, its first line of log raises SIGPIPE.
func (t *tracer) awaitWriter(writer int) error {
	var last unix.WaitStatus
	for threadStops, writerStops := t.stops, follow(writer); ; {
		select {
		case stop, alive := <-threadStops:
			if !alive {
				threadStops = nil
			}
			t.resume(stop)
		case stop, alive := <-writerStops:
			switch {
			case alive:
				last = stop
				_ = unix.PtraceCont(writer, 0)
			case last.Signaled():
				return fmt.Errorf("the snapshot's writer ended by signal: %s", last.Signal())
			case !last.Exited() || last.ExitStatus() != 0:
				return errors.New("the master could not write a snapshot, as happens for up to two minutes after a member has left with moved keys or unfinished puts")
			default:
				return nil
			}
		}
	}
}
