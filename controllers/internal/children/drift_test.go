package children

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyALostOrChangedRenderedFieldIsDrift(t *testing.T) {
	desired := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "1"}},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			Containers:                   []corev1.Container{{Name: "main", Image: "store", Args: []string{"-x", "-y"}}},
		},
	}
	for name, c := range map[string]struct {
		edit  func(*corev1.Pod)
		drift bool
	}{
		"a server default": {func(p *corev1.Pod) { p.Spec.DNSPolicy, p.ResourceVersion = corev1.DNSClusterFirst, "7" }, false},
		"a status":         {func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning }, false},
		"an added label":   {func(p *corev1.Pod) { p.Labels["b"] = "2" }, false},
		"a sidecar in front": {func(p *corev1.Pod) {
			p.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, p.Spec.Containers...)
		}, false},
		"a lost label":        {func(p *corev1.Pod) { p.Labels = nil }, true},
		"a lost false":        {func(p *corev1.Pod) { p.Spec.AutomountServiceAccountToken = nil }, true},
		"a changed image":     {func(p *corev1.Pod) { p.Spec.Containers[0].Image = "other" }, true},
		"an added argument":   {func(p *corev1.Pod) { p.Spec.Containers[0].Args = []string{"-x", "-y", "-z"} }, true},
		"reordered arguments": {func(p *corev1.Pod) { p.Spec.Containers[0].Args = []string{"-y", "-x"} }, true},
	} {
		live := desired.DeepCopy()
		c.edit(live)
		if got := !covers(live, desired); got != c.drift {
			t.Errorf("%s: drift = %t, want %t", name, got, c.drift)
		}
	}
}

func TestAWidenedRightIsDrift(t *testing.T) {
	binding := &rbacv1.RoleBinding{Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "leader"}}}
	moreSubjects := binding.DeepCopy()
	moreSubjects.Subjects = append(moreSubjects.Subjects, rbacv1.Subject{Kind: "User", Name: "other"})
	role := &rbacv1.Role{Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}}}}
	moreRules := &rbacv1.Role{Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}}, {Verbs: []string{"delete"}}}}
	if covers(moreSubjects, binding) || covers(moreRules, role) {
		t.Error("an added subject or rule went unnoticed")
	}
}
