package leadership_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestASupervisorThatCannotBePulledIsNotKept(t *testing.T) {
	o := fixture.Settled()
	o.Backend.Leader().ElectionBackend = v1alpha1.ElectionSupervisor
	mistyped := base.Config{SupervisorImage: "mistyped"}
	o.Running.Serving, o.Running.Current = nil, leaderrender.InputsOf(mistyped, o.Backend).Render(mistyped, o.Backend.Name)
	h := &leadership.Observer{Config: base.Config{SupervisorImage: "corrected"}, Clock: clock.RealClock{}}
	for i, want := range []string{"mistyped", "corrected"} {
		o.Pods[i].Status = corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{
			Name: leaderrender.SupervisorInitContainer, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
		}}}
		if got := h.Plan(o).Desired.Spec.Template.Spec.InitContainers[0].Image; got != want {
			t.Errorf("with %d of 2 Pods stuck the supervisor is %s", i+1, got)
		}
	}
}
