package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// reporter is what testing.T and rapid.T have in common.
type reporter interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// The requests that a model counts, and can fail.
const (
	opFinalizer = "finalizer"
	opPolicy    = "policy"
	opRecord    = "record"
	opSave      = "saved record"
	opLeader    = "confirm leader"
	opBackend   = "confirm backend"
	opPool      = "pool status"
	opBinding   = "binding status"
	opConfirm   = "confirm"
	opList      = "list"
	opPut       = "put"
	opDelete    = "delete"
	opPurge     = "purge"
)

var errInjected = errors.New("injected fault")

// fault is what happens to every request of one kind.
type fault int

const (
	works fault = iota
	lostRequest
	lostAnswer
)

// model is an API server and a store in memory, under the real pass.
type model struct {
	t      reporter
	mu     sync.Mutex
	now    time.Time
	serial int
	pacing *pacing
	faults map[string]fault
	counts map[string]int

	backend  *v1alpha1.KVCacheBackend
	pool     *v1alpha1.KVCachePool
	bindings []*v1alpha1.KVCachePoolBinding
	users    map[types.UID][]v1alpha1.Reference
	told     []string
	policy   map[string]int64
	saved    *savedRecord
	// backup has the Bindings that a restore has yet to bring back.
	backup []*v1alpha1.KVCachePoolBinding
	// poolless Bindings have lost their pool.
	poolless sets.Set[types.UID]

	master   *master
	snapshot *store.Snapshot
}

type option func(*model)

func withDisks(m *model) {
	m.backend.Managed().Members[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/cache"}}
}

func external(m *model) {
	m.backend.Spec.Connection = v1alpha1.Connection{External: &v1alpha1.External{}}
}

func withoutRemoveAll(m *model) { m.master.lacksRemoveAll = true }

func withoutLedger(m *model) {
	m.backend.Managed().Leader = &v1alpha1.Leader{MultiTenancy: new(false)}
	m.master.ledgerOff = true
}

func newModel(t reporter, options ...option) *model {
	m := &model{
		t: t, now: time.Unix(1_700_000_000, 0), pacing: &pacing{}, counts: map[string]int{},
		users: map[types.UID][]v1alpha1.Reference{}, poolless: sets.New[types.UID](),
		backend: &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "store", UID: "first"}},
		pool:    &v1alpha1.KVCachePool{ObjectMeta: metav1.ObjectMeta{Name: "shared", Generation: 1}},
	}
	m.backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{}}}
	m.backend.Spec.QuotaPolicy = v1alpha1.QuotaProportional
	m.backend.Status.Groups = []v1alpha1.GroupStatus{{Desired: 1, Mounted: 1}}
	m.pool.Spec = v1alpha1.PoolSpec{Backends: []string{"store"}, Quota: v1alpha1.PoolQuota{Total: resource.MustParse("1Ti")}}
	m.master = &master{capacity: 1 << 40, tenants: map[string]*tenant{}, disk: map[string]written{}}
	for _, apply := range options {
		apply(m)
	}
	m.failover(nil)
	return m
}

func (m *model) nextVersion() string {
	m.serial++
	return strconv.Itoa(m.serial)
}

// request counts a request and applies its fault.
func (m *model) request(op string, effect func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts[op]++
	if m.faults[op] == lostRequest {
		return errInjected
	}
	if err := effect(); err != nil || m.faults[op] == works {
		return err
	}
	return errInjected
}

// run makes one pass and returns it.
func (m *model) run() (*pass, error) {
	p := &pass{cluster: m, admin: m, pacing: m.pacing, now: func() time.Time { return m.now }, unexplainedFor: DefaultUnexplainedFor}
	return p, p.run(context.Background())
}

// settle polls and runs passes until they change nothing. No time goes by.
func (m *model) settle() {
	m.t.Helper()
	for range 100 {
		m.poll()
		before := maps.Clone(m.counts)
		if _, err := m.run(); err != nil {
			m.t.Fatalf("a pass failed: %v", err)
		}
		if maps.Equal(before, m.counts) {
			return
		}
	}
	m.t.Fatalf("the passes never come to rest: %v", m.counts)
}

