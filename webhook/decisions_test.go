package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestDefaultingAddsTheFinalizerAndKeepsTheUsersSpelling(t *testing.T) {
	f := newSettledFixture(t)
	got := f.mutate("/default", v1alpha1.KindBackend, backendJSON)
	for _, want := range []string{v1alpha1.Finalizer, v1alpha1.DefaultStoreImage, `"multiTenancy":true`, `"1.5Gi"`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
	if again := f.create("/default", v1alpha1.KindBackend, got); again.Patch != nil {
		t.Errorf("a second call patches %s", again.Patch)
	}
	if update := post(f.handler, "/default", reviewOf(v1alpha1.KindBinding, bindingJSON, bindingJSON)); strings.Contains(update.Body.String(), "patch") {
		t.Errorf("an update is patched: %s", update.Body)
	}
}

func TestDefaultingLeavesAMalformedObjectToTheSchema(t *testing.T) {
	f := newSettledFixture(t)
	for _, object := range []string{
		`{"metadata":{"name":"a"}}`,
		strings.Replace(backendJSON, "1.5Gi", "4GB", 1),
		strings.Replace(backendJSON, "1.5Gi", "1e-999999999", 1),
		strings.Replace(backendJSON, `"1.5Gi"`, "1e-999999999", 1),
	} {
		if got := f.mutate("/default", v1alpha1.KindBackend, object); got != object {
			t.Errorf("%s became %s", object, got)
		}
	}
}

func TestInjectionKeepsPodFieldsThatItDoesNotKnow(t *testing.T) {
	f := newSettledFixture(t)
	got := f.mutate("/inject", "Pod", podJSON)
	if strings.Count(got, "futureField") != 4 || !strings.Contains(got, `"0.5"`) || !strings.Contains(got, "MooncakeStoreConnector") {
		t.Errorf("got %s", got)
	}
	for _, pod := range []string{got, strings.Replace(podJSON, `"true"`, `"false"`, 1)} {
		if response := f.create("/inject", "Pod", pod); !response.Allowed || response.Patch != nil {
			t.Errorf("%s got %s", pod, response)
		}
	}
}

func TestALaggingCacheCausesNoFalseRefusalOrWarning(t *testing.T) {
	live := []runtime.Object{testBackend(), testPool("4Gi")}
	holder := testBinding("deleted")
	holder.Spec.Domain.Name = "new"
	for name, cached := range map[string][]runtime.Object{
		"the pool and backend are new": nil,
		"the total was just raised":    {testBackend(), testPool("1Gi")},
		"the domain was just released": {testBackend(), testPool("4Gi"), holder},
	} {
		if response := newFixture(t, cached, live).create("/validate", v1alpha1.KindBinding, bindingJSON); !response.Allowed || response.Warnings != nil {
			t.Errorf("%s: %s", name, response)
		}
	}
}

func TestAnAdmittedObjectCostsNoAPIRequest(t *testing.T) {
	f := newSettledFixture(t)
	f.mutate("/validate", v1alpha1.KindBinding, bindingJSON)
	f.mutate("/validate", v1alpha1.KindBackend, backendJSON)
	f.mutate("/inject", "Pod", podJSON)
	if actions := f.live.Actions(); len(actions) > 0 {
		t.Errorf("made the requests %v", actions)
	}
}

func TestAFailedReadIsNotTakenForAMissingObject(t *testing.T) {
	f := newFixture(t, nil, nil)
	f.live.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("etcd is down") })
	response := f.create("/inject", "Pod", podJSON)
	if response.Allowed || response.Result.Code != http.StatusInternalServerError || !strings.Contains(response.Result.Message, "etcd is down") {
		t.Errorf("got %s", response)
	}
}

func BenchmarkValidatingANewBinding(b *testing.B) {
	for _, count := range []int{1, v1alpha1.MaxBindingsPerBackend - 1} {
		b.Run(fmt.Sprint("beside=", count), func(b *testing.B) {
			var others []runtime.Object
			for i := 1; i < count; i++ {
				others = append(others, testBinding(fmt.Sprint("other-", i)))
			}
			f := newSettledFixture(b, others...)
			for b.Loop() {
				f.mutate("/validate", v1alpha1.KindBinding, bindingJSON)
			}
		})
	}
}
