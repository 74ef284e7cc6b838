package supervise

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// deadman is a kernel timer that kills this process, and so the master. It fences a supervisor
// that is stopped or starved, and cannot run its own timers.
type deadman struct{ id int32 }

// sigevent is the kernel's struct of that name; the padding makes it at least the 64 bytes it reads.
type sigevent struct {
	_      uintptr
	signal int32
	_      [56]byte
}

func newDeadman() (*deadman, error) {
	d, event := new(deadman), &sigevent{signal: int32(unix.SIGKILL)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(event)), uintptr(unsafe.Pointer(&d.id)))
	if errno != 0 {
		return nil, fmt.Errorf("creating the fencing timer: %w", errno)
	}
	return d, nil
}

// arm replaces any earlier deadline.
func (d *deadman) arm(deadline time.Time) { d.set(max(time.Until(deadline), time.Nanosecond)) }

func (d *deadman) disarm() { d.set(0) }

// set cannot fail: the timer exists and the delay is not negative.
func (d *deadman) set(delay time.Duration) {
	spec := &unix.ItimerSpec{Value: unix.NsecToTimespec(delay.Nanoseconds())}
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(d.id), 0, uintptr(unsafe.Pointer(spec)), 0, 0, 0)
}
