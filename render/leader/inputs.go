package leader

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Record says what leader Pods were made from.
type Record = base.Record[Inputs]

// Inputs is all that a leader's Pod template depends on.
type Inputs struct {
	base.PodInputs `json:",inline"`
	// Leader is the spec's block with its defaults, and without the fields that restart nothing.
	Leader v1alpha1.Leader `json:"leader"`
	// DiskWrites is empty if no group has a disk tier.
	DiskWrites v1alpha1.DiskWrites `json:"diskWrites,omitempty"`
}

// InputsOf returns what a managed backend's spec asks for.
func InputsOf(cfg base.Config, backend *v1alpha1.KVCacheBackend) Inputs {
	var in Inputs
	spec := backend.Leader()
	if spec != nil {
		spec.DeepCopyInto(&in.Leader)
	}
	leader := &in.Leader
	leader.Replicas, leader.MemberAddressing, leader.Handover, leader.Image = nil, "", "", ""
	leader.ElectionBackend, leader.AllocationStrategy, leader.MultiTenancy = spec.Elector(), spec.Allocation(), new(spec.MultiTenancyEnabled())
	leader.SecurityContext = base.NilIfEmpty(leader.SecurityContext)
	if spec.KeepsCache() {
		leader.Handover = v1alpha1.HandoverKeepCache
	}
	if backend.HasDiskTier() {
		in.DiskWrites = cmp.Or(backend.Managed().DiskWrites, v1alpha1.DiskWritesOnEviction)
	}
	in.PodInputs = cfg.PodInputs(backend, &leader.PodSettings)
	in.Image = cfg.LeaderImage(backend)
	return in
}

// Revision implements base.Inputs.
func (Inputs) Revision() int32 { return 3 }

// Render implements base.Inputs.
func (in Inputs) Render(cfg base.Config, backend string) *Record {
	record := &Record{Inputs: in, Revision: in.Revision(), Template: in.template(cfg, backend)}
	s := stamp{hash: base.Hash(record.Template)}
	if in.Leader.Mode().Supervised {
		s.supervisor, s.secrets = cfg.SupervisorImage, strings.Join(cfg.SupervisorPullSecrets, ",")
		addSupervisor(cfg, &record.Template.Spec)
	}
	record.Stamp = s.String()
	return record
}

// Equal implements base.Inputs.
func (in Inputs) Equal(had Inputs) bool {
	in.PodInputs = in.Following(had.PodInputs)
	return equality.Semantic.DeepEqual(&in, &had)
}

// Beside implements base.Inputs.
func (in Inputs) Beside(cfg base.Config, backend string, other *Record) *Record {
	s := parseStamp(other.Stamp)
	cfg.SupervisorImage, cfg.SupervisorPullSecrets = s.supervisor, strings.FieldsFunc(s.secrets, func(r rune) bool { return r == ',' })
	return in.Render(cfg, backend)
}

// Recover implements base.Inputs.
func (Inputs) Recover(template *corev1.PodTemplateSpec) Inputs {
	pod, settings, container := base.RecoverPod(template, Container)
	has := func(flag string) bool { return slices.Contains(container.Args, flag) }
	// Revisions before 3 lack these.
	settings.ExtraArgs = slices.DeleteFunc(slices.Clone(settings.ExtraArgs), func(arg string) bool { return slices.Contains(base.PromptExpiryFlags(), arg) })
	in := Inputs{PodInputs: pod, Leader: v1alpha1.Leader{
		ElectionBackend: ElectionOf(template.Labels), Handover: v1alpha1.Handover(template.Labels[LabelHandover]), MultiTenancy: new(has(flagTenants)),
		PodSettings: settings, Affinity: template.Spec.Affinity, SecurityContext: container.SecurityContext,
	}}
	in.IPv6 = has(flagIPv6)
	if has(flagDisksOnEviction) {
		in.DiskWrites = v1alpha1.DiskWritesOnEviction
	} else if has(flagDisks) {
		in.DiskWrites = v1alpha1.DiskWritesAlways
	}
	return in
}
