// Package preview does without a cluster what admission and the handlers do in one.
package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/manifest"
	"github.com/kvcache-operator/kvcache-operator/crds/schema"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

var kinds = []string{v1alpha1.KindBackend, v1alpha1.KindPool, v1alpha1.KindBinding}

// admission collects the objects of a set of files, and all that is wrong with them.
type admission struct {
	rules     rules.Rules
	namespace string
	checker   *schema.Checker

	objects  rules.Objects
	places   map[string]string
	warnings []string
	faults   []error
}

// Admit defaults and validates the documents of the three kinds, and skips the rest. The error
// names every fault. A Binding without a namespace gets the given one.
func Admit(ctx context.Context, config base.Config, namespace string, documents []manifest.Document) (rules.Objects, []string, error) {
	return admitAll(ctx, rules.Rules{Config: config}, namespace, documents)
}

func admitAll(ctx context.Context, with rules.Rules, namespace string, documents []manifest.Document) (rules.Objects, []string, error) {
	checker, err := schema.NewChecker()
	if err != nil {
		return rules.Objects{}, nil, err
	}
	a := &admission{rules: with, namespace: namespace, checker: checker, places: map[string]string{}}
	// Backends come first and Bindings last, so that the order of a file makes no difference.
	documents = slices.SortedStableFunc(slices.Values(documents), func(x, y manifest.Document) int {
		return cmp.Compare(slices.Index(kinds, x.Kind), slices.Index(kinds, y.Kind))
	})
	for _, document := range documents {
		if a.wanted(document) {
			a.admit(ctx, document)
		}
	}
	if len(a.places) == 0 && len(a.faults) == 0 {
		a.warnings = append(a.warnings, "found no "+strings.Join(kinds, " or "))
	}
	return a.objects, a.warnings, errors.Join(a.faults...)
}

// wanted refuses what is surely a slip, where skipping it would pass a broken file as good.
func (a *admission) wanted(document manifest.Document) bool {
	group, _, _ := strings.Cut(document.APIVersion, "/")
	ourKind, ourVersion := slices.Contains(kinds, document.Kind), v1alpha1.SchemeGroupVersion.String()
	switch {
	case ourKind && document.APIVersion == ourVersion:
		return true
	case ourKind && group == v1alpha1.GroupName:
		a.refuse(document.Place, field.NotSupported(field.NewPath("apiVersion"), document.APIVersion, []string{ourVersion}))
	case group == v1alpha1.GroupName:
		a.refuse(document.Place, field.NotSupported(field.NewPath("kind"), document.Kind, kinds))
	case ourKind:
		a.warnings = append(a.warnings, fmt.Sprintf("%s: skipped a %s of %s; to use it here, set apiVersion to %s",
			document.Place, document.Kind, document.APIVersion, ourVersion))
	case document.Repeated != nil && strings.Contains(document.Repeated.Error(), `"apiVersion"`):
		a.refuse(document.Place, document.Repeated)
	}
	return false
}

func (a *admission) admit(ctx context.Context, document manifest.Document) {
	var head metav1.PartialObjectMetadata
	_ = json.Unmarshal(document.JSON, &head) // The schema check reports faulty metadata by field.
	name := head.Name
	if document.Kind == v1alpha1.KindBinding {
		head.Namespace = cmp.Or(head.Namespace, a.namespace)
		name = head.Namespace + "/" + name
	}
	identity := document.Kind + " " + name
	subject := document.Place + ": " + printable(identity)
	if earlier, again := a.places[identity]; again {
		a.refuse(subject, fmt.Errorf("metadata.name: already defined at %s", earlier))
		return
	}
	a.places[identity] = document.Place

	defaulted, faults, err := a.checker.Check(ctx, document.JSON)
	result := rules.Result{Faults: faults}
	if err = cmp.Or(document.Repeated, err); err == nil && len(faults) == 0 {
		result, err = a.validate(document.Kind, head.Namespace, defaulted)
	}
	if err != nil {
		a.refuse(subject, err)
	}
	result = result.Brief()
	for _, fault := range result.Faults {
		a.refuse(subject, fault)
	}
	for _, warning := range result.Warnings {
		a.warnings = append(a.warnings, subject+": "+warning)
	}
}

// validate applies the rules to one object, beside those before it, and then keeps it.
func (a *admission) validate(kind, namespace string, document []byte) (rules.Result, error) {
	validate := a.rules
	validate.View = a.objects
	switch kind {
	case v1alpha1.KindBackend:
		return keep(&a.objects.Backends, document, func(backend *v1alpha1.KVCacheBackend) rules.Result {
			backend.UID = ""
			validate.DefaultBackend(backend, nil)
			return validate.Backend(backend, nil)
		})
	case v1alpha1.KindPool:
		return keep(&a.objects.Pools, document, func(pool *v1alpha1.KVCachePool) rules.Result { return validate.Pool(pool, nil) })
	default:
		return keep(&a.objects.Bindings, document, func(binding *v1alpha1.KVCachePoolBinding) rules.Result {
			binding.Namespace = namespace
			return validate.Binding(binding, nil)
		})
	}
}

func keep[T any](kept *[]*T, document []byte, validate func(*T) rules.Result) (rules.Result, error) {
	object := new(T)
	if err := json.Unmarshal(document, object); err != nil {
		return rules.Result{}, err
	}
	result := validate(object)
	*kept = append(*kept, object)
	return result, nil
}

func (a *admission) refuse(subject string, fault error) {
	a.faults = append(a.faults, fmt.Errorf("%s: %w", subject, fault))
}
