package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// membersExternal starts a serving stub master and creates a backend that points at it.
func membersExternal(t *testing.T, prepare func(*stubstore.Store)) (string, *stubstore.Store) {
	t.Helper()
	ip := env.NextIP()
	master, err := stubstore.Start(base.HostPort(ip, base.AdminPort), stubstore.Options{MultiTenancy: true})
	harness.Must(t, err)
	t.Cleanup(master.Close)
	harness.Must(t, master.Promote(""))
	prepare(master)
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: harness.Name("external")}}
	backend.Spec.Connection.External = &v1alpha1.External{Endpoints: []v1alpha1.Endpoint{
		{Name: v1alpha1.EndpointClient, Address: base.HostPort(ip, base.RPCPort)},
		{Name: v1alpha1.EndpointAdmin, Address: master.Address()},
	}}
	return env.Backends(t).Create(backend).Name, master
}

func membersOneSegment(master *stubstore.Store) {
	master.SetSegments(stubstore.Segment{Name: "127.0.0.1:12300", SizeBytes: 1 << 30})
}

func TestAnExternalBackendIsObservedAndGetsNoChildren(t *testing.T) {
	t.Parallel()
	start := time.Now()
	name, master := membersExternal(t, func(*stubstore.Store) {})
	env.Backends(t).AwaitCondition(name, v1alpha1.ConditionMembersMounted, metav1.ConditionFalse, "NoSegments")

	membersOneSegment(master)
	status := env.Backends(t).AwaitReady(name).Status
	if len(status.Members) != 1 || status.Members[0].SegmentName != "127.0.0.1:12300" || status.Capacity.TotalText != "1Gi" || len(status.Groups) > 0 {
		t.Errorf("the status is %+v", status)
	}
	for _, write := range env.Writes(t, start, name) {
		if text := fmt.Sprint(write); !strings.Contains(text, "kvcachebackends") && !strings.Contains(text, "events") {
			t.Errorf("the operator wrote %s", text)
		}
	}

	master.Close()
	env.Backends(t).Await(name, "Error and no capacity", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Phase != v1alpha1.PhaseError || b.Status.Capacity != nil {
			return fmt.Errorf("it is %s with %v", b.Status.Phase, b.Status.Capacity)
		}
		return nil
	})
}

func TestSilentExternalStoresHoldUpNoOtherBackend(t *testing.T) {
	t.Parallel()
	// More of them than a handler has workers.
	for range 10 {
		_, silent := membersExternal(t, func(master *stubstore.Store) { master.Inject(stubstore.AnyRoute, stubstore.Fault{Hang: true}) })
		harness.Eventually(t, "a poll to hang", func() error {
			if silent.Requests(stubstore.Health) == 0 {
				return fmt.Errorf("%s was not asked", silent.Address())
			}
			return nil
		})
	}
	name, _ := membersExternal(t, membersOneSegment)
	env.Backends(t).AwaitReady(name)
}
