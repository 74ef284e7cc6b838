package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/check"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/terminal"
)

type checkOptions struct {
	genericiooptions.IOStreams
	cluster       *genericclioptions.ConfigFlags
	image, output string
}

func newCheckCommand(streams genericiooptions.IOStreams) *cobra.Command {
	o := &checkOptions{IOStreams: streams, cluster: genericclioptions.NewConfigFlags(true)}
	command := &cobra.Command{
		Use:   "check BINDING | pod/NAME",
		Short: "Put, get and remove a value through each member, and say with whom an engine shares",
		Long: "For a Binding, a short-lived Pod in its namespace does that with the store's own client. For a Pod, the engine's\n" +
			"container does, and the engine is compared with the Binding's others. It ends within a minute, and exits 1 on a failure.",
		Example: "  kubectl kvcache check chat -n team-a\n  kubectl kvcache check pod/vllm-0 -n team-a -o json",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return o.run(command.Context(), args[0]) },
	}
	o.cluster.AddFlags(command.Flags())
	command.Flags().StringVar(&o.image, "image", "", "for a Binding, an image with Mooncake's Python client; by default the members' own")
	command.Flags().StringVarP(&o.output, "output", "o", "", "json, in place of the table")
	return command
}

func (o *checkOptions) run(ctx context.Context, subject string) error {
	kind, pod, _ := strings.Cut(subject, "/")
	isPod := pod != "" && slices.Contains([]string{"pod", "pods", "po"}, strings.ToLower(kind))
	if isPod && o.image != "" {
		return errors.New("--image is for a Binding; a Pod is checked with its own client")
	}
	checker, err := o.checker()
	if err := errors.Join(checkJSONOutput(o.output), err); err != nil {
		return err
	}
	var report *check.Report
	if isPod {
		report = checker.Pod(ctx, pod)
	} else {
		report = checker.Binding(ctx, subject)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if o.output == "json" {
		err = printJSON(o.Out, report)
	} else {
		_, err = io.WriteString(o.Out, report.Draw())
	}
	printMessages(o.ErrOut, "warning: ", "warning: ", report.Warnings)
	return errors.Join(err, failuresOf(report))
}

func (o *checkOptions) checker() (c check.Checker, err error) {
	c.Image = o.image
	if c.Namespace, _, err = o.cluster.ToRawKubeConfigLoader().Namespace(); err != nil {
		return c, err
	}
	c.Config, c.Client, c.Kube, err = newBusyClients(o.cluster)
	return c, err
}

// failuresOf gives a remedy once for the failures in a row that have it.
func failuresOf(report *check.Report) (all error) {
	for i, failure := range report.Failures {
		step := "step " + failure.Step
		if failure.Member != "" {
			step += ", member " + failure.Member
		}
		all = errors.Join(all, errors.New(terminal.Escape(step+": "+failure.Message)))
		if i+1 == len(report.Failures) || report.Failures[i+1].Remedy != failure.Remedy {
			all = errors.Join(all, fmt.Errorf("  remedy: %s", failure.Remedy))
		}
	}
	return all
}
