package main

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/preview"
)

func newInjectCommand(streams genericiooptions.IOStreams) *cobra.Command {
	o := &offlineCommand{IOStreams: streams, convert: preview.Inject, writeYAML: preview.WriteYAMLList}
	return o.attach(&cobra.Command{
		Use:   "inject -f FILE",
		Short: "Point engines at their cache without a cluster, as the webhook would",
		Long: "Prints the objects in FILE as one List, with each labelled Pod and Pod template injected. Their Bindings,\n" +
			"pools and backends must be in the input too. Warnings go to stderr; a refusal exits 1.",
		Example: "  kubectl kvcache inject -f cache.yaml -f engine.yaml\n  helm template . | kubectl kvcache inject -f - -f cache.yaml -o json",
	})
}
