package preview

import (
	"encoding/json"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// Children returns what the operator would settle on for the admitted objects.
func Children(config render.Config, objects rules.Objects) []render.Object {
	var children []render.Object
	for _, backend := range objects.Backends {
		if backend.Managed() != nil {
			children = append(children, childrenOf(config, backend, objects)...)
		}
	}
	return children
}

func childrenOf(config render.Config, backend *v1alpha1.KVCacheBackend, objects rules.Objects) []render.Object {
	ceilings := map[string]int64{}
	var namespaces []string
	for _, pool := range objects.PoolsOf(backend.Name) {
		for _, binding := range objects.BindingsOf(pool.Name) {
			ceilings[binding.Spec.Domain.TenantID()] = binding.Spec.Quota.Ceiling.Value()
			namespaces = append(namespaces, binding.Namespace)
		}
	}
	var children []render.Object
	if backend.MultiTenancyEnabled() {
		children = append(children, render.Policy(config, backend, ceilings))
	}
	children = append(children, render.Leader(config, backend)...)
	children = append(children, render.Members(config, backend)...)
	for _, policy := range render.NetworkPolicies(config, backend, namespaces) {
		children = append(children, policy)
	}
	return children
}

// WriteYAML prints one document for each object.
func WriteYAML(out io.Writer, objects []render.Object) error {
	items, err := encode(objects)
	if err != nil {
		return err
	}
	for _, item := range items {
		document, err := yaml.JSONToYAML(item)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}

// WriteJSON prints the objects as one List.
func WriteJSON(out io.Writer, objects []render.Object) error {
	items, err := encode(objects)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "    ")
	return encoder.Encode(struct {
		metav1.TypeMeta `json:",inline"`
		Items           []json.RawMessage `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, items})
}

// encode gives each object its kind, and leaves out the status, which is all zeros.
func encode(objects []render.Object) ([]json.RawMessage, error) {
	items := make([]json.RawMessage, len(objects))
	for i, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err != nil {
			return nil, err
		}
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		whole, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(whole, &fields); err != nil {
			return nil, err
		}
		delete(fields, "status")
		if items[i], err = json.Marshal(fields); err != nil {
			return nil, err
		}
	}
	return items, nil
}
