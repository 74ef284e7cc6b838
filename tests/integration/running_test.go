package integration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

func pause(b *v1alpha1.KVCacheBackend)  { b.Managed().Updates = &v1alpha1.Updates{Paused: true} }
func resume(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = nil }

func onDisk(b *v1alpha1.KVCacheBackend) {
	b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + b.Name}}
}

// editWarnings applies an edit, and returns what admission warned of. The words that it must say
// come from the operator's caches, so it first tries the edit until those have caught up.
func editWarnings(t *testing.T, backend string, edit func(*v1alpha1.KVCacheBackend), words ...string) string {
	t.Helper()
	var warnings admissionWarnings
	config := rest.CopyConfig(env.Config)
	config.WarningHandlerWithContext = &warnings
	client := clientset.NewForConfigOrDie(config).KVCacheV1alpha1().KVCacheBackends()
	harness.Eventually(t, fmt.Sprintf("a warning of %q", words), func() error {
		edited := env.Backends(t).Get(backend)
		edit(edited)
		warnings = nil
		_, err := client.Update(t.Context(), edited, metav1.UpdateOptions{DryRun: admissionDryRun.DryRun})
		if got := strings.Join(warnings, "\n"); err == nil && slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got, word) }) {
			return fmt.Errorf("it warns %q", got)
		}
		return err
	})
	warnings = nil
	harness.Of(t, client).Update(backend, edit)
	return strings.Join(warnings, "\n")
}

// team is a namespace with one Binding, chat.
type team struct {
	t         *testing.T
	namespace string
}

func newTeam(t *testing.T, pool, domain string) team {
	binding := harness.NewBinding(env.CreateNamespace(t), "chat", pool, "64Mi")
	binding.Spec.Domain.Name = domain
	env.Bindings(t, binding.Namespace).Create(binding)
	return team{t, binding.Namespace}
}

func (m team) bindings() harness.Objects[*v1alpha1.KVCachePoolBinding] {
	return env.Bindings(m.t, m.namespace)
}

func (m team) pods() harness.Objects[*corev1.Pod] {
	return harness.Of(m.t, env.Kube.CoreV1().Pods(m.namespace))
}

// offered returns the variables that a new Pod would get.
func (m team) offered() (map[string]string, error) {
	pod := injectionPod("Generic")
	pod.Name = "next"
	pod, err := env.Kube.CoreV1().Pods(m.namespace).Create(m.t.Context(), pod, admissionDryRun)
	if err != nil {
		return nil, err
	}
	return variablesOf(pod), nil
}

func (m team) requireOffered(name, want string) {
	m.t.Helper()
	if got, err := m.offered(); err != nil || tenants.Public(got[name]) != want {
		m.t.Fatalf("a new Pod gets %s=%q, want %q (error: %v)", name, got[name], want, err)
	}
}

func variablesOf(pod *corev1.Pod) map[string]string {
	variables := map[string]string{}
	for _, variable := range pod.Spec.Containers[0].Env {
		variables[variable.Name] = variable.Value
	}
	return variables
}

// requireSamePods waits for the operator to come to rest first.
func requireSamePods(t *testing.T, backend string, before map[types.UID]bool) {
	t.Helper()
	env.AwaitQuiet(t, backend, time.Second)
	if now := storePods(t, backend); !maps.Equal(now, before) {
		t.Fatalf("the store's Pods were %v, and are %v", before, now)
	}
}

func requireWords(t *testing.T, text string, words ...string) {
	t.Helper()
	leaderFixture{t: t}.requireSays(text, words...)
}

func TestARenamedDiskGroupWaitsForTheHoldAndThenForItsDirectory(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t, membersBackend(t, "rename", func(b *v1alpha1.KVCacheBackend) { onDisk(b); pause(b) })}
	pods := storePods(t, f.name)
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Name = "renamed" })
	f.requireSays(f.awaitFalse(v1alpha1.ConditionMembersUpdated, v1alpha1.ReasonUpdateHeld), "group default", "group renamed starts with the rest")
	requireSamePods(t, f.name, pods)
	if groups := env.Backends(t).AwaitReady(f.name).Status.Groups; len(groups) != 1 || groups[0].Name != "default" || groups[0].Mounted == 0 {
		t.Errorf("the status has the groups %+v", groups)
	}

	stop := env.Kubelet.Inject(t, f.name, kubelet.OnComponent(base.ComponentMember, kubelet.Fault{StayTerminating: true}))
	f.edit(resume)
	f.requireSays(f.awaitFalse(v1alpha1.ConditionMembersMounted, v1alpha1.ReasonRollingOut), "waits for directory", "group default")
	harness.Consistently(t, 3*time.Second, "no second member on the directory", func() error {
		if living := membersLiving(t, f.name); slices.ContainsFunc(slices.Collect(maps.Values(living)), func(pod corev1.Pod) bool { return !pods[pod.UID] }) {
			return fmt.Errorf("there are %v", slices.Collect(maps.Keys(living)))
		}
		return nil
	})
	stop()
	env.Backends(t).AwaitReady(f.name)
}

