//go:build upgrade

// Package upgrade runs each released operator, and then this checkout's, on a real control plane with
// simulated nodes and stub stores. tests/e2e does the same for a few stores with real keys.
package upgrade

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

// releaseOf returns the source of the release that stored a format version.
func releaseOf(t *testing.T, format int) string {
	t.Helper()
	root, err := process.Root()
	harness.Must(t, err)
	source, err := process.Output(filepath.Join(root, "tests", "release.sh"), strconv.Itoa(format))
	harness.Must(t, err)
	return strings.TrimSpace(string(source))
}

// cluster runs an earlier release until it is upgraded.
type cluster struct {
	*harness.Env
	t      *testing.T
	format int
}

// scenario makes its objects under the release, and returns what to check after the upgrade.
type scenario func(c cluster, name string) (afterwards func(cluster))

var scenarios = map[string]struct {
	since int
	start scenario
}{
	"defaults":  {1, settled(func(*v1alpha1.KVCacheBackend) {})},
	"unelected": {1, settled(unelected)},
	"custom":    {1, settled(customized)},
	"disks":     {1, settled(onDisk)},
	"fabric":    {1, settled(onAFabric)},
	"vendor":    {1, settled(onAnAccelerator)},
	"keeping":   {2, settled(keepingTheCache)},
	"mutated":   {1, mutated},
	"half":      {1, halfRolledOut},
	"standby":   {1, stoppedAtAStandby},
	"ledger":    {1, withALedger},
	"held":      {2, held},
	"undone":    {2, heldAndUndone},
}

func TestAnUpgradeRestartsNothingAndOpensAllThatWasStored(t *testing.T) {
	for _, format := range []int{1, 2} {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			env, err := harness.Start(harness.Options{Release: releaseOf(t, format)})
			harness.Must(t, err)
			t.Cleanup(func() { harness.Must(t, env.Stop(t.Failed())) })
			c, checks := cluster{env, t, format}, map[string]func(cluster){}
			for name, s := range scenarios {
				if s.since <= format {
					checks[name] = s.start(c, name)
				}
			}
			c.AwaitQuiet(t, "", 2*time.Second)
			before, authority := c.state(""), c.authority()

			c.Upgrade(t, "--supervisor-image=localhost/kvcache-operator:next")
			c.AwaitQuiet(t, "", 5*time.Second)
			c.require("", before)
			if !maps.EqualFunc(authority, c.authority(), bytes.Equal) {
				t.Error("the certificate Secret was replaced")
			}
			since := time.Now()
			c.Operator.Restart(t)
			c.Operator.AwaitActive(t)
			c.AwaitQuiet(t, "", 3*time.Second)
			for _, write := range c.Writes(t, since, "") {
				if !strings.Contains(write.URI, "dryRun") {
					t.Errorf("a restart after the upgrade caused %s", write)
				}
			}

			t.Run("afterwards", func(t *testing.T) {
				for name, check := range checks {
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						check(cluster{env, t, format})
					})
				}
			})
		})
	}
}

// state has the living Pods and the templates of the backends whose names start with a prefix.
func (c cluster) state(prefix string) map[string]string {
	c.t.Helper()
	state, all := map[string]string{}, metav1.ListOptions{}
	pods, err := c.Kube.CoreV1().Pods(harness.StoreNamespace).List(c.t.Context(), all)
	harness.Must(c.t, err)
	for _, pod := range pods.Items {
		state[pod.Name] = fmt.Sprint(pod.UID, pod.DeletionTimestamp)
	}
	deployments, err := c.Kube.AppsV1().Deployments(harness.StoreNamespace).List(c.t.Context(), all)
	harness.Must(c.t, err)
	for _, deployment := range deployments.Items {
		state[deployment.Name] = deployment.Spec.Template.String()
	}
	daemonSets, err := c.Kube.AppsV1().DaemonSets(harness.StoreNamespace).List(c.t.Context(), all)
	harness.Must(c.t, err)
	for _, set := range daemonSets.Items {
		state[set.Name] = set.Spec.Template.String()
	}
	maps.DeleteFunc(state, func(name, _ string) bool { return !strings.HasPrefix(name, prefix) })
	return state
}

func (c cluster) require(prefix string, want map[string]string) {
	c.t.Helper()
	if diff := gocmp.Diff(want, c.state(prefix)); diff != "" || len(want) == 0 {
		c.t.Fatalf("the Pods or templates have changed (-before +now):\n%s", diff)
	}
}

func (c cluster) authority() map[string][]byte {
	return harness.Of(c.t, c.Kube.CoreV1().Secrets(harness.Namespace)).Get("kvcache-operator-webhook-ca").Data
}

func (c cluster) create(name string, edits ...func(*v1alpha1.KVCacheBackend)) {
	c.t.Helper()
	backend := harness.NewBackend(name)
	for _, edit := range edits {
		edit(backend)
	}
	_, err := c.KV.KVCacheV1alpha1().KVCacheBackends().Create(c.t.Context(), backend, metav1.CreateOptions{})
	harness.Must(c.t, err)
	c.Backends(c.t).AwaitReady(name)
}

// edit returns once the edit has been acted on.
func (c cluster) edit(name string, edit func(*v1alpha1.KVCacheBackend), condition string, status metav1.ConditionStatus, reason string) *v1alpha1.KVCacheBackend {
	c.t.Helper()
	c.Backends(c.t).Update(name, edit)
	backend := c.Backends(c.t).AwaitCondition(name, condition, status, reason)
	c.AwaitQuiet(c.t, name, time.Second)
	return backend
}

func (c cluster) editToReady(name string, edit func(*v1alpha1.KVCacheBackend)) *v1alpha1.KVCacheBackend {
	c.t.Helper()
	return c.edit(name, edit, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}
