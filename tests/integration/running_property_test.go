package integration

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

var (
	walkSeed  = flag.Uint64("walk.seed", 1, "seed of TestNothingDisagreesWithWhatRuns")
	walkSteps = flag.Int("walk.steps", 30, "its rounds")
)

// walk is one backend under random edits, holds and mishaps. It judges by the Pods alone.
type walk struct {
	leaderFixture
	random *rand.Rand
	teams  []team
	// stall ends a stall, during which no new Pod starts. It is nil if there is none.
	stall func()
	// held has the Pods that the present hold must keep.
	held map[types.UID]bool
	done []string
}

func TestNothingDisagreesWithWhatRuns(t *testing.T) {
	prefix := harness.Name("walk")
	var walks []*walk
	for i := range uint64(6) {
		w := &walk{random: rand.New(rand.NewPCG(*walkSeed, i))}
		w.leaderFixture = leaderFixture{t, membersBackend(t, prefix, func(b *v1alpha1.KVCacheBackend) {
			b.Leader().ElectionBackend, b.Leader().MultiTenancy = v1alpha1.ElectionSupervisor, new(i%3 == 0)
			b.Groups()[0].NodeSelector = map[string]string{corev1.LabelHostname: "node-1"}
			if i%2 == 0 {
				onDisk(b)
				b.Leader().Handover = v1alpha1.HandoverKeepCache
			}
		})}
		env.Pools(t).Create(harness.NewPool(w.name, w.name, "1Gi"))
		w.teams = []team{newTeam(t, w.name, "first")}
		walks = append(walks, w)
	}
	requireOneMemberToADirectory(t, prefix)

	restarts := rand.New(rand.NewPCG(*walkSeed, 99))
	for range *walkSteps {
		for _, w := range walks {
			w.step()
		}
		if restarts.IntN(8) == 0 {
			env.Operator.Restart(t)
			env.Operator.AwaitActive(t)
		}
		for _, w := range walks {
			w.check()
		}
	}
	for _, w := range walks {
		w.endStall()
		w.held = nil
		w.edit(resume)
	}
	for _, w := range walks {
		env.Backends(t).AwaitReady(w.name)
		w.check()
	}
}

func either[T comparable](now, a, b T) T {
	if now == a {
		return b
	}
	return a
}

var walkEdits = map[string]func(*v1alpha1.KVCacheBackend){
	"tenancy": func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(!b.MultiTenancyEnabled()) },
	"transport": func(b *v1alpha1.KVCacheBackend) {
		b.Spec.Transport.Protocol = either(b.Spec.Transport.Protocol, v1alpha1.ProtocolCANN, v1alpha1.ProtocolTCP)
	},
	"hand-over": func(b *v1alpha1.KVCacheBackend) {
		b.Leader().Handover = either(b.Leader().Handover, v1alpha1.HandoverKeepCache, v1alpha1.HandoverNone)
	},
	"rename": func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].Name = either(b.Groups()[0].Name, "default", "renamed")
	},
	"port": func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].Port = either(b.Groups()[0].Port, 8080, 8081) },
	"disk": func(b *v1alpha1.KVCacheBackend) {
		if b.HasDiskTier() {
			b.Groups()[0].LocalDisks, b.Groups()[len(b.Groups())-1].LocalDisks = nil, nil
		} else {
			onDisk(b)
		}
	},
	"disk to the other group": func(b *v1alpha1.KVCacheBackend) {
		first, last := &b.Groups()[0], &b.Groups()[len(b.Groups())-1]
		first.LocalDisks, last.LocalDisks = last.LocalDisks, first.LocalDisks
	},
	"second group": func(b *v1alpha1.KVCacheBackend) {
		if first := b.Groups()[0]; len(b.Groups()) == 1 {
			b.Managed().Members = append(b.Groups(), v1alpha1.MemberGroup{Name: "second", CapacityPerMember: first.CapacityPerMember, PodSettings: first.PodSettings})
		} else {
			b.Managed().Members = b.Groups()[:1]
		}
	},
}

func (w *walk) step() {
	edits := slices.Sorted(maps.Keys(walkEdits))
	actions := append(edits, "hold", "hold", "hold", "team", "team", "stall", "lose the records")
	action := actions[w.random.IntN(len(actions))]
	w.done = append(w.done, action)
	switch backend := env.Backends(w.t).Get(w.name); action {
	case "hold":
		if w.held = nil; backend.Managed().Updates != nil {
			w.edit(resume)
			return
		}
		if w.stall == nil {
			env.Backends(w.t).AwaitReady(w.name)
			w.held = storePods(w.t, w.name)
		}
		w.edit(pause)
	case "team":
		if len(w.teams) > 1 {
			w.teams[1].bindings().Delete("chat")
			w.teams = w.teams[:1]
		} else if backend.MultiTenancyEnabled() {
			w.teams = append(w.teams, newTeam(w.t, w.name, harness.Name("second")))
		}
	case "stall":
		if w.stall != nil {
			w.endStall()
			return
		}
		running := storePods(w.t, w.name)
		w.stall = env.Kubelet.Inject(w.t, w.name, kubelet.When(func(pod *corev1.Pod) bool { return !running[pod.UID] }, kubelet.Fault{PullError: "stalled"}))
	case "lose the records":
		for _, record := range recordsOf(w.t, w.name) {
			harness.Of(w.t, env.Kube.AppsV1().ControllerRevisions(harness.StoreNamespace)).Delete(record.Name)
		}
	default:
		if _, err := env.Backends(w.t).TryUpdate(w.name, walkEdits[action]); !apierrors.IsInvalid(err) {
			harness.Must(w.t, err)
		}
	}
}

