package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// savedRecord is the content of the ConfigMap <backend>-ledger, and the one truth about who holds each tenant.
// The statuses only show it. It has no owner, so that it outlives the backend's deletion by force.
type savedRecord struct {
	// Backend is the object that it was last saved for. Another of the same name has been restored.
	Backend types.UID `json:"backend,omitempty"`
	// Serial rises with each change of what the status shows.
	Serial int64 `json:"serial,omitempty"`
	// Store is an external store's admin address. The record says nothing of another store.
	Store string `json:"store,omitempty"`
	// Tenants has all that the operator may change, by their whole names. A tenant is here before it is made.
	Tenants map[string]entry `json:"tenants,omitempty"`
	// Sole is the last Binding to have had a store with one key space.
	Sole     owner              `json:"sole,omitempty"`
	Releases []v1alpha1.Release `json:"releases,omitempty"`
	formerRecord
}

// entry is one tenant on record. One that was only found in a managed store has no owner.
type entry struct {
	Owner owner `json:"owner,omitempty"`
	State state `json:"state,omitempty"`
}

type state string

const (
	// held is released once no Binding has explained it for too long, and kept waits for its Binding for ever.
	held state = ""
	kept state = "kept"
	// pending is to be dropped from the store. So is purged, of which all that could be removed has been.
	pending state = "pending"
	purged  state = "purged"
	// retired stays registered, since its keys cannot be removed safely.
	retired state = "retired"
)

func (e entry) released() bool { return e.State != held && e.State != kept }

func (r savedRecord) clone() savedRecord {
	entries := make(map[string]entry, len(r.Tenants))
	maps.Copy(entries, r.Tenants)
	r.Tenants, r.Releases = entries, slices.Clone(r.Releases)
	return r
}

func (r savedRecord) equal(other savedRecord) bool {
	return r.Backend == other.Backend && r.Store == other.Store && r.Sole == other.Sole &&
		maps.Equal(r.Tenants, other.Tenants) && equality.Semantic.DeepEqual(r.Releases, other.Releases)
}

// shown returns the backend's status.ledger, which has no secret.
func (r savedRecord) shown() v1alpha1.LedgerStatus {
	result := v1alpha1.LedgerStatus{Releases: r.Releases}
	for tenant, e := range r.Tenants {
		domain := e.Owner.domain(tenants.Domain(tenant))
		switch {
		case e.State == retired:
			result.Retired = append(result.Retired, domain)
		case e.State == kept:
			result.Kept = append(result.Kept, domain.Name)
		case e.released() && e.Owner != "":
			result.PendingRemovals = append(result.PendingRemovals, domain)
		}
		if r.Store != "" && !e.released() {
			result.Tenants = append(result.Tenants, domain.Name)
		}
	}
	byName := func(a, b v1alpha1.Domain) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.BlockSize, b.BlockSize), cmp.Compare(a.DType, b.DType))
	}
	slices.SortFunc(result.Retired, byName)
	slices.SortFunc(result.PendingRemovals, byName)
	result.Kept, result.Tenants = firstNames(result.Kept), firstNames(result.Tenants)
	return result
}

func firstNames(names []string) []string {
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), v1alpha1.MaxBindingsPerBackend)]
}

// owner is a digest of a Binding's namespace and name, its block size and its data type, joined by slashes.
type owner string

func ownerOf(binding *v1alpha1.KVCachePoolBinding) owner {
	return ownerFrom(base.Hash(binding.Namespace+"/"+binding.Name), binding.Spec.Domain)
}

func ownerFrom(digest string, domain v1alpha1.Domain) owner {
	return owner(digest + "/" + strconv.Itoa(int(domain.BlockSize)) + "/" + domain.DType)
}

func (o owner) domain(name string) v1alpha1.Domain {
	_, shape, _ := strings.Cut(string(o), "/")
	size, dtype, _ := strings.Cut(shape, "/")
	blockSize, _ := strconv.ParseInt(size, 10, 32)
	return v1alpha1.Domain{Name: name, BlockSize: int32(blockSize), DType: dtype}
}

func storeOf(backend *v1alpha1.KVCacheBackend) string {
	if external := backend.Spec.Connection.External; external != nil {
		return v1alpha1.Address(external.Endpoints, v1alpha1.EndpointAdmin)
	}
	return ""
}

// parsedRecord spares each pass the decoding of a record that has not changed.
type parsedRecord struct {
	version string
	record  *savedRecord
}

// savedRecord returns nil if there is none, or none that can be read.
func (c liveCluster) savedRecord() *savedRecord {
	stored, found := c.Caches.ConfigMaps.Get(base.LedgerName(c.key.Backend))
	if !found {
		return nil
	}
	if c.parsed.version != stored.ResourceVersion {
		*c.parsed = parsedRecord{version: stored.ResourceVersion, record: &savedRecord{}}
		if json.Unmarshal([]byte(stored.Data[base.LedgerKey]), c.parsed.record) != nil {
			c.parsed.record = nil
		}
	}
	return c.parsed.record
}

// errRecordRefused means that the ConfigMap cannot be written until someone acts.
var errRecordRefused = errors.New("the ledger's record is refused")

func (c liveCluster) saveRecord(ctx context.Context, backend *v1alpha1.KVCacheBackend, record savedRecord) error {
	err := c.writeRecord(ctx, backend, record)
	if children.Fault(err) == "" && !c.Caches.StoreNamespaceGone(ctx, err) {
		return err
	}
	c.Events.Eventf(backend, corev1.EventTypeWarning, eventRecordNotSaved,
		"Who owns each domain cannot be saved, so a restore or a forced deletion could hand one to another Binding: %v", err)
	return errRecordRefused
}

func (c liveCluster) writeRecord(ctx context.Context, backend *v1alpha1.KVCacheBackend, record savedRecord) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	desired := &corev1.ConfigMap{
		ObjectMeta: c.Config.Meta(backend, base.LedgerName(backend.Name), base.ComponentLedger),
		Data:       map[string]string{base.LedgerKey: string(text)},
	}
	desired.OwnerReferences = nil
	stored, found := c.Caches.ConfigMaps.Get(desired.Name)
	if !found {
		if _, err = c.Children.ConfigMaps.Create(ctx, desired); !apierrors.IsAlreadyExists(err) {
			return err
		}
		if live, found, _ := c.Children.ConfigMaps.Live(ctx, desired.Name); found && informers.BackendOf(live) != backend.Name {
			return &children.ForeignError{Kind: "ConfigMap", Namespace: live.Namespace, Name: live.Name}
		}
		return err
	}
	desired.ResourceVersion = stored.ResourceVersion
	patch, err := json.Marshal(desired)
	if err != nil {
		return err
	}
	written, err := c.Kube.CoreV1().ConfigMaps(desired.Namespace).Patch(ctx, desired.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("saving the ledger's record: %w", err)
	}
	c.Caches.ConfigMaps.Wrote(written)
	return nil
}
