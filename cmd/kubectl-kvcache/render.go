package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/manifest"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/preview"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func newRenderCommand(streams genericiooptions.IOStreams) *cobra.Command {
	o := &offlineCommand{IOStreams: streams, convert: renderChildren, writeYAML: preview.WriteYAML}
	return o.attach(&cobra.Command{
		Use:   "render -f FILE",
		Short: "Check manifests without a cluster and print what the operator would make",
		Long: "Defaults and validates the backends, pools and Bindings in FILE as the cluster would, and prints\n" +
			"their children. Other kinds are skipped. Warnings go to stderr; a refusal exits 1.",
		Example: "  kubectl kvcache render -f cache.yaml\n  kustomize build . | kubectl kvcache render -f - -o json",
	})
}

func renderChildren(ctx context.Context, config base.Config, namespace string, documents []manifest.Document) ([]json.RawMessage, []string, error) {
	objects, warnings, err := preview.Admit(ctx, config, namespace, documents)
	if err != nil {
		return nil, warnings, err
	}
	items, err := preview.Encode(preview.Children(config, objects))
	return items, warnings, err
}
