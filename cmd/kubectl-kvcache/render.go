package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/renderflags"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/manifest"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/preview"
	"github.com/kvcache-operator/kvcache-operator/render"
)

type renderOptions struct {
	genericiooptions.IOStreams
	files     []string
	output    string
	namespace string
	config    render.Config
}

func newRenderCommand(streams genericiooptions.IOStreams) *cobra.Command {
	o := &renderOptions{IOStreams: streams, config: render.DefaultConfig()}
	command := &cobra.Command{
		Use:   "render -f FILE",
		Short: "Check manifests without a cluster and print what the operator would make",
		Long: "Defaults and validates the backends, pools and Bindings in FILE as the cluster would, and prints\n" +
			"their children. Other kinds are skipped. Warnings go to stderr; a refusal exits 1.",
		Example: "  kubectl kvcache render -f cache.yaml\n  kustomize build . | kubectl kvcache render -f - -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	flags := command.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "YAML or JSON file, or - for stdin; may be repeated")
	flags.StringVarP(&o.output, "output", "o", "yaml", "yaml or json")
	flags.StringVarP(&o.namespace, "namespace", "n", "default", "namespace of a Binding that names none")
	flags.StringVar(&o.config.OperatorNamespace, "operator-namespace", o.config.OperatorNamespace, "namespace of the operator's Pods")
	renderflags.Add(flags, &o.config)
	completeOutput(command)
	return command
}

func completeOutput(command *cobra.Command) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)))
}

func (o *renderOptions) run(command *cobra.Command) error {
	write, known := map[string]func(io.Writer, []render.Object) error{"yaml": preview.WriteYAML, "json": preview.WriteJSON}[o.output]
	if !known {
		return fmt.Errorf("--output is %q; use yaml or json", o.output)
	}
	if len(o.files) == 0 {
		return errors.New("name a file with -f, or - for stdin")
	}
	if err := renderflags.Validate(o.config); err != nil {
		return err
	}
	var documents []manifest.Document
	for _, file := range o.files {
		read, err := o.read(file)
		if err != nil {
			return err
		}
		documents = append(documents, read...)
	}
	objects, warnings, err := preview.Admit(command.Context(), o.config, o.namespace, documents)
	for _, warning := range warnings {
		_, _ = fmt.Fprintln(o.ErrOut, "Warning:", warning)
	}
	if err != nil {
		return err
	}
	return write(o.Out, preview.Children(o.config, objects))
}

func (o *renderOptions) read(file string) ([]manifest.Document, error) {
	if file == "-" {
		return manifest.Read("stdin", o.In)
	}
	opened, err := os.Open(file) //nolint:gosec // Reading the file that the user names is the command's job.
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	return manifest.Read(file, opened)
}
