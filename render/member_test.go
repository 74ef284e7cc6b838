package render_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

func memberCase(t *testing.T, name string) *v1alpha1.KVCacheBackend {
	t.Helper()
	return readBackend(t, "members/"+name+".in.yaml")
}

func memberPod(backend *v1alpha1.KVCacheBackend) corev1.PodSpec {
	return memberrender.DaemonSets(base.DefaultConfig(), backend)[0].Spec.Template.Spec
}

var memberCases = []string{"minimal", "customized", "fabrics", "vendors", "disks"}

func TestMembersMatchTheirGoldenFiles(t *testing.T) {
	for _, name := range memberCases {
		t.Run(name, func(t *testing.T) {
			requireGolden(t, "members/"+name, memberrender.Children(base.DefaultConfig(), memberCase(t, name)))
		})
	}
}

func TestOnlyATemplateChangeRestartsAGroup(t *testing.T) {
	type backend = v1alpha1.KVCacheBackend
	first := func(b *backend) *v1alpha1.MemberGroup { return &b.Groups()[0] }
	for name, c := range map[string]struct {
		edit func(*backend)
		want []string
	}{
		"selector":       {edit: func(b *backend) { first(b).NodeSelector = map[string]string{"a": "b"} }},
		"tolerations":    {edit: func(b *backend) { first(b).Tolerations = []corev1.Toleration{{Key: "a"}} }},
		"affinity":       {edit: func(b *backend) { first(b).Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}} }},
		"pace":           {edit: func(b *backend) { first(b).MaxUnavailable = new(intstr.FromInt32(3)) }},
		"order":          {edit: func(b *backend) { slices.Reverse(b.Groups()) }},
		"removed group":  {edit: func(b *backend) { b.Managed().Members = b.Groups()[:1] }},
		"renamed group":  {edit: func(b *backend) { first(b).Name = "other" }},
		"replicas":       {edit: func(b *backend) { b.Leader().Replicas = new(int32(3)) }},
		"election":       {edit: func(b *backend) { b.Leader().ElectionBackend = v1alpha1.ElectionNone }},
		"cleanup":        {edit: func(b *backend) { first(b).Disk().CleanAfterDelete = true }},
		"spelled size":   {edit: func(b *backend) { first(b).CapacityPerMember = resource.MustParse("4096Mi") }},
		"stated default": {edit: func(b *backend) { b.Spec.SetDefaults() }},
		"capacity":       {func(b *backend) { first(b).CapacityPerMember = resource.MustParse("5Gi") }, []string{"lru"}},
		"priority":       {func(b *backend) { first(b).PriorityClassName = "high" }, []string{"lru"}},
		"image":          {func(b *backend) { b.Spec.Image = "other" }, []string{"lru", "fixed", "unbounded"}},
		"addressing":     {func(b *backend) { b.Leader().MemberAddressing = v1alpha1.AddressingLease }, []string{"lru", "fixed", "unbounded"}},
	} {
		before, after := memberCase(t, "disks"), memberCase(t, "disks")
		c.edit(after)
		var got []string
		cfg, after := base.DefaultConfig(), after.Defaulted()
		for _, spec := range after.Groups() {
			if g := running.Settled(cfg, before).Group(spec.Name); g.Set != nil && g.Wanted(cfg, after, &spec) != g.Current {
				got = append(got, spec.Name)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: restarts %v, want %v", name, got, c.want)
		}
	}
}

func TestARevisionNamesWhatChanged(t *testing.T) {
	revision := func(backend *v1alpha1.KVCacheBackend) string {
		return memberrender.StampOf(memberrender.DaemonSets(base.DefaultConfig(), backend)[0].Spec.Template.Annotations)
	}
	edited := memberCase(t, "disks")
	edited.Spec.Image, edited.Groups()[0].ExtraArgs = "other:1", []string{"-a=b"}
	if got := memberrender.Changes(revision(edited), revision(memberCase(t, "disks"))); !slices.Equal(got, []string{"image", "arguments"}) {
		t.Errorf("changes are %v", got)
	}
}

