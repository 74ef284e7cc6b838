package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/bugreport"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func newReportCommand(streams genericiooptions.IOStreams) *cobra.Command {
	cluster, defaults := genericclioptions.NewConfigFlags(true), base.DefaultConfig()
	var source bugreport.Source
	var path string
	command := &cobra.Command{
		Use:   "report [BACKEND | --binding NAME]",
		Short: "Write one archive for a bug report",
		Long: "Writes the backends, pools and Bindings, and the operator's and the stores' Pods, logs, Events and Leases.\n" +
			"For one backend or Binding it adds their engines' status, and what the guard and Mooncake's client logged there.\n" +
			"It reads no Secret, and leaves out the values of extraEnv. Logs can name keys, namespaces and nodes.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if source.Backend = strings.Join(args, ""); source.Backend != "" && source.Binding != "" {
				return errors.New("name a backend or a Binding, not both")
			}
			var err error
			if _, source.Client, source.Kube, err = newBusyClients(cluster); err != nil {
				return err
			}
			source.Namespace = *cluster.Namespace
			if source.Binding != "" {
				if source.Namespace, _, err = cluster.ToRawKubeConfigLoader().Namespace(); err != nil {
					return err
				}
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fmt.Errorf("%w; choose another --file", err)
			}
			missing, err := source.Write(command.Context(), file)
			if err := errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			printMessages(streams.ErrOut, "warning: ", "warning: ", missing)
			printMessages(streams.Out, "", "", []string{"Wrote " + path})
			return nil
		},
	}
	flags := command.Flags()
	cluster.AddFlags(flags)
	flags.StringVar(&path, "file", "kvcache-report-"+time.Now().UTC().Format("20060102-150405")+".tar.gz", "the archive to write; it must not exist")
	flags.StringVar(&source.Binding, "binding", "", "report on this Binding, its store and its engines")
	flags.StringVar(&source.StoreNamespace, "store-namespace", defaults.StoreNamespace, "where the stores run")
	flags.StringVar(&source.OperatorNamespace, "operator-namespace", defaults.OperatorNamespace, "where the operator runs")
	return command
}
