package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/handover"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/supervise"
)

type runOptions struct {
	lease, address string
	policy         master.Policy
	handover       handover.Config
	handoverPort   uint16
}

func runCommand() *cobra.Command {
	var options runOptions
	cmd := &cobra.Command{
		Use:   "run --lease=NAMESPACE/NAME --address=IP [flags] -- mooncake_master [ARGS...]",
		Short: "Stand for election, and run the master while elected",
		RunE: func(cmd *cobra.Command, argv []string) error {
			config, err := options.config(argv)
			if err != nil {
				return err
			}
			if config.Client, err = leaseClient(); err != nil {
				return err
			}
			config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)).With("program", program)
			if options.handover.Dir != "" {
				config.Handover = &options.handover
				config.Handover.Address, config.Handover.Log = net.JoinHostPort(options.address, strconv.Itoa(int(options.handoverPort))), config.Log
			}
			klog.SetSlogLogger(config.Log)
			return supervise.Run(cmd.Context(), config)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&options.lease, "lease", "", "the Lease to hold, as NAMESPACE/NAME")
	flags.StringVar(&options.address, "address", "", "this Pod's IP; with the master's RPC port it names the holder")
	flags.StringVar(&options.policy.Source, "policy-source", "", "the mounted tenant quota policy")
	flags.StringVar(&options.policy.Link, "policy-link", "", "a path to link to --policy-source before each start of the master")
	flags.StringVar(&options.handover.Dir, "handover-dir", "", "keep the cache from term to term, with snapshots or a log in this directory, whose other files are removed")
	flags.Uint16Var(&options.handoverPort, "handover-port", 9004, "where replicas fetch each other's snapshots")
	flags.StringVar(&options.handover.Template, "template", "", "identifies the image and flags; a standby with other ones first tries the leader's snapshot")
	return cmd
}

// config checks the options, and reports all their faults at once.
func (o runOptions) config(argv []string) (supervise.Config, error) {
	lease, leaseErr := parseLease(o.lease)
	command, commandErr := master.ParseCommand(argv)
	err := errors.Join(leaseErr, checkAddress(o.address), checkPolicy(o.policy), commandErr)
	return supervise.Config{Lease: lease, Address: o.address, Command: command, Policy: o.policy}, err
}

func parseLease(text string) (types.NamespacedName, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return types.NamespacedName{}, fmt.Errorf("--lease is %q: give NAMESPACE/NAME", text)
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, nil
}

// checkAddress refuses what replicas could share, since replicas of one identity would all serve.
func checkAddress(text string) error {
	if address, err := netip.ParseAddr(text); err != nil || address.IsUnspecified() {
		return fmt.Errorf("--address is %q: give this Pod's own IP", text)
	}
	return nil
}

func checkPolicy(policy master.Policy) error {
	switch {
	case policy == master.Policy{}:
		return nil
	case !filepath.IsAbs(policy.Source) || !filepath.IsAbs(policy.Link):
		return errors.New("--policy-source and --policy-link go together: give both, as absolute paths")
	case filepath.Clean(policy.Source) == filepath.Clean(policy.Link):
		return errors.New("--policy-link would replace --policy-source: give two different paths")
	}
	return nil
}

func leaseClient() (coordinationclient.LeasesGetter, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the API server (mount a service account token, or set KUBECONFIG): %w", err)
	}
	config.UserAgent = program + "/" + version.Version
	// The election paces itself, and a renewal must never queue.
	config.QPS = -1
	// Under HTTP/1.1 a request that times out takes its connection with it, so the retry can reach
	// another API server. HTTP/2 would reuse the dead connection for longer than a term lasts.
	config.NextProtos = []string{"http/1.1"}
	return coordinationclient.NewForConfig(config)
}