func TestMembersReadTheLeaseOnlyUnderKubernetesElection(t *testing.T) {
	for election, want := range map[v1alpha1.ElectionBackend]string{
		v1alpha1.ElectionKubernetes: "k8s://kvcache-store/store-leader",
		v1alpha1.ElectionSupervisor: "store-leader.kvcache-store.svc:50051",
		v1alpha1.ElectionNone:       "store-leader.kvcache-store.svc:50051",
	} {
		backend := memberCase(t, "customized")
		backend.Leader().ElectionBackend = election
		pod, reads := memberPod(backend), election == v1alpha1.ElectionKubernetes
		if master := pod.Containers[0].Env[0]; master.Value != want {
			t.Errorf("%s: %s is %s, want %s", election, master.Name, master.Value, want)
		}
		if hasRights := len(memberrender.Children(base.DefaultConfig(), backend)) == 4; hasRights != reads || *pod.AutomountServiceAccountToken != reads {
			t.Errorf("%s: rights %t, token %t", election, hasRights, *pod.AutomountServiceAccountToken)
		}
	}
}

func TestEveryRenderedMemberVariableIsReservedOrATimeout(t *testing.T) {
	known := slices.Concat(memberrender.EnvNames(), memberrender.HiddenDeviceEnvNames(), []string{"MC_RPC_TIMEOUT_MS", "MC_RPC_CONNECT_TIMEOUT_MS"})
	for _, set := range memberrender.DaemonSets(base.DefaultConfig(), memberCase(t, "disks")) {
		for _, variable := range set.Spec.Template.Spec.Containers[0].Env {
			if !slices.Contains(known, variable.Name) {
				t.Errorf("extraEnv could redefine %s", variable.Name)
			}
		}
	}
}

func TestTheMemoryRequestCoversSegmentBuffersAndProcess(t *testing.T) {
	size := resource.MustParse
	for want, group := range map[string]v1alpha1.MemberGroup{
		"4352Mi": {CapacityPerMember: size("4Gi")},
		"256Mi":  {CapacityPerMember: size("4Gi"), Medium: v1alpha1.MediumVRAM},
		"5760Mi": {CapacityPerMember: size("4Gi"), LocalDisks: []v1alpha1.LocalDisk{{}}},
		"4544Mi": {CapacityPerMember: size("4Gi"), LocalDisks: []v1alpha1.LocalDisk{{Capacity: new(size("64Mi"))}}},

		"9223372036854775807": {CapacityPerMember: v1alpha1.Size(math.MaxInt64)},
	} {
		if got := memberrender.MemoryRequest(&group); got.Cmp(size(want)) != 0 {
			t.Errorf("the request is %s, want %s", &got, want)
		}
	}
}

func TestADiskPathStaysText(t *testing.T) {
	backend := memberCase(t, "disks")
	containers, err := yaml.Marshal(slices.Concat(memberPod(backend).InitContainers, memberPod(backend).Containers))
	if err != nil || strings.Contains(string(containers), "/mnt") {
		t.Errorf("the path reaches a member's command or variables (%v):\n%s", err, containers)
	}
	command := memberrender.Cleaner(base.DefaultConfig(), backend, &backend.Groups()[0], "node").Spec.Containers[0].Command
	if got := command[len(command)-1]; !strings.HasSuffix(got, `/it's "my" $$(POD_IP) disk`) {
		t.Errorf("the kubelet would not leave %q as it is", got)
	}
}

func TestAnExternalBackendHasNoMembers(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{Spec: v1alpha1.BackendSpec{Connection: v1alpha1.Connection{External: &v1alpha1.External{}}}}
	if objects := memberrender.Children(base.DefaultConfig(), backend); len(objects) > 0 {
		t.Errorf("rendered %d objects", len(objects))
	}
}
