package render_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// edits has one change for each input that a spec can give a template.
var edits = map[string]func(*v1alpha1.KVCacheBackend){
	"image":        func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = "other" },
	"pull policy":  func(b *v1alpha1.KVCacheBackend) { b.Spec.ImagePullPolicy = corev1.PullNever },
	"pull secrets": func(b *v1alpha1.KVCacheBackend) { b.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "a"}} },
	"IP family":    func(b *v1alpha1.KVCacheBackend) { b.Spec.IPFamily = v1alpha1.IPv6 },
	"transport":    func(b *v1alpha1.KVCacheBackend) { b.Spec.Transport.Protocol = v1alpha1.ProtocolEFA },
	"disk writes":  func(b *v1alpha1.KVCacheBackend) { b.Managed().DiskWrites = v1alpha1.DiskWritesAlways },
	"scale-in":     func(b *v1alpha1.KVCacheBackend) { b.Managed().ScaleIn = nil },
	"move timeout": func(b *v1alpha1.KVCacheBackend) { b.Managed().ScaleIn.MoveTimeoutSeconds = new(int32(0)) },
	"election":     func(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend = v1alpha1.ElectionNone },
	"hand-over": func(b *v1alpha1.KVCacheBackend) {
		b.Leader().ElectionBackend, b.Leader().Handover = v1alpha1.ElectionSupervisor, v1alpha1.HandoverKeepCache
	},
	"addressing": func(b *v1alpha1.KVCacheBackend) { b.Leader().MemberAddressing = v1alpha1.AddressingLease },
	"tenancy":    func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) },
	"allocation": func(b *v1alpha1.KVCacheBackend) { b.Leader().AllocationStrategy = v1alpha1.AllocationRandom },
	"client_ttl": func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = nil },
	"leader affinity": func(b *v1alpha1.KVCacheBackend) {
		b.Leader().Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}
	},
	"leader selector":    func(b *v1alpha1.KVCacheBackend) { b.Leader().NodeSelector = map[string]string{"a": "b"} },
	"leader tolerations": func(b *v1alpha1.KVCacheBackend) { b.Leader().Tolerations = []corev1.Toleration{{Key: "a"}} },
	"user": func(b *v1alpha1.KVCacheBackend) {
		b.Leader().SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(7))}
		b.Groups()[0].SecurityContext = b.Leader().SecurityContext
	},
	"medium":     func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Medium = v1alpha1.MediumVRAM },
	"capacity":   func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].CapacityPerMember = resource.MustParse("5Gi") },
	"buffer":     func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].LocalBufferSize = new(resource.MustParse("1Gi")) },
	"port":       func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Port = 9 },
	"runtime":    func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].RuntimeClassName = "a" },
	"host paths": func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].HostPaths = []v1alpha1.HostPath{{Path: "/a"}} },
	"no disk":    func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].LocalDisks = nil },
	"eviction":   func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Disk().Eviction.Enabled = new(false) },
	"arguments":  onBoth(func(s *v1alpha1.PodSettings) { s.ExtraArgs = append(s.ExtraArgs, "-v=1") }),
	"variables":  onBoth(func(s *v1alpha1.PodSettings) { s.ExtraEnv = []corev1.EnvVar{{Name: "A"}} }),
	"priority":   onBoth(func(s *v1alpha1.PodSettings) { s.PriorityClassName = "a" }),
	"labels": onBoth(func(s *v1alpha1.PodSettings) {
		s.PodMetadata = &v1alpha1.PodMetadata{Labels: map[string]string{"a": "b"}}
	}),
	"a restart": onBoth(func(s *v1alpha1.PodSettings) {
		s.PodMetadata = &v1alpha1.PodMetadata{Annotations: map[string]string{v1alpha1.AnnotationRestartedAt: "now"}}
	}),
	"resources": onBoth(func(s *v1alpha1.PodSettings) {
		s.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	}),
}

func onBoth(edit func(*v1alpha1.PodSettings)) func(*v1alpha1.KVCacheBackend) {
	return func(b *v1alpha1.KVCacheBackend) {
		edit(&b.Leader().PodSettings)
		edit(&b.Groups()[0].PodSettings)
	}
}

// objectsOf returns a settled store's workloads, with or without their records.
func objectsOf(backend *v1alpha1.KVCacheBackend, recorded bool) running.Objects {
	cfg := base.DefaultConfig()
	store := running.Settled(cfg, backend)
	o := running.Objects{Deployment: leaderrender.Deployment(cfg, backend, store.Current), DaemonSets: []*appsv1.DaemonSet{store.Groups[0].Set}}
	if recorded {
		for _, stored := range []running.Stored{{Leader: store.Current}, {Member: store.Groups[0].Current}} {
			o.Revisions = append(o.Revisions, stored.Revision(cfg, backend, 1))
			running.Decode(o.Revisions[len(o.Revisions)-1])
		}
	}
	return o
}

