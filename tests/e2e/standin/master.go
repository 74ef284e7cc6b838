package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// checkFlags has the real master parse the flags and nothing else, so that a bad flag fails at start
// while a bad policy file fails only at promotion. An unknown flag makes it list every fault and exit.
func checkFlags(flags []string) error {
	const unknown = "standin_parses_only"
	output, err := exec.Command(realMaster, slices.Concat(flags, []string{"-" + unknown})...).CombinedOutput()
	faults := slices.DeleteFunc(slices.Collect(strings.Lines(string(output))), func(line string) bool {
		return !strings.HasPrefix(line, "ERROR:") || strings.Contains(line, unknown)
	})
	if len(faults) == 0 {
		return nil
	}
	fmt.Fprint(os.Stderr, strings.Join(faults, ""))
	return err
}

// serve runs the real master until the term ends, with its admin port behind the stand-in's. It
// returns an error if the master ends first.
func serve(term context.Context, flags masterFlags, admin *admin) error {
	port, err := scratchPort()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(term, realMaster, slices.Concat(flags.passed, []string{"-metrics_port=" + port})...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		if term.Err() != nil {
			return nil
		}
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	upstream := net.JoinHostPort("127.0.0.1", port)
	for poll := time.Tick(20 * time.Millisecond); ; {
		select {
		case err := <-exited:
			if term.Err() != nil {
				return nil
			}
			return errors.Join(errors.New("the master ended"), err)
		case <-poll:
			if listening(upstream) && listening(net.JoinHostPort(flags.get("rpc_address", ""), flags.get("rpc_port", "50051"))) {
				admin.serveFrom(upstream)
				poll = nil
			}
		}
	}
}

func scratchPort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

func listening(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	return err == nil && conn.Close() == nil
}
