package master

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Traced is a master that takes a snapshot only when asked to.
type Traced struct {
	*Process

	// Restored is true if the master said that it had read the snapshot which it was given.
	Restored bool
	// pid is the master's own, which differs from the started command's behind a launcher.
	pid    int
	dir    string
	tracer *tracer
}

var threadStarted = regexp.MustCompile(`^I\d+ [\d:.]+ +(\d+) \S+ \[Snapshot\] snapshot_thread started`)

const restoredLine = "[Restore] Successfully restored state"

// StartTraced starts a master that writes its snapshots to dir, and with restore reads one from there
// first. It returns once the master has done so. If the master ends meanwhile, the error is an *ExitError.
func StartTraced(ctx context.Context, argv []string, dir string, restore bool) (*Traced, error) {
	log, stderr, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("making a pipe for the master's log: %w", err)
	}
	process, err := start(slices.Concat(argv, []string{
		"-enable_snapshot=true", "-snapshot_object_store_type=local", "-snapshot_interval_seconds=1",
		"-enable_snapshot_restore=" + strconv.FormatBool(restore),
	}), []string{
		"MOONCAKE_SNAPSHOT_LOCAL_PATH=" + dir,
		// Without it, a restore drops every key that is not being read at that moment.
		"MOONCAKE_MASTER_SERVICE_SNAPSHOT_TEST_SKIP_CLEANUP=1",
	}, stderr)
	_ = stderr.Close()
	if err != nil {
		_ = log.Close()
		return nil, err
	}
	t, thread := &Traced{Process: process, dir: dir}, make(chan int, 1)
	process.readers.Go(func() { t.followLog(log, thread) })
	select {
	case id := <-thread:
		err = t.park(ctx, id)
	case <-process.Exited():
		return nil, process.Kill()
	case <-ctx.Done():
		err = fmt.Errorf("the master has not logged the start of its snapshot thread: %w", context.Cause(ctx))
	}
	if err != nil {
		_ = process.Kill()
		return nil, err
	}
	return t, nil
}

// followLog passes the log on. It reads it only until the snapshot thread starts, which is before any
// client can put words of its own there.
func (t *Traced) followLog(log *os.File, thread chan<- int) {
	defer log.Close()
	lines := bufio.NewReader(io.TeeReader(log, os.Stderr))
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		t.Restored = t.Restored || strings.Contains(line, restoredLine)
		if match := threadStarted.FindStringSubmatch(line); match != nil {
			id, _ := strconv.Atoi(match[1])
			thread <- id
			_, _ = io.Copy(os.Stderr, log)
			return
		}
	}
}

func (t *Traced) park(ctx context.Context, thread int) error {
	task, err := procfs.NewProc(thread)
	if err != nil {
		return fmt.Errorf("finding the master's snapshot thread: %w", err)
	}
	stat, statErr := task.Stat()
	status, statusErr := task.NewStatus()
	if err := errors.Join(statErr, statusErr); err != nil || stat.PGRP != t.cmd.Process.Pid {
		return errors.Join(err, fmt.Errorf("thread %d, which the master's log names, is not the master's", thread))
	}
	defer context.AfterFunc(ctx, t.Abort)()
	t.pid = status.TGID
	t.tracer, err = t.trace(thread)
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	return t.clear()
}

// clear keeps whatever the master has restored or written so far from passing for its next snapshot.
func (t *Traced) clear() error { return errors.Join(os.RemoveAll(t.dir), os.Mkdir(t.dir, 0o700)) }

// collect moves the snapshot to a path that does not exist, unless taking it has failed.
func (t *Traced) collect(to string, err error) error {
	if err == nil {
		err = os.Rename(t.dir, to)
	}
	return errors.Join(err, t.clear())
}

// Snapshot has the master write a snapshot to a new directory, and serve on. The snapshot is stale at once, so no master
// may ever serve from it. It returns early if the master is killed.
func (t *Traced) Snapshot(to string) error {
	return t.tracer.do(func() error {
		writer, err := t.tracer.runToFork()
		if err != nil {
			return err
		}
		_ = unix.PtraceCont(t.tracer.thread, 0)
		return t.collect(to, errors.Join(t.tracer.awaitWriter(writer), t.tracer.park()))
	})
}

// Fence kills the master at the instant at which it starts a snapshot, or with no snapshot when ctx ends.
// It returns once the master is dead. The function that it returns waits for the snapshot; Kill comes after that.
func (t *Traced) Fence(ctx context.Context, to string) (written func() error) {
	stop := context.AfterFunc(ctx, t.Abort)
	result := make(chan error, 1)
	go func() {
		err := t.tracer.do(func() error {
			writer, err := t.tracer.runToFork()
			if err != nil {
				return err
			}
			_ = unix.Kill(t.pid, unix.SIGKILL)
			return t.collect(to, t.tracer.awaitWriter(writer))
		})
		if err != nil {
			t.Abort()
		}
		result <- err
	}()
	<-t.Exited()
	inTime := stop()
	return func() error {
		if err := <-result; inTime {
			return err
		}
		return errors.New("the master did not start its last snapshot before its Lease ran out")
	}
}
