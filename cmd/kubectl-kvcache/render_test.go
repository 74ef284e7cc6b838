package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

const (
	backendYAML = `apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata: {name: dram}
spec:
  connection:
    managed:
      members:
        - capacityPerMember: 4Gi
`
	poolJSON = `{"apiVersion": "kvcache-operator.io/v1alpha1", "kind": "KVCachePool", "metadata": {"name": "shared"},
	"spec": {"backends": ["dram"], "quota": {"total": "16Gi"}}}
`
	bindingJSON = `{"apiVersion": "kvcache-operator.io/v1alpha1", "kind": "KVCachePoolBinding", "metadata": {"name": "chat"},
	"spec": {"poolRef": {"name": "shared"}, "quota": {"ceiling": "8Gi"}, "domain": {"name": "qwen"}}}
`
	backendJSON = `{"apiVersion": "kvcache-operator.io\/v1alpha1", "kind": "KVCacheBackend", "metadata": {"name": "dram"},
	"spec": {"connection": {"managed": {"members": [{"capacityPerMember": 4294967296}]}}}}
`
	allThree = backendYAML + "---\n" + poolJSON + "---\n" + bindingJSON
)

func plugin(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	code = run(t.Context(), append([]string{"kubectl-kvcache"}, args...), streams)
	return out.String(), errOut.String(), code
}

func withLeader(leader string) string { return backendYAML + "      leader: " + leader + "\n" }

func TestRenderPrintsTheDefaultedChildrenAsOneList(t *testing.T) {
	stdout, stderr, code := plugin(t, allThree, "render", "-f", "-", "-o", "json")
	var list metav1.PartialObjectMetadataList
	if err := json.Unmarshal([]byte(stdout), &list); err != nil || code != 0 || stderr != "" || list.Kind != "List" {
		t.Fatalf("exit %d, kind %q, %v\n%s", code, list.Kind, err, stderr)
	}
	var got []string
	for _, item := range list.Items {
		got = append(got, item.Kind+" "+item.Name)
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{
		"ConfigMap dram-policy", "DaemonSet dram-member-default", "Deployment dram-leader", "Lease dram-leader",
		"NetworkPolicy dram-leader", "NetworkPolicy dram-member-default", "Role dram-leader", "RoleBinding dram-leader",
		"Service dram-leader", "ServiceAccount dram-leader", "ServiceAccount dram-member",
	}, got); diff != "" {
		t.Errorf("children (-want +got):\n%s", diff)
	}
	for _, want := range []string{"--handover-dir=", "-enable_multi_tenants", "qwen", "8589934592"} {
		if !strings.Contains(stdout, want) {
			t.Errorf("the children lack %q", want)
		}
	}
}

func TestRenderReadsAFileHoweverItWasSaved(t *testing.T) {
	want, _, _ := plugin(t, allThree, "render", "-f", "-")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(allThree)
	if err != nil || !strings.Contains(want, "qwen") {
		t.Fatalf("%v\n%s", err, want)
	}
	array := "[" + backendJSON + "," + poolJSON + "," + bindingJSON + "]"
	for name, file := range map[string]string{
		"CRLF":                 strings.ReplaceAll(allThree, "\n", "\r\n"),
		"a byte-order mark":    "\ufeff" + allThree,
		"joined marked files":  "\ufeff" + backendYAML + "---\n\ufeff" + poolJSON + "---\n\ufeff" + bindingJSON,
		"UTF-16":               utf16,
		"empty documents":      "# cache\n---\n---  # nothing\n" + allThree + "...\n---\n# end",
		"reverse order":        bindingJSON + "---\n" + poolJSON + "---\n" + backendYAML,
		"other kinds":          "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\nanything: 1\n---\n" + allThree,
		"a JSON stream":        "\ufeff" + backendJSON + poolJSON + bindingJSON,
		"a JSON array":         array,
		"a List":               `{"apiVersion": "v1", "kind": "List", "items": ` + array + "}",
		"saved from a cluster": strings.Replace(allThree, "{name: dram}", "{name: dram, uid: u1, resourceVersion: '7'}\nstatus: {phase: Ready}", 1),
	} {
		got, stderr, code := plugin(t, file, "render", "-f", "-")
		if diff := cmp.Diff(want, got); diff != "" || code != 0 || stderr != "" {
			t.Errorf("%s: exit %d, %s\n%.600s", name, code, stderr, diff)
		}
	}
}

