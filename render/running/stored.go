package running

import (
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Stored is the data of a ControllerRevision of the operator's. It has one of the two records, and is never changed.
type Stored struct {
	Leader *leaderrender.Record `json:"leader,omitempty"`
	Member *memberrender.Record `json:"member,omitempty"`
}

// Stamp returns the record's, or "" if there is none.
func (s Stored) Stamp() string {
	switch {
	case s.Leader != nil:
		return s.Leader.Stamp
	case s.Member != nil:
		return s.Member.Stamp
	}
	return ""
}

// GetObjectKind implements runtime.Object.
func (*Stored) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object. What never changes needs no copy.
func (s *Stored) DeepCopyObject() runtime.Object { return s }

// Revision returns the ControllerRevision that holds the record. A later one of a workload has a higher number.
func (s Stored) Revision(cfg base.Config, backend *v1alpha1.KVCacheBackend, number int64) *appsv1.ControllerRevision {
	workload, component := base.LeaderName(backend.Name), base.ComponentLeaderRecord
	if s.Member != nil {
		workload, component = base.MemberName(backend.Name, s.Member.Inputs.Group.Name), base.ComponentMemberRecord
	}
	data, _ := json.Marshal(s) // API types always have a JSON form.
	data = canonical(data)
	return &appsv1.ControllerRevision{
		ObjectMeta: cfg.Meta(backend, workload+nameSuffix(data), component), Data: runtime.RawExtension{Raw: data}, Revision: number,
	}
}

// canonical sorts a document's keys, as the API server does when it patches an object. It would otherwise take any
// patch, such as the garbage collector's, for a change of the data, and refuse it.
func canonical(data []byte) []byte {
	var document any
	_ = kjson.Unmarshal(data, &document) // Anything else is no record either.
	data, _ = json.Marshal(document)
	return data
}

// nameSuffix has a checksum of the data.
func nameSuffix(data []byte) string { return "-record-" + base.Hash(json.RawMessage(data)) }

// Decode replaces a ControllerRevision's bytes by what they hold, which is nothing if they are damaged.
func Decode(revision *appsv1.ControllerRevision) {
	if data, stored := revision.Data.Raw, new(Stored); data != nil {
		revision.Data = runtime.RawExtension{}
		if strings.HasSuffix(revision.Name, nameSuffix(canonical(data))) && json.Unmarshal(data, stored) == nil {
			revision.Data.Object = stored
		}
	}
}

// In returns what a decoded ControllerRevision holds.
func In(revision *appsv1.ControllerRevision) Stored {
	if stored, intact := revision.Data.Object.(*Stored); intact {
		return *stored
	}
	return Stored{}
}

// latest returns the record of the highest number among those that pick returns.
func latest[R any](revisions []*appsv1.ControllerRevision, pick func(*appsv1.ControllerRevision) *R) (record *R) {
	var highest int64
	for _, revision := range revisions {
		if picked := pick(revision); picked != nil && (record == nil || revision.Revision > highest) {
			record, highest = picked, revision.Revision
		}
	}
	return record
}
