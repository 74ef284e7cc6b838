// Command kvcache-supervisor elects one of several Mooncake masters through a Kubernetes Lease,
// for images whose master cannot do so itself.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
)

const program = "kvcache-supervisor"

func main() { os.Exit(execute(os.Args[1:], os.Stderr)) }

// execute returns the exit code, which is the master's own if the master ended by itself.
func execute(args []string, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	root := &cobra.Command{
		Use:               program,
		Short:             "Run a Mooncake master only while holding a Kubernetes Lease",
		Version:           version.Version,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(installCommand(), runCommand())
	root.SetArgs(args)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", program, err)
	if exit, ok := errors.AsType[*master.ExitError](err); ok {
		return exit.Code
	}
	return 1
}
