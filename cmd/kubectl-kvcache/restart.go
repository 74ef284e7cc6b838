package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func newRestartCommand(streams genericiooptions.IOStreams) *cobra.Command {
	command := &cobra.Command{
		Use:     "restart BACKEND (--leader | --group NAME)",
		Short:   "Restart a leader or a member group at the operator's pace",
		Example: "  kubectl kvcache restart dram --leader\n  kubectl kvcache restart dram --group default",
		Args:    cobra.ExactArgs(1),
	}
	o := newChangeOptions(command, streams)
	leader := command.Flags().Bool("leader", false, "restart the leader's replicas")
	group := command.Flags().String("group", "", "restart this group's members")
	command.MarkFlagsOneRequired("leader", "group")
	command.MarkFlagsMutuallyExclusive("leader", "group")
	command.RunE = func(command *cobra.Command, args []string) error {
		return o.restart(command.Context(), args[0], *leader, *group)
	}
	return command
}

// warnings collects what admission says.
type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// restart is an edit like any other, so a dry run of it has admission say what it will lose, and when.
func (o *changeOptions) restart(ctx context.Context, name string, leader bool, group string) error {
	config, err := o.cluster.ToRESTConfig()
	if err != nil {
		return err
	}
	var said warnings
	config.WarningHandler = &said
	client, err := clientset.NewForConfig(config)
	if err != nil {
		return err
	}
	backends := client.KVCacheV1alpha1().KVCacheBackends()
	backend, err := backends.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	what, patch, err := restartPatch(backend, leader, group)
	if err != nil {
		return err
	}
	if _, err := backends.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
		return err
	}
	if len(said) == 0 {
		said = warnings{"no key will be lost"}
	}
	if err := o.confirm(append([]string{fmt.Sprintf("This restarts %s of KVCacheBackend %s:", what, name)}, said...)...); err != nil {
		return err
	}
	if _, err := backends.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("nothing was restarted, perhaps because the backend was edited meanwhile: %w", err)
	}
	_, err = fmt.Fprintf(o.Out, "Restart requested. Follow it with: kubectl kvcache status %s --watch\n", backend.Name)
	return err
}

// restartPatch stamps the Pods' metadata. It applies only to the spec that the user was told about.
func restartPatch(backend *v1alpha1.KVCacheBackend, leader bool, group string) (what string, _ []byte, _ error) {
	if backend.Managed() == nil {
		return "", nil, fmt.Errorf("KVCacheBackend %s is an external store, whose Pods the operator does not run", backend.Name)
	}
	what, path, meta := "the leader", "/spec/connection/managed/leader", backend.Defaulted().Leader().PodMetadata
	if !leader {
		var names []string
		for _, g := range backend.Groups() {
			names = append(names, g.GroupName())
		}
		i := slices.Index(names, group)
		if i < 0 {
			return "", nil, fmt.Errorf("KVCacheBackend %s has no group %q, only %s", backend.Name, group, strings.Join(names, ", "))
		}
		what, path, meta = "group "+group, fmt.Sprint("/spec/connection/managed/members/", i), backend.Groups()[i].PodMetadata
	}
	stamped := ptr.Deref(meta, v1alpha1.PodMetadata{})
	stamped.Annotations = labels.Merge(stamped.Annotations, labels.Set{v1alpha1.AnnotationRestartedAt: time.Now().UTC().Format(time.RFC3339)})
	patch, err := json.Marshal([]jsonpatch.Operation{
		jsonpatch.NewOperation("test", "/metadata/generation", backend.Generation),
		jsonpatch.NewOperation("add", path+"/podMetadata", stamped),
	})
	return what, patch, err
}
