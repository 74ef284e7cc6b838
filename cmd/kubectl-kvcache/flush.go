package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// flushWait is well past the time after which a running operator answers.
const flushWait = 90 * time.Second

func newFlushCommand(streams genericiooptions.IOStreams) *cobra.Command {
	command := &cobra.Command{
		Use:     "flush BINDING",
		Short:   "Empty one Binding's domain, as after new weights",
		Example: "  kubectl kvcache flush chat -n team-a",
		Args:    cobra.ExactArgs(1),
	}
	o := newChangeOptions(command, streams)
	newTenant := command.Flags().Bool("new-tenant", false, "also give the domain a new secret tenant, which only Pods made afterwards are told")
	command.RunE = func(command *cobra.Command, args []string) error {
		return o.flush(command.Context(), args[0], *newTenant)
	}
	return command
}

func (o *changeOptions) flush(ctx context.Context, name string, newTenant bool) error {
	namespace, _, err := o.cluster.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	client, err := newClient(o.cluster)
	if err != nil {
		return err
	}
	bindings := client.KVCacheV1alpha1().KVCachePoolBindings(namespace)
	binding, err := bindings.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	request, effect := string(binding.UID)+"/"+time.Now().UTC().Format(time.RFC3339Nano), "Where the backend cannot remove keys, the domain gets a new tenant instead, and they need a restart."
	switch backend := readBackendOf(ctx, client, binding); {
	case backend != nil && !backend.MultiTenancyEnabled():
		return errors.New(v1alpha1.FlushRefusal(backend, false))
	case newTenant:
		request, effect = request+v1alpha1.FlushNewTenant, "The domain gets a new tenant, so they need a restart."
	case backend != nil && v1alpha1.FlushRefusal(backend, false) != "":
		effect = v1alpha1.FlushRefusal(backend, false) + " The domain gets a new tenant instead, so the Pods need a restart."
	case backend != nil:
		effect = ""
	}
	if err := o.confirm(strings.TrimSpace(fmt.Sprintf("This removes every key of domain %s (%s), which %d Pods use through Binding %s/%s. They will compute those prefixes again. %s",
		binding.Spec.Domain.TenantID(), cmp.Or(binding.Status.UsageText, "size unknown"), len(binding.Status.UsedBy), namespace, name, effect))); err != nil {
		return err
	}

	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: binding.UID, Annotations: map[string]string{v1alpha1.AnnotationFlush: request},
	}})
	if err == nil {
		binding, err = bindings.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, flushWait, false, func(ctx context.Context) (_ bool, err error) {
		binding, err = bindings.Get(ctx, name, metav1.GetOptions{})
		return err == nil && binding.Status.Flush != nil && binding.Status.Flush.Request == request, err
	})
	switch {
	case err != nil:
		return fmt.Errorf("the operator has not answered, and will act when it runs; remove the annotation %s to withdraw the request: %w", v1alpha1.AnnotationFlush, err)
	case !binding.Status.Flush.Emptied:
		return errors.New(binding.Status.Flush.Message)
	}
	printMessages(o.Out, "", "", []string{binding.Status.Flush.Message})
	return nil
}

// readBackendOf returns nil to a user who may not read it.
func readBackendOf(ctx context.Context, client clientset.Interface, binding *v1alpha1.KVCachePoolBinding) *v1alpha1.KVCacheBackend {
	pool, err := client.KVCacheV1alpha1().KVCachePools().Get(ctx, binding.Spec.PoolRef.Name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	backend, err := client.KVCacheV1alpha1().KVCacheBackends().Get(ctx, pool.BackendName(), metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return backend
}
