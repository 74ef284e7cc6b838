package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	loopback          = "127.0.0.1"
	preflightTimeout  = 2 * time.Minute
	preflightInterval = 20 * time.Millisecond
)

// Preflight starts the master on scratch loopback ports, waits until it listens, and kills it. A bad
// image, flag or policy so fails while the Pod is a standby, and never costs the serving leader its place.
func Preflight(ctx context.Context, command Command) error {
	command, err := command.OnScratchPorts(ctx)
	if err != nil {
		return err
	}
	process, err := Start(command.Argv)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, preflightTimeout,
		fmt.Errorf("the master did not open its ports within %s of a trial start", preflightTimeout))
	defer cancel()
	for !listening(ctx, command.RPCAddress, command.AdminAddress) {
		select {
		case <-process.Exited():
			return process.Kill()
		case <-ctx.Done():
			_ = process.Kill()
			return context.Cause(ctx)
		case <-time.After(preflightInterval):
		}
	}
	_ = process.Kill()
	return nil
}

// OnScratchPorts returns the command of a master that no client can find.
func (c Command) OnScratchPorts(ctx context.Context) (Command, error) {
	ports, err := scratchPorts(ctx, 2)
	if err != nil {
		return Command{}, fmt.Errorf("finding ports for a trial start: %w", err)
	}
	return ParseCommand(slices.Concat(c.Argv, []string{
		"-rpc_address=" + loopback, "-rpc_port=" + ports[0], "-metrics_port=" + ports[1],
		// Masters before 0.3.13 do not know -metrics_host.
		"-undefok=" + strings.Trim(c.Flag("undefok", "")+",metrics_host", ","), "-metrics_host=" + loopback,
	}))
}

// ScratchAddress returns a free one on loopback.
func ScratchAddress(ctx context.Context) (string, error) {
	ports, err := scratchPorts(ctx, 1)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(loopback, ports[0]), nil
}

func scratchPorts(ctx context.Context, count int) ([]string, error) {
	var ports []string
	for range count {
		port, err := reservePort(ctx)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// reservePort leaves a port in TIME_WAIT. For a minute the kernel then gives it only to a server that
// asks for it by number, which a master with a log does seconds after its start.
func reservePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return "", err
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, server.Close())
}

func listening(ctx context.Context, addresses ...string) bool {
	for _, address := range addresses {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return false
		}
		_ = conn.Close()
	}
	return true
}
