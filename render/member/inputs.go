package member

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Record says what a group's Pods were made from. Its template does not say where they may run.
type Record = base.Record[Inputs]

// Inputs is all that a member's Pod template depends on.
type Inputs struct {
	base.PodInputs `json:",inline"`
	// Group is the spec's with its defaults and the transport in force, and without the fields that restart nothing.
	Group v1alpha1.MemberGroup `json:"group"`
	// Master is how members find the leader: its Service, or its Lease.
	Master string `json:"master"`
	// MoveSeconds is nil for the default.
	MoveSeconds *int32 `json:"moveSeconds,omitempty"`
	// LingerSeconds and ClientTTLSeconds are zero without a disk tier.
	LingerSeconds    int64 `json:"lingerSeconds,omitempty"`
	ClientTTLSeconds int   `json:"clientTTLSeconds,omitempty"`
}

const leaseScheme = "k8s://"

// InputsOf returns what a defaulted backend's spec asks of one of its groups.
func InputsOf(cfg base.Config, backend *v1alpha1.KVCacheBackend, spec *v1alpha1.MemberGroup) Inputs {
	in := Inputs{Master: cfg.ClientEndpoint(backend)}
	group := &in.Group
	spec.DeepCopyInto(group)
	in.PodInputs = cfg.PodInputs(backend, &group.PodSettings)
	in.Image, group.Image = cmp.Or(group.Image, in.Image), ""
	group.NodeSelector, group.Tolerations, group.Affinity, group.MaxUnavailable = nil, nil, nil, nil
	group.SecurityContext, group.Transport = base.NilIfEmpty(group.SecurityContext), new(backend.TransportOf(spec))
	if group.Transport.Protocol == v1alpha1.ProtocolAuto {
		group.Transport.Protocol = v1alpha1.ProtocolTCP
	}
	if !OnHostNetwork(group.Transport.Protocol) {
		group.Transport.DeviceResource, group.FabricInterfaceCount = "", 0
	}
	if ReadsLease(backend) {
		in.Master = leaseScheme + cfg.StoreNamespace + "/" + base.LeaderName(backend.Name)
	}
	scaleIn := ptr.Deref(backend.Managed().ScaleIn, v1alpha1.ScaleIn{})
	in.setMoveSeconds(scaleIn.MoveTimeoutSeconds)
	if disk := group.Disk(); disk != nil {
		disk.CleanAfterDelete, in.ClientTTLSeconds = false, base.ClientTTLSeconds(backend.Leader())
		in.LingerSeconds = int64(scaleIn.GracePeriodSeconds)
	}
	return in
}

// Protocol returns the store's name for the members' transport.
func (in Inputs) Protocol() string { return base.Protocol(in.Group.Transport.Protocol) }

// ReadsLease reports whether the members find the leader through its Lease.
func (in Inputs) ReadsLease() bool { return strings.HasPrefix(in.Master, leaseScheme) }

// Revision implements base.Inputs.
func (Inputs) Revision() int32 { return 5 }

// Render implements base.Inputs.
func (in Inputs) Render(_ base.Config, backend string) *Record {
	template := in.template(backend)
	stamp := stampOf(&template)
	template.Annotations[annotationStamp] = stamp
	return &Record{Inputs: in, Stamp: stamp, Revision: in.Revision(), Template: template}
}

// Equal implements base.Inputs.
func (in Inputs) Equal(had Inputs) bool {
	in.PodInputs = in.Following(had.PodInputs)
	return equality.Semantic.DeepEqual(&in, &had)
}

// Beside implements base.Inputs.
func (in Inputs) Beside(cfg base.Config, backend string, _ *Record) *Record {
	return in.Render(cfg, backend)
}