func TestADirectoryIsAnothersUntilItsMembersHaveLeftIt(t *testing.T) {
	t.Parallel()
	holder := leaderFixture{t, membersBackend(t, "holder", func(b *v1alpha1.KVCacheBackend) { onDisk(b); pause(b) })}
	holder.edit(func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].LocalDisks = nil })
	holder.awaitFalse(v1alpha1.ConditionMembersUpdated, v1alpha1.ReasonUpdateHeld)
	next := harness.NewBackend(harness.Name("next"))
	next.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + holder.name}}
	_, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(t.Context(), next, admissionDryRun)
	admissionRefused(t, err, "backend "+holder.name)

	// Admission does not know of a store that has no backend.
	harness.Must(t, env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(t.Context(), holder.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	env.Backends(t).AwaitGone(holder.name)
	env.Backends(t).Create(next)
	requireWords(t, leaderFixture{t, next.Name}.awaitFalse(v1alpha1.ConditionMembersMounted, "DiskInUse"), holder.name)
	harness.Of(t, env.Kube.AppsV1().DaemonSets(harness.StoreNamespace)).Delete(base.MemberName(holder.name, "default"))
	holder.deployments().Delete(holder.child())
	env.Backends(t).AwaitReady(next.Name)
}

func TestASecondTeamWaitsForTheLedgerAndStalePodsAreNamed(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t, membersBackend(t, "tenancy", func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false); pause(b) })}
	env.Pools(t).Create(harness.NewPool(f.name, f.name, "1Gi"))
	first := newTeam(t, f.name, "first")
	first.bindings().AwaitReady("chat")
	first.pods().Create(injectionPod("Generic"))
	stale := first.namespace + "/engine"

	editWarnings(t, f.name, func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(true) }, "need a restart", stale)
	second, third := newTeam(t, f.name, "second"), newTeam(t, f.name, v1alpha1.DefaultDomainName)
	_, err := second.offered()
	admissionRefused(t, err, v1alpha1.AnnotationBinding)
	second.bindings().AwaitCondition("chat", v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "LedgerPending")
	_, err = second.offered()
	admissionRefused(t, err, "without the tenant ledger")
	first.bindings().AwaitReady("chat")
	first.requireOffered("MOONCAKE_TENANT_ID", "")

	editWarnings(t, f.name, resume, "restarts the leader", stale)
	second.bindings().AwaitReady("chat")
	second.requireOffered("MOONCAKE_TENANT_ID", second.bindings().Get("chat").Status.Tenant)
	f.requireSays(first.bindings().AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "RestartNeeded").Status.PhaseMessage, "tenant", stale)
	// The stale Pod names no tenant, and so would read the default domain's keys.
	_, err = third.offered()
	admissionRefused(t, err, "use the default domain")

	first.pods().Delete("engine")
	first.bindings().AwaitReady("chat")
	third.bindings().AwaitReady("chat")
}

func TestEnginesGetTheTransportThatRuns(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t, membersBackend(t, "transport", pause)}
	env.Pools(t).Create(harness.NewPool(f.name, f.name, "1Gi"))
	users := newTeam(t, f.name, "chat")
	pods := storePods(t, f.name)
	f.edit(func(b *v1alpha1.KVCacheBackend) {
		b.Spec.Transport.Protocol = v1alpha1.ProtocolCANN
		b.Managed().Members = append(b.Groups(), v1alpha1.MemberGroup{Name: "more", CapacityPerMember: resource.MustParse("1Gi"), PodSettings: b.Groups()[0].PodSettings})
	})
	f.awaitFalse(v1alpha1.ConditionMembersUpdated, v1alpha1.ReasonUpdateHeld)
	requireSamePods(t, f.name, pods)
	users.requireOffered("MOONCAKE_PROTOCOL", "tcp")
	users.pods().Create(injectionPod("Generic"))

	f.edit(resume)
	env.Backends(t).AwaitCondition(f.name, v1alpha1.ConditionMembersUpdated, metav1.ConditionTrue, "")
	users.requireOffered("MOONCAKE_PROTOCOL", "ascend")
	f.requireSays(users.bindings().AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "RestartNeeded").Status.PhaseMessage, "transport")
}

