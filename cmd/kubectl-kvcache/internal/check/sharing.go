package check

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

//go:embed python/records.py
var recordsProgram string

const (
	maxPeers, peersAtOnce = 200, 16
	peerPatience          = 15 * time.Second
)

// peer is an injected Pod, with what its guard has found.
type peer struct {
	pod     *corev1.Pod
	clients []Client
	err     error
}

func (p peer) name() string { return p.pod.Namespace + "/" + p.pod.Name }

func (c Checker) compare(ctx context.Context, pod *corev1.Pod, report *Report) {
	peers := append([]peer{{pod: pod}}, c.peersOf(ctx, pod, report)...)
	// Each gets its turn even when the time is up, so that it has an error.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), peersAtOnce, len(peers), func(i int) {
		ctx, cancel := context.WithTimeout(ctx, peerPatience)
		defer cancel()
		peers[i].clients, peers[i].err = runPython[Client](ctx, c, peers[i].pod, recordsProgram, nil)
	})
	report.judgeSharing(peers[0], peers[1:])
}

// peersOf returns the other running Pods of a Pod's Binding.
func (c Checker) peersOf(ctx context.Context, pod *corev1.Pod, report *Report) (peers []peer) {
	name := tenants.BindingOf(pod.Namespace, pod.Annotations)
	namespaces := []string{pod.Namespace, name.Namespace}
	if binding := c.bindingOf(ctx, pod); binding != nil {
		namespaces = append(namespaces, binding.Status.SharedWith...)
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		list, err := c.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelInject + "=true"})
		if err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the Pods of namespace %s were not compared: %v", namespace, err))
			continue
		}
		for _, other := range list.Items {
			_, checks := other.Annotations[engine.AnnotationCheck]
			if other.UID != pod.UID && !checks && tenants.BindingOf(namespace, other.Annotations) == name && notRunning(&other) == "" {
				peers = append(peers, peer{pod: &other})
			}
		}
	}
	if len(peers) > maxPeers {
		report.Warnings = append(report.Warnings, fmt.Sprintf("only %d of the Binding's %d other Pods were compared", maxPeers, len(peers)))
	}
	return peers[:min(len(peers), maxPeers)]
}

func (r *Report) judgeSharing(own peer, others []peer) {
	r.Engine = &Engine{Guarded: len(own.clients) > 0, Clients: append([]Client{}, own.clients...), SharesWith: []string{}, DiffersFrom: []Stranger{}}
	if !r.judgeGuard(own) {
		return
	}
	for _, other := range others {
		if other.err != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s was not compared: %v", other.name(), other.err))
		} else if len(other.clients) == 0 {
			r.Warnings = append(r.Warnings, other.name()+" was not compared: it has not connected to the store through the guard")
		} else if differences := differences(own, other); len(differences) == 0 {
			r.Engine.SharesWith = append(r.Engine.SharesWith, other.name())
		} else {
			r.Engine.DiffersFrom = append(r.Engine.DiffersFrom, Stranger{other.name(), differences})
		}
	}
}

// judgeGuard reports whether the Pod has keys that another could share.
func (r *Report) judgeGuard(own peer) (comparable bool) {
	const unseen = "no process of the container has connected to the store through the guard"
	switch injected := engine.InjectedInto(own.pod); {
	case own.err != nil:
		r.fail(stepGuard, own.err.Error(), stepRemedies[stepExec])
	case !injected.Guarded:
		r.fail(stepGuard, "the Pod was injected without the guard", remedyReplace)
	// A Generic client, which has no scope, may be in another language.
	case len(own.clients) == 0 && injected.ScopedByModel == nil:
		r.Warnings = append(r.Warnings, unseen)
	case len(own.clients) == 0:
		r.fail(stepGuard, unseen, "wait until the engine has loaded its model; if it serves, see that its command keeps the injected options and PYTHONPATH")
	}
	for _, client := range own.clients {
		if client.SharesNothing != "" {
			r.fail(stepGuard, "the engine shares nothing: "+client.SharesNothing, `remove that cause, as "When an engine shares nothing" in the manual says, and replace the Pod`)
		} else {
			comparable = true
		}
	}
	return comparable
}

// differences is empty if any client of one Pod has the keys of any of the other's. Otherwise it has those of the closest pair.
func differences(own, other peer) (fewest []Difference) {
	toldHere, toldThere := engine.InjectedInto(own.pod), engine.InjectedInto(other.pod)
	for _, here := range own.clients {
		for _, there := range other.clients {
			found := differencesOf(here, there, toldHere, toldThere)
			if len(found) == 0 {
				return nil
			}
			if fewest == nil || len(found) < len(fewest) {
				fewest = found
			}
		}
	}
	return fewest
}

func differencesOf(here, there Client, toldHere, toldThere engine.Injected) (found []Difference) {
	differ := func(setting, a, b string) {
		if a != b && !slices.ContainsFunc(found, func(d Difference) bool { return d.Setting == setting }) {
			found = append(found, Difference{setting, a, b})
		}
	}
	differ("address", toldHere.Address, toldThere.Address)
	differ("tenant", toldHere.PublicTenant(), toldThere.PublicTenant())
	if cause := cmp.Or(here.SharesNothing, there.SharesNothing); cause != "" {
		return append(found, Difference{"sharesNothing", here.SharesNothing, there.SharesNothing})
	}
	if differ("engine", here.Engine, there.Engine); here.Engine != there.Engine {
		return found
	}
	if a, b := scopeOf(toldHere), scopeOf(toldThere); a != b {
		return append(found, Difference{"keyScope", a, b})
	}
	for _, table := range [][2]map[string]string{{here.Naming, there.Naming}, {here.Facts, there.Facts}} {
		for _, setting := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(table[0])), maps.Keys(table[1])))) {
			differ(setting, table[0][setting], table[1][setting])
		}
	}
	// Guards of two releases can make different prefixes of the same facts.
	if len(found) == 0 {
		differ("prefix", here.Prefix, there.Prefix)
	}
	return found
}

func scopeOf(told engine.Injected) string {
	if told.ScopedByModel != nil && *told.ScopedByModel {
		return string(v1alpha1.KeyScopeModel)
	}
	return string(v1alpha1.KeyScopeDomain)
}