func (w *walk) endStall() {
	if w.stall != nil {
		w.stall()
		w.stall = nil
	}
}

// check fails on a disagreement that lasts for five seconds in which no Pod comes or goes. A held edit lasts longer, and a cache's lag does not.
func (w *walk) check() {
	var pods map[types.UID]bool
	var since time.Time
	harness.Eventually(w.t, "agreement", func() error {
		if backend := env.Backends(w.t).Get(w.name); backend.Status.ObservedGeneration != backend.Generation {
			return errors.New("the edit has not been seen")
		}
		err := w.disagreement()
		if now := storePods(w.t, w.name); !maps.Equal(now, pods) {
			pods, since = now, time.Now()
		} else if err != nil && time.Since(since) > 5*time.Second {
			w.t.Fatalf("with -walk.seed=%d, %s after %q: %v", *walkSeed, w.name, w.done, err)
		}
		return err
	})
}

func (w *walk) disagreement() error {
	var faults []error
	ledgers, protocols, living := sets.New[bool](), sets.New[string](), sets.New[types.UID]()
	for _, pod := range append(env.Pods(w.t, w.name, "leader"), env.Pods(w.t, w.name, "member")...) {
		if pod.DeletionTimestamp == nil {
			living.Insert(pod.UID)
		}
		args := pod.Spec.Containers[0].Args
		workload, port := w.child(), int32(base.AdminPort)
		if group := pod.Labels[v1alpha1.LabelGroup]; group != "" {
			number, _ := strconv.ParseInt(args[1], 10, 32)
			workload, port = base.MemberName(w.name, group), int32(number)
			protocols.Insert(variablesOf(&pod)["MOONCAKE_PROTOCOL"])
		} else if ledgers.Insert(slices.Contains(args, "-enable_multi_tenants=true")); leaderrender.KeepsCache(pod.Labels) {
			port = leaderrender.HandoverPort
		}
		if openToClients(w.t, workload, port) {
			faults = append(faults, fmt.Errorf("port %d of %s is open", port, pod.Name))
		}
	}
	for uid := range w.held {
		if !living.Has(uid) {
			faults = append(faults, errors.New("a Pod was stopped under a hold"))
		}
	}
	for i, team := range w.teams {
		given, err := team.offered()
		switch tenant, protocol := given["MOONCAKE_TENANT_ID"], given["MOONCAKE_PROTOCOL"]; {
		case err != nil && (i == 0 || !ledgers.Has(false) && len(ledgers) > 0):
			faults = append(faults, fmt.Errorf("team %d is refused: %w", i, err))
		case err != nil:
		case i > 0 && ledgers.Has(false):
			faults = append(faults, errors.New("a second team is let onto one key space"))
		case len(ledgers) > 0 && (tenant != "") != ledgers.Has(true):
			faults = append(faults, fmt.Errorf("the tenant is %q, and the leaders' ledgers are %v", tenant, ledgers))
		case len(protocols) > 0 && !protocols.Has(protocol):
			faults = append(faults, fmt.Errorf("the transport is %s, and the members run %v", protocol, protocols))
		}
	}
	return errors.Join(faults...)
}

// requireOneMemberToADirectory follows every change of a member Pod until the test ends.
func requireOneMemberToADirectory(t *testing.T, prefix string) {
	members := cache.NewFilteredListWatchFromClient(env.Kube.CoreV1().RESTClient(), "pods", harness.StoreNamespace,
		func(options *metav1.ListOptions) { options.LabelSelector = v1alpha1.LabelComponent + "=member" })
	_, _, changes, stopped := watchtools.NewIndexerInformerWatcher(members, &corev1.Pod{})
	var following sync.WaitGroup
	t.Cleanup(func() { changes.Stop(); following.Wait() })
	following.Go(func() {
		users, seen := map[string]string{}, 0
		for {
			var change watch.Event
			select {
			case change = <-changes.ResultChan():
			case <-stopped:
				if seen == 0 {
					t.Error("the watch saw no member with a disk")
				}
				return
			}
			pod, _ := change.Object.(*corev1.Pod)
			if pod == nil || !strings.HasPrefix(pod.Name, prefix) || pod.Spec.NodeName == "" || memberrender.Directory(&pod.Spec) == "" {
				continue
			}
			place := pod.Spec.NodeName + ":" + memberrender.Directory(&pod.Spec)
			switch user := users[place]; {
			case change.Type == watch.Deleted || base.PodFinished(pod):
				if user == pod.Name {
					delete(users, place)
				}
			case user != "" && user != pod.Name:
				t.Errorf("with -walk.seed=%d, %s and %s share %s", *walkSeed, user, pod.Name, place)
			default:
				users[place], seen = pod.Name, seen+1
			}
		}
	})
}
