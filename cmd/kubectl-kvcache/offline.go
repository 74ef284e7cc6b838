package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/renderflags"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/manifest"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/preview"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// offlineCommand reads manifests and prints objects, with no cluster.
type offlineCommand struct {
	genericiooptions.IOStreams
	// convert makes the objects to print. Its warnings are printed even if it fails.
	convert   func(ctx context.Context, config base.Config, namespace string, documents []manifest.Document) ([]json.RawMessage, []string, error)
	writeYAML preview.Writer

	files     []string
	output    string
	namespace string
	config    base.Config
}

// attach gives a command its flags and its action.
func (o *offlineCommand) attach(command *cobra.Command) *cobra.Command {
	o.config = base.DefaultConfig()
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error { return o.run(command.Context()) }
	flags := command.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "YAML or JSON file, or - for stdin; may be repeated")
	flags.StringVarP(&o.output, "output", "o", "yaml", "yaml or json")
	flags.StringVarP(&o.namespace, "namespace", "n", "default", "namespace of an object that names none")
	flags.StringVar(&o.config.OperatorNamespace, "operator-namespace", o.config.OperatorNamespace, "namespace of the operator's Pods")
	renderflags.Add(flags, &o.config)
	completeOutput(command)
	return command
}

func completeOutput(command *cobra.Command) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)))
}

func (o *offlineCommand) run(ctx context.Context) error {
	write, known := map[string]preview.Writer{"yaml": o.writeYAML, "json": preview.WriteJSON}[o.output]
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
		read, err := readFile(o.In, file, manifest.Read)
		if err != nil {
			return err
		}
		documents = append(documents, read...)
	}
	items, warnings, err := o.convert(ctx, o.config, o.namespace, documents)
	printMessages(o.ErrOut, "Warning: ", "Warning: ", warnings)
	if err != nil {
		return err
	}
	return write(o.Out, items)
}
