package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// changeOptions are those of a command that can lose keys.
type changeOptions struct {
	genericiooptions.IOStreams
	cluster *genericclioptions.ConfigFlags
	yes     bool
}

func newChangeOptions(command *cobra.Command, streams genericiooptions.IOStreams) *changeOptions {
	o := &changeOptions{IOStreams: streams, cluster: genericclioptions.NewConfigFlags(true)}
	o.cluster.AddFlags(command.Flags())
	command.Flags().BoolVarP(&o.yes, "yes", "y", false, "go on without asking")
	return o
}

// confirm says what will happen, and fails unless the user agrees.
func (o *changeOptions) confirm(consequences ...string) error {
	printMessages(o.ErrOut, "", "", consequences)
	if o.yes {
		return nil
	}
	_, _ = fmt.Fprint(o.ErrOut, "Go on? [y/N] ")
	answer, _ := bufio.NewReader(o.In).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed; answer y, or pass --yes")
	}
	return nil
}
