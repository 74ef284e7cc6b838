package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const (
	scopedCache = backendYAML + "---\n" + poolJSON + `---
{apiVersion: kvcache-operator.io/v1alpha1, kind: KVCachePoolBinding, metadata: {name: chat},
 spec: {poolRef: {name: shared}, quota: {ceiling: 8Gi}, keyScope: Model, domain: {name: qwen}}}
---
`
	engineLabels = `labels: {kvcache-operator.io/inject: "true"}, annotations: {kvcache-operator.io/binding: chat, kvcache-operator.io/engine: vLLM}`
	engineSpec   = `spec: {futureField: 1, containers: [{name: main, command: [sh, -c, vllm serve m], resources: {limits: {cpu: 0.5}}}]}`
	template     = "{metadata: {" + engineLabels + "}, " + engineSpec + "}"
	podYAML      = "{apiVersion: v1, kind: Pod, metadata: {name: one, " + engineLabels + "}, " + engineSpec + "}\n"
)

func workload(apiVersion, kind, spec string) string {
	return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: many}, spec: " + spec + "}\n"
}

func injectedItems(t *testing.T, input, format string) []map[string]any {
	t.Helper()
	stdout, stderr, code := plugin(t, input, "inject", "-f", "-", "-o", format)
	var list struct {
		Kind  string           `json:"kind"`
		Items []map[string]any `json:"items"`
	}
	if err := yaml.Unmarshal([]byte(stdout), &list); err != nil || code != 0 || stderr != "" || list.Kind != "List" {
		t.Fatalf("exit %d, kind %q, %v\n%s", code, list.Kind, err, stderr)
	}
	if again, _, _ := plugin(t, stdout, "inject", "-f", "-", "-o", format); again != stdout {
		t.Errorf("its own output was changed:\n%s", cmp.Diff(stdout, again))
	}
	return list.Items
}

func TestInjectGivesEveryTemplateWhatAPodGetsAndKeepsTheRest(t *testing.T) {
	items := injectedItems(t, scopedCache+podYAML+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {a: b}}", "json")
	if len(items) != 5 || !cmp.Equal(items[4]["data"], map[string]any{"a": "b"}) {
		t.Fatalf("the objects are %v", items)
	}
	spec, _ := yaml.Marshal(items[3]["spec"])
	for _, want := range []string{"futureField: 1", "cpu: 0.5", "MooncakeStoreConnector", "MOONCAKE_CONFIG_PATH"} {
		if !strings.Contains(string(spec), want) {
			t.Errorf("the Pod lacks %q:\n%s", want, spec)
		}
	}
	for path, input := range map[string]string{
		"template":                            workload("apps/v1", "StatefulSet", "{template: "+template+"}"),
		"jobTemplate spec template":           workload("batch/v1", "CronJob", "{jobTemplate: {spec: {template: "+template+"}}}"),
		"leaderWorkerTemplate workerTemplate": workload("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "{leaderWorkerTemplate: {workerTemplate: "+template+"}}"),
	} {
		got := injectedItems(t, input+"---\n"+scopedCache, "yaml")[0]
		for _, key := range strings.Fields("spec " + path + " spec") {
			got, _ = got[key].(map[string]any)
		}
		if diff := cmp.Diff(items[3]["spec"], got); diff != "" {
			t.Errorf("%s (-Pod +template):\n%s", path, diff)
		}
	}
}

func TestInjectNamesTheObjectOfEachWarningAndRefusal(t *testing.T) {
	deployment := workload("apps/v1", "Deployment", "{template: "+template+"}")
	for _, c := range []struct {
		input, want string
		code        int
	}{
		{podYAML, "stdin:1: Pod default/one: metadata.annotations[kvcache-operator.io/binding]", 1},
		{scopedCache + strings.Replace(deployment, "vllm serve", "run", 1), "Deployment default/many: spec.template.spec.containers[0].command[2]: Invalid", 1},
		{scopedCache + strings.Replace(podYAML, "[sh, -c, vllm serve m]", "sh", 1), "Pod default/one: cannot decode", 1},
		{scopedCache + strings.Replace(podYAML, "futureField: 1", "a: 1, a: 2", 1), `duplicate field "a"`, 1},
		{scopedCache + strings.Replace(podYAML, "engine: vLLM", "engines: vLLM", 1), "did you mean kvcache-operator.io/engine?", 1},
		{scopedCache + strings.Replace(podYAML, "name: one", `name: "\e[2J", namespace: none`, 1), `Pod none/\x1b[2J`, 1},
		{allThree + "---\n" + strings.Replace(deployment, "engine: vLLM", "engine: vLLM, kvcache-operator.io/rol: a", 1), "Warning: stdin:16: Deployment default/many: spec.template.metadata.annotations", 0},
		{scopedCache + strings.Replace(podYAML, `"true"`, `"yes"`, 1), "no cache will be used without the label", 0},
		{scopedCache + strings.Replace(podYAML, "name: one", "name: one, namespace: kube-system", 1), "never injected", 0},
		{scopedCache + "{apiVersion: batch/v1, kind: Job, metadata: {" + engineLabels + "}, spec: {template: {}}}", "move them to spec.template.metadata", 0},
		{scopedCache + workload("ray.io/v1", "RayCluster", "{head: "+template+"}"), "is printed unchanged", 0},
		{scopedCache, "found no Pod", 0},
		{scopedCache + strings.Replace(deployment, "{template:", `{replicas: "2", template:`, 1), "spec.replicas of type int32", 1},
		{scopedCache + strings.Replace(deployment, "name: many", "name: Many_", 1), "metadata.name: Invalid value", 1},
		{scopedCache + strings.Replace(podYAML, "name: one", "generateName: one-", 1), "", 0},
	} {
		stdout, stderr, code := plugin(t, c.input, "inject", "-f", "-")
		if code != c.code || !strings.Contains(stderr, c.want) || (stdout == "") != (code == 1) {
			t.Errorf("want exit %d and %q, got exit %d, %d bytes and:\n%s", c.code, c.want, code, len(stdout), stderr)
		}
	}
}