func TestAHoldHoldsAllOfAnEdit(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t, membersBackend(t, "whole", func(b *v1alpha1.KVCacheBackend) {
		b.Leader().ElectionBackend, b.Leader().Handover = v1alpha1.ElectionSupervisor, v1alpha1.HandoverKeepCache
		b.Groups()[0].Tolerations = []corev1.Toleration{{Key: "spot", Effect: corev1.TaintEffectNoExecute}}
		pause(b)
	})}
	sets, group := harness.Of(t, env.Kube.AppsV1().DaemonSets(harness.StoreNamespace)), base.MemberName(f.name, "default")
	pods, image := storePods(t, f.name), env.Backends(t).Get(f.name).Spec.Image

	editWarnings(t, f.name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Tolerations = nil }, "NoExecute", "not restarted")
	f.awaitFalse(v1alpha1.ConditionMembersUpdated, v1alpha1.ReasonUpdateHeld)
	f.edit(func(b *v1alpha1.KVCacheBackend) {
		b.Leader().Handover, b.Spec.Image = v1alpha1.HandoverNone, "localhost/mooncake:0.3.99"
	})
	f.awaitFalse(v1alpha1.ConditionRolloutComplete, v1alpha1.ReasonUpdateHeld)
	requireSamePods(t, f.name, pods)
	if len(sets.Get(group).Spec.Template.Spec.Tolerations) != 1 || openToClients(t, f.child(), leaderrender.HandoverPort) {
		t.Error("the toleration has gone, or the snapshot port is open")
	}

	t.Log("a workload that is deleted comes back as it was")
	sets.Delete(group)
	f.deployments().Delete(f.child())
	shown := env.Backends(t).Await(f.name, "new Pods", func(b *v1alpha1.KVCacheBackend) error {
		if now := storePods(t, f.name); len(now) != len(pods) || slices.ContainsFunc(slices.Collect(maps.Keys(now)), func(uid types.UID) bool { return pods[uid] }) {
			return fmt.Errorf("they are %v", now)
		}
		return harness.HasCondition(b.Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	}).Status
	if shown.Leader.Image != image || shown.MemberImagesText != image || sets.Get(group).Spec.Template.Spec.Containers[0].Image != image {
		t.Errorf("the leader runs %s, and the members %s", shown.Leader.Image, shown.MemberImagesText)
	}

	f.edit(resume)
	harness.Eventually(t, "the port to open", func() error {
		if !openToClients(t, f.child(), leaderrender.HandoverPort) {
			return errors.New("it is closed")
		}
		return nil
	})
}

// openToClients reports whether a workload's NetworkPolicy lets its clients, who have the first rule, reach a port.
func openToClients(t *testing.T, workload string, port int32) bool {
	t.Helper()
	policy, err := env.Kube.NetworkingV1().NetworkPolicies(harness.StoreNamespace).Get(t.Context(), workload, metav1.GetOptions{})
	return err != nil || slices.ContainsFunc(policy.Spec.Ingress[:1], func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			return p.Port.IntVal <= port && port <= ptr.Deref(p.EndPort, p.Port.IntVal)
		})
	})
}

func TestARestoreUnderNoElectionHeedsTheHold(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
	backup := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: f.name}, Spec: env.Backends(t).AwaitReady(f.name).Spec}
	pods := storePods(t, f.name)
	harness.Must(t, env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(t.Context(), f.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	env.Backends(t).AwaitGone(f.name)
	pause(backup)
	backup.Spec.Image = "localhost/mooncake:other"
	env.Backends(t).Create(backup)
	f.awaitFalse(v1alpha1.ConditionRolloutComplete, v1alpha1.ReasonUpdateHeld)
	requireSamePods(t, f.name, pods)
}

func TestApplyingTheManifestAfterARestartRestartsNothing(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t, membersBackend(t, "stamp", membersAsIs)}
	members := membersLiving(t, f.name)
	_, err := runPlugin(t, "", "restart", f.name, "--group=default", "--yes")
	harness.Must(t, err)
	apply := func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].PodMetadata = nil }
	f.edit(apply)
	harness.Eventually(t, "new members", membersKept(t, f.name, members, 0))
	env.Backends(t).AwaitCondition(f.name, v1alpha1.ConditionMembersUpdated, metav1.ConditionTrue, "")

	pods := storePods(t, f.name)
	withdraw := func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].PodMetadata.Annotations[v1alpha1.AnnotationRestartedAt] = ""
	}
	for _, edit := range []func(*v1alpha1.KVCacheBackend){apply, withdraw, apply} {
		if warnings := editWarnings(t, f.name, edit); warnings != "" {
			t.Errorf("it warns %q", warnings)
		}
		env.Backends(t).AwaitReady(f.name)
		requireSamePods(t, f.name, pods)
	}
}

