package bugreport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// cacheLine is a line of the guard, or of Mooncake's client. An engine's own can hold prompts and API keys.
var cacheLine = regexp.MustCompile(`(?m)(kvcache-guard: |^[IWEF]\d{4,8} [\d:.]+ +\d+ \w+\.(cpp|h):).*\n`)

// engine is what is reported of an injected Pod. Its spec is left out, since arguments and probes can hold credentials.
type engine struct {
	Node        string            `json:"node"`
	Annotations map[string]string `json:"annotations"`
	Status      corev1.PodStatus  `json:"status"`
}

func (s Source) addEngines(ctx context.Context, a *archive, bindings []v1alpha1.KVCachePoolBinding) {
	taken := 0
	for _, binding := range bindings {
		for _, user := range binding.Status.UsedBy {
			if taken++; taken <= maxLogs {
				s.addEngine(ctx, a, cmp.Or(user.Namespace, binding.Namespace), user.Name)
			}
		}
	}
}

func (s Source) addEngine(ctx context.Context, a *archive, namespace, name string) {
	pods, path := s.Kube.CoreV1().Pods(namespace), "engines/"+namespace+"/"+name
	pod, err := pods.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		a.add(path+".yaml", nil, err)
		return
	}
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.GroupName+"/") })
	for i := range pod.Status.ContainerStatuses {
		// A termination message can be the end of the log.
		for _, exit := range []*corev1.ContainerStateTerminated{pod.Status.ContainerStatuses[i].State.Terminated, pod.Status.ContainerStatuses[i].LastTerminationState.Terminated} {
			if exit != nil {
				exit.Message = ""
			}
		}
	}
	content, err := yaml.Marshal(engine{pod.Spec.NodeName, pod.Annotations, pod.Status})
	a.add(path+".yaml", content, err)

	var lines [][]byte
	var failures error
	for _, container := range pod.Spec.Containers {
		// From its start, where the guard says what it found.
		log, err := pods.GetLogs(name, &corev1.PodLogOptions{Container: container.Name, LimitBytes: new(int64(logBytes))}).DoRaw(ctx)
		lines, failures = append(lines, cacheLine.FindAll(log, logLines)...), errors.Join(failures, err)
	}
	if len(lines) > 0 {
		failures = nil
	}
	a.add(path+".log", bytes.Join(lines, nil), failures)
}