// wait lets time go by in steps, each with a poll and its passes.
func (m *model) wait(steps int, step time.Duration) {
	for range steps {
		m.settle()
		m.now = m.now.Add(step)
	}
	m.settle()
}

func (m *model) create(name, domain string, ceiling int64) {
	version := m.nextVersion()
	m.bindings = append(m.bindings, &v1alpha1.KVCachePoolBinding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, UID: types.UID(version), ResourceVersion: version, Generation: 1, CreationTimestamp: metav1.NewTime(m.now),
		},
		Spec: v1alpha1.BindingSpec{
			PoolRef: v1alpha1.PoolReference{Name: "shared"},
			Quota:   v1alpha1.BindingQuota{Ceiling: v1alpha1.Size(ceiling)},
			Domain:  v1alpha1.Domain{Name: domain, BlockSize: 16, DType: "float16"},
		},
	})
}

func (m *model) index(name string) int {
	return slices.IndexFunc(m.bindings, func(b *v1alpha1.KVCachePoolBinding) bool { return b.Name == name })
}

func (m *model) binding(name string) *v1alpha1.KVCachePoolBinding {
	if i := m.index(name); i >= 0 {
		return m.bindings[i]
	}
	return nil
}

// edit replaces a Binding with a changed copy, and drops it if it is deleted and has no finalizer.
func (m *model) edit(name string, change func(*v1alpha1.KVCachePoolBinding)) {
	i := m.index(name)
	edited := m.bindings[i].DeepCopy()
	change(edited)
	edited.ResourceVersion, m.bindings[i] = m.nextVersion(), edited
	if deleting(edited) && len(edited.Finalizers) == 0 {
		m.bindings = slices.Delete(m.bindings, i, i+1)
	}
}

func (m *model) setCeiling(name string, ceiling int64) {
	m.edit(name, func(b *v1alpha1.KVCachePoolBinding) {
		b.Spec.Quota.Ceiling = v1alpha1.Size(ceiling)
		b.Generation++
	})
}

func (m *model) remove(name string) {
	m.edit(name, func(b *v1alpha1.KVCachePoolBinding) { b.DeletionTimestamp = new(metav1.NewTime(m.now)) })
}

func (m *model) removeByForce(name string) {
	m.remove(name)
	if m.binding(name) != nil {
		m.edit(name, func(b *v1alpha1.KVCachePoolBinding) { b.Finalizers = nil })
	}
}

// restore leaves the backend without its status, and without its Bindings until they are brought back.
func (m *model) restore() {
	m.backup, m.bindings = append(m.backup, slices.DeleteFunc(m.bindings, func(b *v1alpha1.KVCachePoolBinding) bool { return deleting(b) })...), nil
	m.backend = new(*m.backend)
	m.backend.UID, m.backend.Status, m.pacing = types.UID(m.nextVersion()), v1alpha1.BackendStatus{Groups: m.backend.Status.Groups}, &pacing{}
}

func (m *model) bringBack(i int) {
	binding := m.backup[i].DeepCopy()
	binding.Status, binding.CreationTimestamp, binding.ResourceVersion = v1alpha1.BindingStatus{}, metav1.NewTime(m.now), m.nextVersion()
	m.bindings, m.backup = append(m.bindings, binding), slices.Delete(m.backup, i, i+1)
}

func (m *model) record() v1alpha1.LedgerStatus {
	return ptr.Deref(m.backend.Status.Ledger, v1alpha1.LedgerStatus{})
}

func (m *model) observe() *observation {
	o := &observation{now: m.now, backend: m.backend, engines: map[types.UID]engines{}, polled: m.snapshot != nil, saved: m.saved}
	o.isShown = func(tenant string) bool {
		return slices.ContainsFunc(m.bindings, func(b *v1alpha1.KVCachePoolBinding) bool {
			return m.poolless.Has(b.UID) && b.Status.Tenant == tenants.Public(tenant)
		})
	}
	o.labelsOf = func(string) map[string]string { return nil }
	for uid, users := range m.users {
		o.engines[uid] = engines{users: users, told: m.told}
	}
	if m.pool != nil {
		o.pools = []*v1alpha1.KVCachePool{m.pool}
	}
	o.bindings = slices.DeleteFunc(slices.Clone(m.bindings), func(b *v1alpha1.KVCachePoolBinding) bool { return m.poolless.Has(b.UID) })
	// Not the order of creation, as in a cache.
	slices.Reverse(o.bindings)
	if m.snapshot != nil {
		o.store = *m.snapshot
	}
	if m.backend != nil {
		o.disks, o.policyTenants = m.backend.HasDiskTier(), slices.Collect(maps.Keys(m.policy))
	}
	return o
}