func TestARefusalExitsOneNamesTheFieldAndPrintsNoChild(t *testing.T) {
	for want, file := range map[string]string{
		"leader.highAvailability":             withLeader("{highAvailability: {}}"),
		"leader.replicas":                     withLeader("{replicas: 3, electionBackend: None}"),
		"leader.extraArgs[0]":                 withLeader("{extraArgs: [--enable-snapshot]}"),
		"leader.multiTenancy":                 withLeader("{multiTenancy: 'false'}"),
		"did you mean 512Mi":                  strings.Replace(backendYAML, "4Gi", "512m", 1),
		"members[0].capacityPerMember":        strings.Replace(backendYAML, "4Gi", "4GB", 1),
		"spec.quota.ceiling":                  strings.Replace(allThree, "8Gi", "17Gi", 1),
		"spec.domain.name":                    allThree + "---\n" + strings.Replace(bindingJSON, "chat", "rival", 1),
		"already defined at stdin:1":          backendYAML + "---\n" + backendYAML,
		`duplicate field "spec"`:              backendYAML + "spec: {}\n",
		`duplicate field "metadata.name"`:     strings.Replace(backendJSON, `"name": "dram"`, `"name": "a", "name": "b"`, 1),
		"put --- between two objects":         backendYAML + "apiVersion: v1\nkind: Namespace\n",
		`kind: Unsupported value: "KVBackend`: strings.Replace(backendYAML, "KVCacheBackend", "KVBackend", 1),
		"apiVersion: Unsupported value":       strings.Replace(backendYAML, "v1alpha1", "v1", 1),
		"stdin:1: kind: Required":             strings.Replace(backendYAML, "kind:", "Kind:", 1),
		"not a Kubernetes object":             "some notes\n",
		"line 1 is a Markdown fence":          "```yaml\na: b\n```\n",
		"line 2 is indented with a tab":       "a:\n\tb: c\n",
		"line 1 has a non-breaking space":     "a:\u00a0b\nc: d\n",
		"line 2":                              "a: b\nc: d: e\n",
	} {
		if stdout, stderr, code := plugin(t, file, "render", "-f", "-"); code != 1 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("want a refusal with %q; got exit %d, %d bytes of output and: %s", want, code, len(stdout), stderr)
		}
	}
}

func TestAWarningGoesToStderrAndRefusesNothing(t *testing.T) {
	for want, file := range map[string]string{
		"client_ttl":     withLeader("{extraArgs: [-client_tll=5]}"),
		"spec.backends":  poolJSON,
		"set apiVersion": strings.Replace(backendYAML, "kvcache-operator.io", "worker.example", 1),
		"found no":       "",
	} {
		stdout, stderr, code := plugin(t, file, "render", "-f", "-", "-o", "json")
		if code != 0 || !json.Valid([]byte(stdout)) || !strings.HasPrefix(stderr, "Warning: ") || !strings.Contains(stderr, want) {
			t.Errorf("want a warning with %q; got exit %d and: %s", want, code, stderr)
		}
	}
}

func TestEverySampleRenders(t *testing.T) {
	samples, _ := filepath.Glob("../../manifests/samples/*.yaml")
	if len(samples) == 0 {
		t.Fatal("found no sample")
	}
	for _, sample := range samples {
		if _, stderr, code := plugin(t, "", "render", "-f", sample); code != 0 {
			t.Errorf("%s: %s", sample, stderr)
		}
	}
}
