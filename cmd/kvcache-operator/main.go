// Command kvcache-operator runs Mooncake KV-cache stores on Kubernetes.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-operator/internal/app"
)

func main() {
	options := app.DefaultOptions()
	command := &cobra.Command{
		Use:           "kvcache-operator",
		Short:         "Run Mooncake KV-cache stores on Kubernetes",
		Version:       version.Version,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(*cobra.Command, []string) error { return app.Run(options) },
	}
	options.AddFlags(command.Flags())
	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "kvcache-operator:", err)
		os.Exit(1)
	}
}