// stands reports for the leader and for the first group whether a spec leaves them the template that they run.
func stands(backend *v1alpha1.KVCacheBackend, o running.Objects) [2]bool {
	cfg, store := base.DefaultConfig(), running.Of(backend, o)
	group := store.Group(backend.Groups()[0].Name)
	return [2]bool{store.Wanted(cfg, backend).Stamp == store.Current.Stamp, group.Wanted(cfg, backend, &backend.Groups()[0]).Stamp == group.Current.Stamp}
}

// A recovered record that overlooked an edit would swallow it for good.
func TestARecordStandsForItsOwnSpecAndNoOtherWhetherStoredOrRecovered(t *testing.T) {
	cfg, before := base.DefaultConfig(), memberCase(t, "disks").Defaulted()
	for name, edit := range edits {
		after := before.DeepCopy()
		edit(after)
		was, is := running.Settled(cfg, before), running.Settled(cfg, after)
		want := [2]bool{was.Current.Stamp == is.Current.Stamp, was.Groups[0].Current.Stamp == is.Groups[0].Current.Stamp}
		if want[0] && want[1] {
			t.Errorf("%s changes no template", name)
		}
		for _, recorded := range []bool{true, false} {
			if got := stands(after, objectsOf(before, recorded)); got != want {
				t.Errorf("%s, recorded %t: the templates stand: %v, want %v", name, recorded, got, want)
			}
			if store := running.Of(after, objectsOf(before, recorded)); base.Behind(cfg, after.Name, store.Current) || base.Behind(cfg, after.Name, store.Group("lru").Current) {
				t.Errorf("%s, recorded %t: a present template is behind", name, recorded)
			}
			if got := stands(after, objectsOf(after, recorded)); got != [2]bool{true, true} {
				t.Errorf("%s, recorded %t: its own templates stand: %v", name, recorded, got)
			}
		}
	}
}

func TestATemplateThatTheRendererNoLongerGivesStandsAndIsBehind(t *testing.T) {
	cfg, backend := base.DefaultConfig(), memberCase(t, "minimal").Defaulted()
	group := running.Settled(cfg, backend).Groups[0]
	if base.Behind(cfg, backend.Name, group.Current) {
		t.Error("a new record is behind")
	}
	if group.Current.Revision--; base.Behind(cfg, backend.Name, group.Current) {
		t.Error("a record is behind, though the later renderer gives the same template")
	}
	group.Current.Stamp, group.Current.Template.Spec.Containers[0].LivenessProbe = "earlier", nil
	if wanted := group.Wanted(cfg, backend, &backend.Groups()[0]); wanted != group.Current || !base.Behind(cfg, backend.Name, wanted) {
		t.Errorf("the spec asks for %+v", wanted)
	}
}

func TestLosingARestartStampRestartsNothing(t *testing.T) {
	applied := memberCase(t, "minimal").Defaulted()
	restarted := applied.DeepCopy()
	edits["a restart"](restarted)
	for _, recorded := range []bool{true, false} {
		if got := stands(applied, objectsOf(restarted, recorded)); got != [2]bool{true, true} {
			t.Errorf("recorded %t: the templates stand: %v", recorded, got)
		}
	}
}

func TestARecordSurvivesAReorderingOfItsKeysAndNoOtherChange(t *testing.T) {
	cfg, backend := base.DefaultConfig(), memberCase(t, "minimal")
	stored := running.Stored{Leader: running.Settled(cfg, backend).Current}
	text := stored.Revision(cfg, backend, 1).Data.Raw
	reordered, err := json.Marshal(stored)
	if err != nil || bytes.Equal(reordered, text) {
		t.Fatal("the keys are in the same order", err)
	}
	for data, want := range map[string]string{
		string(reordered): stored.Stamp(), "{}": "", "null": "", "[": "", strings.Replace(string(text), "true", "false", 1): "",
	} {
		revision := stored.Revision(cfg, backend, 1)
		revision.Data.Raw = []byte(data)
		if running.Decode(revision); running.In(revision).Stamp() != want {
			t.Errorf("%.80s has the stamp %q", data, running.In(revision).Stamp())
		}
	}
}

func TestAnImagesTagNamesItsMooncakeVersion(t *testing.T) {
	for image, want := range map[string]string{
		"a/mooncake:0.3.13.post1-cpu": "0.3.13.post1", "mooncake:v0.3.12@sha256:0a": "0.3.12",
		"mooncake:latest": "", "host:5000/mooncake": "", "mooncake@sha256:0a": "",
	} {
		if got := base.MooncakeVersion(image); got != want {
			t.Errorf("%s names %q, want %q", image, got, want)
		}
	}
}
