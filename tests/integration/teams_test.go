package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

func TestFairSharesFollowDemandOutliveAFailoverAndThenRest(t *testing.T) {
	t.Parallel()
	name := harness.Name("fair")
	bindings := env.Bindings(t, settledStore(t, name, v1alpha1.ElectionKubernetes))
	guaranteed := func(binding, size string, status metav1.ConditionStatus, reason string) {
		b := harness.NewBinding("", binding, name, "1Gi")
		b.Spec.Quota.Guaranteed = new(resource.MustParse(size))
		bindings.AwaitCondition(bindings.Create(b).Name, v1alpha1.ConditionQuotaGuaranteed, status, reason)
	}
	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Spec.QuotaPolicy = v1alpha1.QuotaProportional })
	guaranteed("first", "600Mi", metav1.ConditionFalse, "PolicyNotFair")
	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Spec.QuotaPolicy = v1alpha1.QuotaFair })
	bindings.AwaitCondition("first", v1alpha1.ConditionQuotaGuaranteed, metav1.ConditionTrue, "")
	guaranteed("second", "500Mi", metav1.ConditionFalse, "GuaranteeTooLarge")

	leader, master := env.AwaitMaster(t, name)
	shares := func() error {
		_, master = env.AwaitMaster(t, name)
		if q := master.Quotas(); q["first"] != 600<<20 || q[name] < 380<<20 || q["second"] < 1 || q["first"]+q[name]+q["second"] > 1<<30 {
			return fmt.Errorf("they are %v", q)
		}
		return nil
	}
	harness.Eventually(t, "the busy domain to get what is not guaranteed", func() error { return errors.Join(master.Write(name, 64<<20), shares()) })
	env.AwaitQuiet(t, name, 3*time.Second)
	harness.Of(t, env.Kube.CoreV1().Pods(harness.StoreNamespace)).Delete(leader)
	harness.Eventually(t, "the same shares on the next leader", func() error {
		if next, _ := env.AwaitMaster(t, name); next == leader {
			return errors.New("the leader is the same")
		}
		return shares()
	})

	env.AwaitQuiet(t, name, 5*time.Second)
	puts := master.Requests(stubstore.PutQuota)
	settledPolls(t, name, 3)
	if more := master.Requests(stubstore.PutQuota) - puts; more > 0 {
		t.Errorf("a settled store got %d quotas", more)
	}
}

func TestAllowedNamespacesRefuseNewBindingsAndDestroyNothing(t *testing.T) {
	t.Parallel()
	name := harness.Name("allowed")
	namespace := settledStore(t, name, v1alpha1.ElectionNone)
	bindings, selector := env.Bindings(t, namespace), &metav1.LabelSelector{MatchLabels: map[string]string{"team": name}}
	_, master := env.AwaitMaster(t, name)
	harness.Must(t, master.Write(name, 1<<20))

	env.Pools(t).Update(name, func(p *v1alpha1.KVCachePool) { p.Spec.AllowedNamespaces = selector })
	env.Pools(t).AwaitCondition(name, v1alpha1.ConditionNamespaceAllowed, metav1.ConditionFalse, "")
	bindings.AwaitCondition(name, v1alpha1.ConditionNamespaceAllowed, metav1.ConditionFalse, "")
	if bindings.AwaitReady(name); master.Used(name) != 1<<20 || master.Quotas()[name] != 512<<20 {
		t.Errorf("the store has %v and %d bytes", master.Quotas(), master.Used(name))
	}
	_, err := env.KV.KVCacheV1alpha1().KVCachePoolBindings(namespace).Create(t.Context(), harness.NewBinding(namespace, "new", name, "1Mi"), metav1.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "only namespaces that match team="+name) {
		t.Errorf("a new Binding gave %v", err)
	}

	// Admission cannot judge a Binding that comes before its pool.
	bindings.Create(harness.NewBinding(namespace, "early", name+"-late", "1Mi"))
	late := harness.NewPool(name+"-late", name, "1Gi")
	late.Spec.AllowedNamespaces = selector
	env.Pools(t).Create(late)
	bindings.AwaitCondition("early", v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "NamespaceNotAllowed")
	if quota := master.Quotas()["early"]; quota > 0 {
		t.Errorf("it got %d bytes", quota)
	}
	harness.Of(t, env.Kube.CoreV1().Namespaces()).Update(namespace, func(n *corev1.Namespace) { n.Labels["team"] = name })
	bindings.AwaitReady("early")
	env.Pools(t).AwaitCondition(name, v1alpha1.ConditionNamespaceAllowed, metav1.ConditionTrue, "")
}

func TestAFlushRemovesNothingFromADiskTierAndIsIgnoredInACopyOfTheBinding(t *testing.T) {
	t.Parallel()
	name := harness.Name("flush")
	bindings := env.Bindings(t, settledStore(t, name, v1alpha1.ElectionNone))
	_, master := env.AwaitMaster(t, name)
	ask := func(request string) {
		bindings.Update(name, func(b *v1alpha1.KVCachePoolBinding) {
			b.Annotations = map[string]string{v1alpha1.AnnotationFlush: request}
		})
	}
	ask("another-uid/1")
	env.AwaitQuiet(t, name, 2*time.Second)
	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) {
		b.Managed().Updates = &v1alpha1.Updates{Paused: true}
		b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + name}}
	})
	ask(string(bindings.Get(name).UID) + "/2")
	bindings.Await(name, "a new tenant", func(b *v1alpha1.KVCachePoolBinding) error {
		if flush := b.Status.Flush; flush == nil || !flush.Emptied || !strings.Contains(flush.Message, "disk tier") {
			return fmt.Errorf("it has %+v", flush)
		}
		return nil
	})
	if purged := master.Purged(); len(purged) > 0 {
		t.Errorf("the store was asked to empty %v", purged)
	}
}
