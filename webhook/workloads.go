package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	applypatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// podTemplates says where each kind keeps the metadata and spec of its Pods.
var podTemplates = map[schema.GroupKind][]string{
	{Kind: "Pod"}:                        {""},
	{Kind: "ReplicationController"}:      {"spec.template"},
	{Group: "apps", Kind: "DaemonSet"}:   {"spec.template"},
	{Group: "apps", Kind: "Deployment"}:  {"spec.template"},
	{Group: "apps", Kind: "ReplicaSet"}:  {"spec.template"},
	{Group: "apps", Kind: "StatefulSet"}: {"spec.template"},
	{Group: "batch", Kind: "Job"}:        {"spec.template"},
	{Group: "batch", Kind: "CronJob"}:    {"spec.jobTemplate.spec.template"},
	{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}: {
		"spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate",
	},
}

// HasPods reports whether InjectObject knows where a kind keeps its Pods.
func HasPods(kind schema.GroupKind) bool { return podTemplates[kind] != nil }

// InjectResult is what injection found in an object. Its paths start at the object.
type InjectResult struct {
	rules.Result
	// Labelled is true if the object's Pods ask for injection.
	Labelled bool
}

// InjectObject does to a Pod, or to a workload's Pod templates, what the webhook does to each Pod.
// Fields that the Go types lack, and all outside the templates, stay as they are.
func InjectObject(r rules.Rules, kind schema.GroupKind, namespace string, object []byte) ([]byte, InjectResult, error) {
	var result InjectResult
	if err := checkSize(object); err != nil {
		return nil, result, err
	}
	var unlabelled []string
	for _, path := range podTemplates[kind] {
		edited, err := editAt(object, strings.FieldsFunc(path, func(r rune) bool { return r == '.' }), func(template []byte) ([]byte, error) {
			meta, err := decode[metav1.PartialObjectMetadata](template)
			if err != nil {
				return nil, err
			}
			if meta.Labels[v1alpha1.LabelInject] != "true" {
				unlabelled = append(unlabelled, rules.UnlabelledWarnings(path, meta.ObjectMeta)...)
				return template, nil
			}
			result.Labelled = true
			return injectTemplate(r, namespace, path, template, &result.Result)
		})
		if err != nil {
			return nil, result, err
		}
		object = edited
	}
	if !result.Labelled && len(unlabelled) == 0 && kind.Kind != "Pod" {
		unlabelled = misplacedLabel(object, podTemplates[kind][0])
	}
	result.Warnings = append(result.Warnings, unlabelled...)
	result.Result = result.Brief()
	return object, result, nil
}

func injectTemplate(r rules.Rules, namespace, path string, template []byte, result *rules.Result) ([]byte, error) {
	pod, err := decode[corev1.Pod](template)
	if err != nil {
		return nil, err
	}
	var found rules.Result
	patch, err := patchOf(pod, func() { found = r.Inject(namespace, pod) })
	for _, fault := range found.Faults {
		fault.Field = strings.TrimPrefix(path+"."+fault.Field, ".")
		result.Faults = append(result.Faults, fault)
	}
	for _, warning := range found.Warnings {
		result.Warnings = append(result.Warnings, strings.TrimPrefix(path+"."+warning, "."))
	}
	if err != nil || patch == nil || len(found.Faults) > 0 {
		return template, err
	}
	operations, err := applypatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return operations.Apply(template)
}

// editAt replaces the value at a path of a JSON object, if there is one.
func editAt(object []byte, path []string, edit func([]byte) ([]byte, error)) ([]byte, error) {
	if len(path) == 0 {
		return edit(object)
	}
	var members map[string]json.RawMessage
	err := json.Unmarshal(object, &members)
	if err != nil {
		return nil, fmt.Errorf("the parent of %s is not an object", path[0])
	}
	if members[path[0]] == nil {
		return object, nil
	}
	if members[path[0]], err = editAt(members[path[0]], path[1:], edit); err != nil {
		return nil, err
	}
	return json.Marshal(members)
}

// misplacedLabel warns of a workload that asks for injection in its own metadata, or in a CronJob's jobTemplate.
func misplacedLabel(object []byte, templatePath string) []string {
	workload, err := decode[struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			JobTemplate metav1.PartialObjectMetadata `json:"jobTemplate"`
		} `json:"spec"`
	}](object)
	if err != nil {
		return nil
	}
	return append(rules.MisplacedWarnings("metadata", workload.Metadata, templatePath),
		rules.MisplacedWarnings("spec.jobTemplate.metadata", workload.Spec.JobTemplate.ObjectMeta, templatePath)...)
}

// checkWorkload tells whoever applies a workload what will become of its Pods, since the answers to those
// go to a controller. It never refuses: the Binding may be applied a moment later.
func (a *admitter) checkWorkload(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	kind := schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind}
	result, err := a.evaluate(ctx, func(v *view) rules.Result {
		_, found, _ := InjectObject(rules.Rules{Config: a.config, View: v, Running: v, Namespaces: v}, kind, request.Namespace, request.Object.Raw)
		return found.Result
	})
	if err != nil {
		return verdict{warnings: []string{"its Pods could not be checked for injection: " + err.Error()}}, nil
	}
	var warnings []string
	for _, fault := range result.Faults {
		warnings = append(warnings, "its Pods will be refused: "+fault.Error())
	}
	return verdict{warnings: append(warnings, result.Warnings...)}, nil
}
