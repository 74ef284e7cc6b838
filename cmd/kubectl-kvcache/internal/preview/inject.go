package preview

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/manifest"
	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/terminal"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// Inject returns all the documents, with each labelled Pod and Pod template injected from the backends,
// pools and Bindings among them. The error names every fault.
func Inject(ctx context.Context, config base.Config, namespace string, documents []manifest.Document) ([]json.RawMessage, []string, error) {
	objects, warnings, err := admitAll(ctx, rules.Rules{Config: config, Stored: true}, namespace, documents)
	if err != nil {
		return nil, warnings, err
	}
	in := &injection{rules: rules.Rules{Config: config, View: objects}, namespace: namespace, warnings: warnings}
	items := make([]json.RawMessage, len(documents))
	for i, document := range documents {
		items[i] = in.inject(document)
	}
	if !in.found {
		in.warnings = append(in.warnings, fmt.Sprintf("found no Pod or Pod template with the label %s: \"true\"", v1alpha1.LabelInject))
	}
	return items, in.warnings, errors.Join(in.faults...)
}

type injection struct {
	rules     rules.Rules
	namespace string

	found    bool
	warnings []string
	faults   []error
}

func (in *injection) inject(document manifest.Document) json.RawMessage {
	var head struct {
		Metadata struct{ Name, GenerateName, Namespace string }
	}
	_ = json.Unmarshal(document.JSON, &head) // Faulty metadata is reported below, for the kinds that matter.
	namespace := cmp.Or(head.Metadata.Namespace, in.namespace)
	subject := fmt.Sprintf("%s: %s %s", document.Place, document.Kind, printable(namespace+"/"+cmp.Or(head.Metadata.Name, head.Metadata.GenerateName)))
	warn := func(warning string) { in.warnings = append(in.warnings, subject+": "+warning) }

	// Only one of a repeated key's values would be printed.
	if document.Repeated != nil {
		in.faults = append(in.faults, fmt.Errorf("%s: %w", subject, document.Repeated))
		return nil
	}
	kind := document.GroupVersionKind().GroupKind()
	if !webhook.HasPods(kind) {
		if bytes.Contains(document.JSON, []byte(`"`+v1alpha1.LabelInject+`"`)) {
			warn("is printed unchanged, since its Pod templates are not known here; the webhook injects the Pods made from it")
		}
		return document.JSON
	}
	injected, result, err := webhook.InjectObject(in.rules, kind, namespace, document.JSON)
	if err != nil {
		in.faults = append(in.faults, fmt.Errorf("%s: %w", subject, err))
		return nil
	}
	if result.Labelled {
		in.found = true
		if err := checkWorkload(document, namespace); err != nil {
			in.faults = append(in.faults, fmt.Errorf("%s: %w", subject, err))
		}
	}
	if result.Labelled && slices.Contains([]string{"kube-system", in.rules.Config.OperatorNamespace}, namespace) {
		warn("is printed unchanged, since Pods in this namespace are never injected")
		return document.JSON
	}
	for _, warning := range result.Warnings {
		warn(warning)
	}
	for _, fault := range result.Faults {
		in.faults = append(in.faults, fmt.Errorf("%s: %w", subject, fault))
	}
	return injected
}

// checkWorkload finds the wrong types and metadata that the API server would refuse before the webhook saw a Pod.
func checkWorkload(document manifest.Document, namespace string) error {
	workload, err := scheme.Scheme.New(document.GroupVersionKind())
	if err != nil {
		workload = &metav1.PartialObjectMetadata{}
	}
	if err := kubejson.Unmarshal(document.JSON, workload); err != nil {
		return err
	}
	object, err := meta.Accessor(workload)
	if err != nil {
		return err
	}
	object.SetNamespace(namespace)
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName("generated")
	}
	return validation.ValidateObjectMetaAccessor(object, true, validation.NameIsDNSSubdomain, field.NewPath("metadata")).ToAggregate()
}

// printable also cuts short what is too long for a name.
func printable(text string) string { return terminal.Escape(fmt.Sprintf("%.320s", text)) }
