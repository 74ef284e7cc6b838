// Command standin stands in for a mooncake_master built with Lease election, which no published
// wheel is. It is installed under that name, takes the election flags, elects with Mooncake's timers
// and answers, and runs the wheel's real master, unelected, for as long as it serves.
//
// Like the master that it imitates, it has no signal handler and never releases its Lease.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
)

const realMaster = "mooncake_master.real"

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	err := run(os.Args[1:])
	exit, ended := errors.AsType[*exec.ExitError](err)
	if !ended {
		log.Print(err)
		os.Exit(255)
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		os.Exit(128 + int(status.Signal()))
	}
	os.Exit(exit.ExitCode())
}

// run returns only on failure.
func run(args []string) error {
	path, err := exec.LookPath(realMaster)
	if err != nil {
		return err
	}
	flags := parseFlags(args)
	if !flags.leaseElection() {
		return syscall.Exec(path, append([]string{realMaster}, args...), os.Environ())
	}
	if err := checkFlags(flags.passed); err != nil {
		return fmt.Errorf("checking the flags: %w", err)
	}
	lease, err := flags.lease()
	if err != nil {
		return err
	}
	admin := newAdmin()
	if err := admin.listen(flags.get("metrics_port", "9003")); err != nil {
		return err
	}
	return elect(lease, flags, admin)
}
