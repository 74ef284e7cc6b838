package report

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const cluster = `
backends:
- metadata: {name: dram}
  spec: {connection: {managed: {leader: {replicas: 3}}}}
  status:
    phase: Degraded
    endpoints: [{name: Client, address: "dram-leader.kvcache-store.svc:50051"}]
    leader: {pod: dram-leader-x, node: node1, since: "2026-01-01T00:00:00Z", replicas: 3, standbys: 2}
    capacity: {total: 8Gi, used: 2Gi}
    groups: [{name: default, desired: 3, mounted: 2, updated: 3}]
    conditions:
    - {type: Ready, status: "False", reason: OOMKilled, message: "Pod m was\u001bOOMKilled"}
    - {type: MembersMounted, status: "False", reason: OOMKilled, message: "Pod m was\u001bOOMKilled"}
    - {type: Deletable, status: "False", reason: InUse, message: waits for its pools}
pools:
- metadata: {name: shared}
  spec: {backends: [dram], quota: {total: 16Gi}}
  status: {phase: Ready, usage: {total: 2Gi}}
- metadata: {name: stray}
  spec: {backends: [missing], quota: {total: 1Gi}}
  status: {conditions: [{type: BackendResolved, status: "False", reason: BackendNotFound, message: create it}]}
bindings:
- metadata: {name: new, namespace: team-b, generation: 1}
  spec: {poolRef: {name: shared}, quota: {ceiling: 4G}}
- metadata: {name: chat, namespace: team-a}
  spec: {poolRef: {name: shared}, quota: {ceiling: 8Gi, guaranteed: 1Gi}, domain: {name: qwen}}
  status:
    phase: Ready
    effectiveQuota: 2Gi
    usage: 2Gi
    reach: OwnNamespaces
    sharedWith: [dev]
    conditions:
    - {type: QuotaSaturated, status: "True", reason: AtGrant, message: raise the ceiling}
    - {type: SafeSettings, status: "False", reason: LessSafeThanDefault, message: keyScope is Domain}
`

const screen = `Backend dram  Degraded
  Endpoint  dram-leader.kvcache-store.svc:50051
  Leader    dram-leader-x on node1 for 5h (electionBackend Kubernetes)
  Standbys  2 of 2
  Memory    [#####...............] 2Gi of 8Gi

  GROUP    DESIRED  MOUNTED  IMAGE  UPDATED
  default  3        2        -      3

  POOL    USAGE                               PHASE
  shared  [###.................] 2Gi of 16Gi  Ready

  BINDING      POOL    DOMAIN   GUARANTEED  CEILING  GRANT  USAGE             ENGINES  REACHED FROM  PHASE
  team-a/chat  shared  qwen     1Gi         8Gi      2Gi    [##########] 2Gi  0        team-a,dev    Ready
  team-b/new   shared  default  -           3.7Gi    -      -                 0        -             Unknown

Less safe than the defaults
  KVCachePoolBinding team-a/chat
    keyScope is Domain

Problems
  KVCacheBackend dram: MembersMounted (OOMKilled)
    Pod m was\x1bOOMKilled
  KVCachePoolBinding team-a/chat: QuotaSaturated (AtGrant)
    raise the ceiling
  KVCachePoolBinding team-b/new: Ready (NotObserved)
    The operator has not reported on the latest spec; if this lasts, check that its Pods run
`

func sample(t *testing.T) Objects {
	t.Helper()
	var objects Objects
	if err := yaml.UnmarshalStrict([]byte(cluster), &objects); err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestOneScreenShowsTheCacheThenEachProblemOnce(t *testing.T) {
	got := Screen{Now: time.Date(2026, 1, 1, 5, 0, 0, 0, time.UTC)}.Draw(Build(sample(t), "dram"))
	if diff := cmp.Diff(screen, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestALostLeaderIsShownFirstAndOnce(t *testing.T) {
	objects := sample(t)
	waiting := metav1.Condition{Type: "Other", Status: metav1.ConditionFalse, Reason: "WaitingForLeader", Message: "see LeaderAvailable"}
	objects.Backends[0].Status.Conditions = []metav1.Condition{
		waiting,
		{Type: "PoolWrites", Status: metav1.ConditionUnknown, Reason: "NoWrites", Message: "idle"},
		{Type: "RolloutComplete", Status: metav1.ConditionFalse, Reason: "ImagePullFailed", Message: "no such image"},
		{Type: "LeaderAvailable", Status: metav1.ConditionFalse, Reason: "ImagePullFailed", Message: "no such image"},
	}
	objects.Pools[0].Status.Conditions, objects.Bindings = []metav1.Condition{waiting}, objects.Bindings[1:]
	objects.Bindings[0].Status.Conditions = []metav1.Condition{waiting}
	if got := Build(objects, "dram").Problems; len(got) != 1 || got[0].Condition != "LeaderAvailable" {
		t.Errorf("the problems are %+v", got)
	}
	objects.Backends, objects.Pools, objects.OnlyBindings = nil, nil, true
	if got := Build(objects, "").Problems; len(got) != 1 {
		t.Errorf("someone who sees no backend is told %+v", got)
	}
}

func TestAPoolWithoutABackendShowsAmongAllProblems(t *testing.T) {
	if got := (Screen{}).Draw(Build(sample(t), "")); !strings.Contains(got, "KVCachePool stray: BackendResolved (BackendNotFound)") {
		t.Errorf("got:\n%s", got)
	}
}

func TestAWorkloadOnAnEarlierTemplateRevisionIsPointedOut(t *testing.T) {
	objects := sample(t)
	status := &objects.Backends[0].Status
	status.Leader.TemplateRevision, status.Leader.TemplateBehind = 1, true
	status.Groups[0].TemplateRevision, status.Groups[0].TemplateBehind = 1, true
	got := Screen{}.Draw(Build(objects, "dram"))
	for _, want := range []string{"the leader is on the earlier revision 1", "3, on the earlier template revision 1"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

func TestATerminalGetsColour(t *testing.T) {
	if got := (Screen{Colour: true}).Draw(Build(sample(t), "")); !strings.Contains(got, "\x1b[32mReady\x1b[0m") {
		t.Errorf("got %q", got)
	}
}
