// Command kubectl-kvcache previews, inspects and operates KV caches. On the PATH it runs as "kubectl kvcache".
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}

func run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	root := &cobra.Command{
		Use:           "kubectl-kvcache",
		Short:         "Preview, inspect and operate KV caches",
		Version:       version.Version,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl kvcache"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newRenderCommand(streams), newInjectCommand(streams), newStatusCommand(streams),
		newFlushCommand(streams), newRestartCommand(streams), newReportCommand(streams), newSizeCommand(streams), newCheckCommand(streams))
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)

	// kubectl asks a program of this name for a plugin's completions, so a link to this one will do.
	args := argv[1:]
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		printMessages(streams.ErrOut, "error: ", "", strings.Split(err.Error(), "\n"))
		return 1
	}
	return 0
}
