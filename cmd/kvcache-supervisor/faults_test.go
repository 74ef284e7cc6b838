package main

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Variables with which a test plants a fault in a supervisor.
const (
	// envStep is a message of the supervisor's log, at which it sends itself the signal envSignal.
	envStep, envSignal = "TEST_STEP", "TEST_SIGNAL"
	envNoPtrace        = "TEST_NO_PTRACE"
)

// prepareFaults returns the supervisor's standard error.
func prepareFaults() io.Writer {
	if os.Getenv(envNoPtrace) != "" {
		forbidPtrace()
	}
	signal, _ := strconv.Atoi(os.Getenv(envSignal))
	return tripwire{[]byte(os.Getenv(envStep)), syscall.Signal(signal)}
}

type tripwire struct {
	step   []byte
	signal syscall.Signal
}

func (w tripwire) Write(line []byte) (int, error) {
	n, err := os.Stderr.Write(line)
	if w.signal != 0 && bytes.Contains(line, w.step) {
		// Sent to this very thread, the signal acts before the call returns.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), w.signal)
	}
	return n, err
}

// forbidPtrace gives this process the filter that a stricter seccomp profile would.
func forbidPtrace() {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PTRACE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		panic(errno)
	}
}