func TestNothingStopsForPodsThatWouldBeRefused(t *testing.T) {
	f := leaderFixture{t, membersBackend(t, "refused", membersAsIs)}
	pods := storePods(t, f.name)
	enforce := func(level string) {
		harness.Of(t, env.Kube.CoreV1().Namespaces()).Update(harness.StoreNamespace, func(namespace *corev1.Namespace) {
			namespace.Labels["pod-security.kubernetes.io/enforce"] = level
		})
	}
	enforce("restricted")
	t.Cleanup(func() { enforce("privileged") })
	env.AwaitQuiet(t, f.name, time.Second)

	editWarnings(t, f.name, onDisk, "store.podSecurity")
	for _, condition := range []string{v1alpha1.ConditionRolloutComplete, v1alpha1.ConditionMembersUpdated} {
		f.requireSays(f.awaitFalse(condition, "PodRefused"), "group default", "store.podSecurity", "hostPath")
	}
	if warnings := editWarnings(t, f.name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].LocalDisks = nil }); warnings != "" {
		t.Errorf("undoing it warns %q", warnings)
	}
	env.Backends(t).AwaitReady(f.name)
	requireSamePods(t, f.name, pods)

	f.edit(onDisk)
	f.awaitFalse(v1alpha1.ConditionRolloutComplete, "PodRefused")
	enforce("privileged")
	env.Backends(t).AwaitReady(f.name)
}

func TestStatusShowsTheImageAndVersionThatEachPartRuns(t *testing.T) {
	t.Parallel()
	const old, next = "localhost/mooncake:0.3.12.post1-cpu", "localhost/mooncake:0.3.13"
	f := leaderFixture{t, membersBackend(t, "images", func(b *v1alpha1.KVCacheBackend) { b.Spec.Image, b.Groups()[0].Image = old, old })}
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = next })
	f.settle()
	shown := env.Backends(t).AwaitReady(f.name).Status
	group := shown.Groups[0]
	got := []string{shown.Leader.Image, shown.Leader.Version, shown.MemberImagesText, group.Image, group.Version}
	if want := []string{next, "0.3.13", old, old, "0.3.12.post1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	screen, err := runPlugin(t, "", "status", f.name)
	harness.Must(t, err)
	f.requireSays(screen, old, next)
}

func TestAnUnelectedLeaderOnALostNodeIsSaidToServeBesideItsSuccessor(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
	lost := f.settle().Pod
	heal := env.Kubelet.Inject(t, f.name, kubelet.OnPod(lost, kubelet.Fault{Hang: true}))
	f.pods().Delete(lost)
	f.requireSays(f.awaitFalse(v1alpha1.ConditionRolloutComplete, "TwoMayServe"), "two masters may be serving", lost)
	heal()
	f.settle(lost)
}

func recordsOf(t *testing.T, backend string) []appsv1.ControllerRevision {
	t.Helper()
	list, err := env.Kube.AppsV1().ControllerRevisions(harness.StoreNamespace).List(t.Context(), metav1.ListOptions{
		LabelSelector: fmt.Sprintf("%s=%s,%s in (leader-record,member-record)", v1alpha1.LabelBackend, backend, v1alpha1.LabelComponent),
	})
	harness.Must(t, err)
	return list.Items
}

func TestAMissingOrDamagedRecordRestartsNothing(t *testing.T) {
	f := leaderFixture{t, membersBackend(t, "records", func(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend = v1alpha1.ElectionSupervisor; onDisk(b) })}
	pods, revisions := storePods(t, f.name), harness.Of(t, env.Kube.AppsV1().ControllerRevisions(harness.StoreNamespace))
	for name, damage := range map[string]func(string) string{
		"missing": nil,
		"empty":   func(string) string { return "{}" },
		"altered": func(data string) string { return strings.ReplaceAll(data, "mooncake", "mooncaek") },
	} {
		t.Log(name)
		env.Operator.Stop(t)
		for _, record := range recordsOf(t, f.name) {
			if revisions.Delete(record.Name); damage != nil {
				record.ResourceVersion, record.Data.Raw = "", []byte(damage(string(record.Data.Raw)))
				revisions.Create(&record)
			}
		}
		// With another supervisor, the renderer no longer gives the template that runs.
		env.Operator.Start(t, "--supervisor-image=localhost/kvcache-operator:next")
		env.Backends(t).Await(f.name, "whole records", func(b *v1alpha1.KVCacheBackend) error {
			records := recordsOf(t, f.name)
			for _, record := range records {
				if running.Decode(&record); running.In(&record).Stamp() == "" {
					return errors.New(record.Name + " is damaged")
				}
			}
			if len(records) != 2 || b.Status.Leader.TemplateBehind || b.Status.Groups[0].TemplateBehind {
				return fmt.Errorf("there are %d, and the leader is %+v", len(records), b.Status.Leader)
			}
			return nil
		})
		requireSamePods(t, f.name, pods)
	}
}