func (m *model) confirmLeader(context.Context, *v1alpha1.KVCacheBackend, *store.Leader) error {
	return m.request(opLeader, func() error { return nil })
}

func (m *model) confirmBackend(context.Context, *v1alpha1.KVCacheBackend) error {
	return m.request(opBackend, func() error { return nil })
}

func (m *model) saveRecord(_ context.Context, _ *v1alpha1.KVCacheBackend, record savedRecord) error {
	return m.request(opSave, func() error {
		text, err := json.Marshal(record)
		m.saved = &savedRecord{}
		return errors.Join(err, json.Unmarshal(text, m.saved))
	})
}

func (m *model) confirmPurge(context.Context, *v1alpha1.KVCacheBackend) (bool, error) {
	return !m.backend.HasDiskTier(), m.request(opConfirm, func() error { return nil })
}

func (m *model) setFinalizer(_ context.Context, object base.Object, present bool) error {
	var finalizers []string
	if present {
		finalizers = []string{v1alpha1.Finalizer}
	}
	return m.request(opFinalizer, func() error {
		if _, isPool := object.(*v1alpha1.KVCachePool); !isPool {
			m.edit(object.GetName(), func(b *v1alpha1.KVCachePoolBinding) { b.Finalizers = finalizers })
		} else if m.pool = m.pool.DeepCopy(); present {
			m.pool.Finalizers = finalizers
		} else {
			m.pool = nil
		}
		return nil
	})
}

func (m *model) writePolicy(_ context.Context, _ *v1alpha1.KVCacheBackend, quotas map[string]int64) error {
	if m.policy != nil && maps.Equal(m.policy, quotas) {
		return nil
	}
	return m.request(opPolicy, func() error {
		m.policy = maps.Clone(quotas)
		return nil
	})
}

func (m *model) writeBackend(_ context.Context, backend *v1alpha1.KVCacheBackend, status v1alpha1.BackendStatus) error {
	if equality.Semantic.DeepEqual(backend.Status.Ledger, status.Ledger) && slices.Equal(backend.Status.UsedBy, status.UsedBy) &&
		backend.Status.LedgerSaved == status.LedgerSaved && backend.Status.LedgerSerial == status.LedgerSerial {
		return nil
	}
	return m.request(opRecord, func() error {
		m.backend = new(*m.backend)
		m.backend.Status.Ledger, m.backend.Status.UsedBy, m.backend.Status.LedgerSaved = status.Ledger, status.UsedBy, status.LedgerSaved
		m.backend.Status.LedgerSerial = status.LedgerSerial
		return nil
	})
}

func (m *model) writePool(_ context.Context, _ *v1alpha1.KVCachePool, status v1alpha1.PoolStatus) error {
	return m.request(opPool, func() error {
		if m.pool != nil {
			m.pool = m.pool.DeepCopy()
			m.pool.Status = status
		}
		return nil
	})
}

func (m *model) writeBinding(_ context.Context, binding *v1alpha1.KVCachePoolBinding, status v1alpha1.BindingStatus) error {
	return m.request(opBinding, func() error {
		m.edit(binding.Name, func(b *v1alpha1.KVCachePoolBinding) { b.Status = status })
		return nil
	})
}

func (*model) announce(*v1alpha1.KVCacheBackend, string, string) {}

// condition returns a condition as Status/Reason.
func condition(status v1alpha1.CommonStatus, kind string) string {
	if c := meta.FindStatusCondition(status.Conditions, kind); c != nil {
		return fmt.Sprintf("%s/%s", c.Status, c.Reason)
	}
	return "absent"
}

func (m *model) condition(name, kind string) string {
	return condition(m.binding(name).Status.CommonStatus, kind)
}
