package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Command is the command line of an unelected master, with the addresses that it will listen on.
type Command struct {
	Argv []string
	// RPCPort is the port that clients dial.
	RPCPort string
	// RPCAddress is where the master will listen for them, and AdminAddress where it will serve its probes.
	RPCAddress, AdminAddress string
}

// ParseCommand reads the ports out of argv, the program first.
func ParseCommand(argv []string) (Command, error) {
	if len(argv) == 0 {
		return Command{}, errors.New("no master command: give it after --")
	}
	flags := argv[1:]
	if slices.Contains(flags, "--") {
		return Command{}, errors.New("the master's flags contain --, which would hide every later flag: remove it")
	}
	rpcPort, err := port(flags, "rpc_port", "50051")
	if err != nil {
		return Command{}, err
	}
	adminPort, err := port(flags, "metrics_port", "9003")
	if err != nil {
		return Command{}, err
	}
	rpc, admin := net.JoinHostPort(value(flags, "rpc_address", ""), rpcPort), net.JoinHostPort(value(flags, "metrics_host", ""), adminPort)
	return Command{Argv: argv, RPCPort: rpcPort, RPCAddress: rpc, AdminAddress: admin}, nil
}

var flagInHelp = regexp.MustCompile(`(?m)^\s+-(\w+) \(`)

// KnownFlags returns those that the master lists in its help, which tell what it can do.
func (c Command) KnownFlags(ctx context.Context) (names []string) {
	help, _ := exec.CommandContext(ctx, c.Argv[0], slices.Concat(c.Argv[1:], []string{"-help"})...).Output() // It then exits with 1.
	for _, match := range flagInHelp.FindAllSubmatch(help, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// Flag returns the value that the command gives a flag.
func (c Command) Flag(name, fallback string) string { return value(c.Argv[1:], name, fallback) }

func port(flags []string, name, fallback string) (string, error) {
	text := value(flags, name, fallback)
	if number, err := strconv.ParseUint(text, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("the master's -%s is %q: give a port from 1 to 65535", name, text)
	}
	return text, nil
}

// value finds a flag as gflags does: one dash or two, dashes for underscores, and the last one wins.
func value(flags []string, name, fallback string) string {
	found := fallback
	for i, flag := range flags {
		key, text, joined := strings.Cut(flag, "=")
		if !strings.HasPrefix(key, "-") || strings.ReplaceAll(strings.TrimLeft(key, "-"), "-", "_") != name {
			continue
		}
		if !joined && i+1 < len(flags) {
			text = flags[i+1]
		}
		found = text
	}
	return found
}
