package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// TestMain lets the test binary play the supervisor, a forking launcher, and a fake master.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "run", "install":
			os.Exit(execute(os.Args[1:], prepareFaults()))
		case "launcher":
			os.Exit(fakeLauncher(os.Args[2:]))
		case "master":
			fmt.Fprintln(os.Stderr, fakeMaster(os.Args[2:]))
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

// fakeLauncher forks, as the launcher in Mooncake's wheels did up to 0.3.12.
func fakeLauncher(args []string) int {
	cmd := exec.Command(os.Args[0], append([]string{"master"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	_ = cmd.Run()
	return cmd.ProcessState.ExitCode()
}

// fakeMaster opens both ports. It tells its process id and policy at /state, and ends at /exit and /kill.
func fakeMaster(args []string) error {
	flags := flag.NewFlagSet("master", flag.ContinueOnError)
	rpcHost, rpcPort := flags.String("rpc_address", "", ""), flags.String("rpc_port", "", "")
	adminHost, adminPort := flags.String("metrics_host", "", ""), flags.String("metrics_port", "", "")
	policyPath := flags.String("policy", "", "")
	flags.String("undefok", "", "")
	if err := flags.Parse(args); err != nil {
		os.Exit(64)
	}
	policy, policyErr := os.ReadFile(*policyPath)
	rpc, listenErr := net.Listen("tcp", net.JoinHostPort(*rpcHost, *rpcPort))
	if err := errors.Join(policyErr, listenErr); err != nil {
		return err
	}
	defer rpc.Close()
	// As a quota change does, replace the link with a file.
	if err := errors.Join(os.Remove(*policyPath), os.WriteFile(*policyPath, []byte("stale"), 0o600)); err != nil {
		return err
	}
	fmt.Println("master on stdout at", rpc.Addr())
	fmt.Fprintln(os.Stderr, "master on stderr at", rpc.Addr())
	http.HandleFunc("/state", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%d %s", os.Getpid(), policy) })
	// After /busy, it works without end and answers no health check.
	var busy sync.Mutex
	http.HandleFunc("/health", func(http.ResponseWriter, *http.Request) { busy.Lock(); defer busy.Unlock() })
	http.HandleFunc("/busy", func(http.ResponseWriter, *http.Request) {
		busy.Lock()
		go func() {
			for {
				runtime.Gosched()
			}
		}()
	})
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(42) })
	http.HandleFunc("/kill", func(http.ResponseWriter, *http.Request) { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
	return http.ListenAndServe(net.JoinHostPort(*adminHost, *adminPort), nil)
}
