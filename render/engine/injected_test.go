package engine

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestEachSettingThatHasGoneStaleIsNamed(t *testing.T) {
	given := Injected{Address: "a:1", Protocol: "tcp", IPv6: new(false), DiskTier: new(false), ScopedByModel: new(false), Guarded: true}
	for want, change := range map[string]func(*Target){
		"[] false":          func(t *Target) { t.Tenant = v1alpha1.DefaultDomainName },
		"[address] true":    func(t *Target) { t.Address = "b:1" },
		"[transport] true":  func(t *Target) { t.Protocol = "rdma" },
		"[transport] false": func(t *Target) { t.Protocol, t.MixedProtocols = "rdma", true },
		"[tenant] true":     func(t *Target) { t.Tenant = "chat" },
		"[IP family] true":  func(t *Target) { t.IPv6 = true },
		"[disk tier] false": func(t *Target) { t.DiskTier = true },
		"[keyScope] false":  func(t *Target) { t.KeyScope = "" },
	} {
		target := Target{Address: "a:1", Protocol: "tcp", KeyScope: v1alpha1.KeyScopeDomain}
		change(&target)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationInjected: given.String()}}}
		if got := fmt.Sprint(InjectedInto(pod).Stale(target)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if settings, _ := InjectedInto(&corev1.Pod{}).Stale(target); settings != nil {
			t.Errorf("a Pod that was never injected is stale in %v", settings)
		}
	}
}

func TestAPodWithoutTheGuardIsStaleAndWorks(t *testing.T) {
	if got := fmt.Sprint(Injected{Address: "a:1", Protocol: "tcp"}.Stale(Target{Address: "a:1", Protocol: "tcp"})); got != "[guard] false" {
		t.Errorf("got %s", got)
	}
}
