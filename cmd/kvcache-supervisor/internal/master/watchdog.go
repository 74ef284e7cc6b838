package master

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// checkInterval is both the time between two checks and the time that the master has to answer one.
	checkInterval = time.Second
	// idleSilences is how many unanswered checks make a hang, if the master was idle at each.
	idleSilences = 8
	// exitHung is render.SupervisorExitHung, by which the operator names the cause.
	exitHung = 75
)

// ErrHung is the exit of a master that was killed for not answering.
var ErrHung = &ExitError{Code: exitHung, How: fmt.Sprintf("it was idle and answered nothing for %s, so it was killed", idleSilences*checkInterval)}

// Hung is closed once the master has stopped answering on its admin port while doing no work, as when it
// is stopped or deadlocked. One that is busy, or waits for a CPU or a disk, is left alone: it would lose its keys.
func (p *Process) Hung(ctx context.Context, adminAddress string) <-chan struct{} {
	hung := make(chan struct{})
	go func() {
		ticker := time.NewTicker(checkInterval)
		defer ticker.Stop()
		for silences := 0; silences < idleSilences; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if answers(ctx, adminAddress) {
				silences = 0
			} else if !groupIsBusy(p.cmd.Process.Pid) {
				silences++
			}
		}
		close(hung)
	}()
	return hung
}

var healthClient = &http.Client{Timeout: checkInterval, Transport: &http.Transport{}}

func answers(ctx context.Context, adminAddress string) bool {
	host, port, _ := net.SplitHostPort(adminAddress)
	if address := net.ParseIP(host); host == "" || address.IsUnspecified() {
		host = loopback
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/health", nil)
	if err != nil {
		return true
	}
	response, err := healthClient.Do(request)
	if err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	return err == nil
}

// groupIsBusy reports whether any thread of a process group runs, waits for a CPU or waits for a disk.
// What cannot be seen counts as busy.
func groupIsBusy(group int) bool {
	processes, err := procfs.AllProcs()
	return err != nil || slices.ContainsFunc(processes, func(process procfs.Proc) bool {
		if stat, err := process.Stat(); err != nil || stat.PGRP != group {
			return false
		}
		threads, err := procfs.AllThreads(process.PID)
		return err != nil || slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
			stat, _ := thread.Stat()
			return stat.State == "R" || stat.State == "D"
		})
	})
}
