package check

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// A check ends within a minute: patience for all steps, of which a new Pod may take startPatience, and then cleanPatience.
const (
	patience      = 54 * time.Second
	startPatience = 25 * time.Second
	cleanPatience = 4 * time.Second
)

// Checker checks what one namespace uses.
type Checker struct {
	Config    *rest.Config
	Kube      kubernetes.Interface
	Client    clientset.Interface
	Namespace string
	// Image replaces the members' own in the check of a Binding.
	Image string
}

// Binding runs a client in a Pod of its own. The name is NAME, or NAMESPACE/NAME for a Binding that is shared.
func (c Checker) Binding(ctx context.Context, name string) *Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pod := c.newPod(name, c.Image)
	report := newReport(pod)
	created, err := c.Kube.CoreV1().Pods(c.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	// The Pod may exist though its answer was lost.
	if !refused(err) {
		defer c.remove(ctx, pod, report)
	}
	if err != nil {
		report.fail(stepStart, err.Error(), remedyOfRefusal(err))
		return report
	}
	roster, err := rosterOf(created)
	if protocol := engine.InjectedInto(created).Protocol; err != nil {
		report.fail(stepStart, err.Error(), remedyOperator)
	} else if protocol != base.Protocol(v1alpha1.ProtocolTCP) {
		report.fail(stepStart, "the store's transport is "+protocol+", and only an engine has its devices", "check an engine, as pod/NAME")
	} else if running := c.awaitRunning(ctx, created, report); running != nil {
		c.probe(ctx, running, roster, report)
		c.explain(ctx, running, report)
	}
	return report
}

// Pod runs a client in an engine's container, and compares the engine with the Binding's others.
func (c Checker) Pod(ctx context.Context, name string) *Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pod, err := c.Kube.CoreV1().Pods(c.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		report := newReport(&corev1.Pod{})
		report.fail(stepStart, err.Error(), "name a Pod that you may read, and its namespace with --namespace")
		return report
	}
	report := newReport(pod)
	if engine.InjectedInto(pod).Address == "" {
		report.fail(stepStart, "the Pod was not injected, so it uses no cache",
			fmt.Sprintf(`give its template the label %s: "true" and the annotations %s and %s`, v1alpha1.LabelInject, v1alpha1.AnnotationBinding, v1alpha1.AnnotationEngine))
		return report
	}
	if state := notRunning(pod); state != "" {
		report.fail(stepStart, "the engine's container does not run: "+state, "read kubectl describe pod, and check the Binding meanwhile")
		return report
	}
	var comparing sync.WaitGroup
	compared := &Report{}
	comparing.Go(func() { c.compare(ctx, pod, compared) })
	c.probe(ctx, pod, c.dryRun(ctx, pod, report), report)
	c.explain(ctx, pod, report)
	comparing.Wait()
	report.Engine = compared.Engine
	report.Warnings, report.Failures = append(report.Warnings, compared.Warnings...), append(report.Failures, compared.Failures...)
	return report
}

func newReport(pod *corev1.Pod) *Report {
	report := &Report{Members: []Member{}, Failures: []Failure{}}
	if binding := tenants.BindingOf(pod.Namespace, pod.Annotations); binding.Name != "" {
		report.Binding = binding.String()
	}
	return report
}

// explain adds the operator's view to a failure, since that often has the cause.
func (c Checker) explain(ctx context.Context, pod *corev1.Pod, report *Report) {
	if len(report.Failures) == 0 {
		return
	}
	if binding := c.bindingOf(ctx, pod); binding != nil && binding.Status.Phase != v1alpha1.PhaseReady {
		report.Warnings = append(report.Warnings, fmt.Sprintf("the Binding is %s: %s", binding.Status.Phase, binding.Status.PhaseMessage))
	}
}

// bindingOf returns nil to a user who may not read it.
func (c Checker) bindingOf(ctx context.Context, pod *corev1.Pod) *v1alpha1.KVCachePoolBinding {
	name := tenants.BindingOf(pod.Namespace, pod.Annotations)
	binding, err := c.Client.KVCacheV1alpha1().KVCachePoolBindings(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return binding
}
