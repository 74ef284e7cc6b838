package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/report"
)

type statusOptions struct {
	genericiooptions.IOStreams
	cluster *genericclioptions.ConfigFlags
	output  string
	watch   bool
}

func newStatusCommand(streams genericiooptions.IOStreams) *cobra.Command {
	o := &statusOptions{IOStreams: streams, cluster: genericclioptions.NewConfigFlags(true)}
	command := &cobra.Command{
		Use:   "status [BACKEND]",
		Short: "Show each cache on one screen, and its problems with their remedies",
		Long: "Shows the leader, member groups, memory, pools and Bindings of one backend or of all, then each\n" +
			"problem with its remedy. Bindings come from every namespace unless --namespace names one.",
		Example:           "  kubectl kvcache status\n  kubectl kvcache status dram --watch",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: o.completeBackend,
		RunE: func(command *cobra.Command, args []string) error {
			return o.run(command.Context(), strings.Join(args, ""))
		},
	}
	o.cluster.AddFlags(command.Flags())
	command.Flags().StringVarP(&o.output, "output", "o", "", "json or yaml, in place of the screen")
	command.Flags().BoolVarP(&o.watch, "watch", "w", false, "print again after each change")
	completeOutput(command)
	return command
}

func (o *statusOptions) run(ctx context.Context, backend string) error {
	if o.output != "" && o.output != "json" && o.output != "yaml" {
		return fmt.Errorf("--output is %q; use json or yaml", o.output)
	}
	client, err := newClient(o.cluster)
	if err != nil {
		return err
	}
	source := report.Source{Client: client, Namespace: *o.cluster.Namespace}
	objects, err := source.Read(ctx)
	if err != nil {
		return err
	}
	if source.OnlyBindings = objects.OnlyBindings; source.OnlyBindings && backend != "" {
		return errors.New("you may not read KVCacheBackends; leave out the name to see this namespace's Bindings")
	}
	shown := report.Build(objects, backend)
	if backend != "" && len(shown.Backends) == 0 {
		return fmt.Errorf("KVCacheBackend %q not found", backend)
	}
	if err := o.print(shown); err != nil || !o.watch {
		return err
	}
	return source.Watch(ctx, func(objects report.Objects) error {
		next := report.Build(objects, backend)
		if reflect.DeepEqual(next, shown) {
			return nil
		}
		shown = next
		return o.print(next)
	})
}

func (o *statusOptions) print(shown report.Report) error {
	switch o.output {
	case "json":
		return printJSON(o.Out, shown)
	case "yaml":
		document, err := yaml.Marshal(shown)
		if err == nil {
			_, err = fmt.Fprintf(o.Out, "---\n%s", document)
		}
		return err
	}
	terminal := isTerminal(o.Out)
	screen := report.Screen{Colour: terminal && os.Getenv("NO_COLOR") == "", Now: time.Now()}.Draw(shown)
	if o.watch && terminal {
		screen = "\x1b[H\x1b[2J" + screen
	} else if o.watch {
		screen += "\n"
	}
	_, err := io.WriteString(o.Out, screen)
	return err
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func (o *statusOptions) completeBackend(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	client, err := newClient(o.cluster)
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	backends, err := client.KVCacheV1alpha1().KVCacheBackends().List(command.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []string
	for _, backend := range backends.Items {
		if strings.HasPrefix(backend.Name, prefix) {
			names = append(names, backend.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
