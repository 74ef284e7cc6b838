// Package bugreport collects what it takes to understand a fault into one archive, without secrets.
package bugreport

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// Bounds on logs, of which a large fleet has thousands.
const (
	logLines = 2000
	logBytes = 2 << 20
	maxLogs  = 20
)

// Source is a cluster to report on.
type Source struct {
	Client clientset.Interface
	Kube   kubernetes.Interface
	// Namespace limits the Bindings. Empty means every namespace.
	Namespace                         string
	StoreNamespace, OperatorNamespace string
	// Backend or Binding, if set, limits the report to that object's store, and adds its engines.
	Backend, Binding string
}

type archive struct {
	tar *tar.Writer
	err error
	// missing says what could not be read.
	missing []string
	lists   int
}

// Write writes a gzipped tar archive. What cannot be read is returned, and listed in the archive too.
func (s Source) Write(ctx context.Context, out io.Writer) (missing []string, _ error) {
	zipped := gzip.NewWriter(out)
	a, api, core := &archive{tar: tar.NewWriter(zipped)}, s.Client.KVCacheV1alpha1(), s.Kube.CoreV1()
	all, ours := metav1.ListOptions{}, metav1.ListOptions{LabelSelector: base.LabelManagedBy + "=" + base.OperatorName}

	chosen, err := s.choose(ctx)
	if err != nil {
		return nil, err
	}
	if chosen.backend != "" {
		ours.LabelSelector += "," + v1alpha1.LabelBackend + "=" + base.BackendLabel(chosen.backend)
	}
	backends := addList(ctx, a, "backends.yaml", api.KVCacheBackends().List, all, chosen.keepBackends)
	addList(ctx, a, "pools.yaml", api.KVCachePools().List, all, chosen.keepPools)
	bindings := addList(ctx, a, "bindings.yaml", api.KVCachePoolBindings(s.Namespace).List, all, chosen.keepBindings)
	if a.lists == 0 {
		return nil, errors.New(strings.Join(a.missing, "\n"))
	}
	if bindings != nil && !chosen.all() {
		s.addEngines(ctx, a, bindings.Items)
	}
	if backends != nil {
		addList(ctx, a, "events.yaml", core.Events(metav1.NamespaceDefault).List, metav1.ListOptions{FieldSelector: "involvedObject.kind=" + v1alpha1.KindBackend}, nil)
	}
	addList(ctx, a, "store/events.yaml", core.Events(s.StoreNamespace).List, all, nil)
	addList(ctx, a, "store/configmaps.yaml", core.ConfigMaps(s.StoreNamespace).List, ours, nil)
	addList(ctx, a, "store/leases.yaml", s.Kube.CoordinationV1().Leases(s.StoreNamespace).List, all, nil)
	s.addLogs(ctx, a, "store", addList(ctx, a, "store/pods.yaml", core.Pods(s.StoreNamespace).List, ours, hideEnv))
	operator := metav1.ListOptions{LabelSelector: base.LabelName + "=" + base.OperatorName}
	s.addLogs(ctx, a, "operator", addList(ctx, a, "operator/pods.yaml", core.Pods(s.OperatorNamespace).List, operator, hideEnv))

	server := "unknown"
	if info, err := s.Kube.Discovery().ServerVersion(); err == nil {
		server = info.GitVersion
	}
	a.add("versions.txt", []byte("plugin "+version.Version+"\nKubernetes "+server+"\n"), nil)
	a.add("missing.txt", []byte(strings.Join(a.missing, "\n")), nil)
	return a.missing, errors.Join(ctx.Err(), a.err, a.tar.Close(), zipped.Close())
}

func (a *archive) add(name string, content []byte, readErr error) {
	if readErr != nil {
		a.missing = append(a.missing, name+" is missing: "+readErr.Error())
	} else if a.err == nil {
		content = []byte(tenants.Public(string(content)))
		if a.err = a.tar.WriteHeader(&tar.Header{Name: "kvcache-report/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()}); a.err == nil {
			_, a.err = a.tar.Write(content)
		}
	}
}

// addList returns nil if the list cannot be read.
func addList[L runtime.Object](ctx context.Context, a *archive, name string,
	read func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, hide func(L),
) (none L) {
	list, err := read(ctx, options)
	if err != nil {
		a.add(name, nil, err)
		return none
	}
	if a.lists++; hide != nil {
		hide(list)
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object, err := meta.Accessor(item)
		if err == nil {
			object.SetManagedFields(nil)
			// It repeats the whole spec.
			delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		}
		return err
	})
	content, encodeErr := yaml.Marshal(list)
	a.add(name, content, errors.Join(err, encodeErr))
	return list
}

func hideValues(env []corev1.EnvVar) {
	for i := range env {
		if env[i].Value != "" {
			env[i].Value = "(hidden)"
		}
	}
}

func hideExtraEnv(backend *v1alpha1.KVCacheBackend) {
	if leader := backend.Leader(); leader != nil {
		hideValues(leader.ExtraEnv)
	}
	for _, group := range backend.Groups() {
		hideValues(group.ExtraEnv)
	}
}

func hideEnv(pods *corev1.PodList) {
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			hideValues(container.Env)
		}
	}
}

// addLogs takes each Pod's own container, and its last run too. It prefers those in trouble, and takes every leader.
func (s Source) addLogs(ctx context.Context, a *archive, dir string, pods *corev1.PodList) {
	if pods == nil {
		return
	}
	healthy := func(pod corev1.Pod) int {
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready || c.RestartCount > 0 }) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(pods.Items, func(a, b corev1.Pod) int { return healthy(a) - healthy(b) })
	taken := map[base.Component]int{}
	for _, pod := range pods.Items {
		component := base.Component(pod.Labels[v1alpha1.LabelComponent])
		if taken[component]++; taken[component] > maxLogs && component != base.ComponentLeader {
			continue
		}
		container := pod.Spec.Containers[0].Name
		restarted := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == container && c.RestartCount > 0 })
		for suffix, previous := range map[string]bool{".log": false, ".previous.log": true} {
			if !previous || restarted {
				options := &corev1.PodLogOptions{Container: container, Previous: previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
				log, err := s.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
				a.add(dir+"/"+pod.Name+suffix, log, err)
			}
		}
	}
}
