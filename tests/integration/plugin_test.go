package integration

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

func TestTheStatusCommandShowsALiveStore(t *testing.T) {
	t.Parallel()
	program, err := env.Build("kubectl-kvcache")
	harness.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	status := func(program string, args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, program, append([]string{"status", "--kubeconfig", env.Kubeconfig}, args...)...)
	}

	name, namespace := harness.Name("plugin"), env.CreateNamespace(t)
	env.Backends(t).Create(harness.NewBackend(name))
	env.Pools(t).Create(harness.NewPool(name, name, "2Gi"))
	env.Bindings(t, namespace).Create(harness.NewBinding(namespace, "chat", name, "512Mi"))
	leader := env.Backends(t).AwaitReady(name).Status.Leader.Pod
	env.Bindings(t, namespace).AwaitReady("chat")

	screen, err := status(program, name).Output()
	harness.Must(t, err)
	for _, want := range []string{"Backend " + name + "  Ready", leader, namespace + "/chat", "512Mi", "[...................."} {
		if !strings.Contains(string(screen), want) || strings.Contains(string(screen), "\x1b") {
			t.Errorf("want %q and no colour in:\n%s", want, screen)
		}
	}

	if out, err := status(program, "no-such-backend").CombinedOutput(); err == nil || !strings.Contains(string(out), "not found") {
		t.Errorf("an unknown backend gave %v: %s", err, out)
	}

	completer := filepath.Join(t.TempDir(), "kubectl_complete-kvcache")
	harness.Must(t, os.Symlink(program, completer))
	if out, err := status(completer, "plugin-").Output(); err != nil || !strings.Contains(string(out), name+"\n") {
		t.Errorf("completion gave %v: %s", err, out)
	}

	watch := status(program, name, "--watch", "-o", "json")
	stream, err := watch.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, watch.Start())
	reports := json.NewDecoder(stream)
	awaitGrant := func(want int64) {
		for grant := int64(0); grant != want; {
			var report struct {
				Backends []struct {
					Pools []struct{ Bindings []struct{ GrantBytes int64 } }
				}
			}
			harness.Must(t, reports.Decode(&report))
			grant = report.Backends[0].Pools[0].Bindings[0].GrantBytes
		}
	}
	awaitGrant(512 << 20)
	env.Bindings(t, namespace).Update("chat", func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = resource.MustParse("1Gi") })
	awaitGrant(1 << 30)
	harness.Must(t, watch.Process.Signal(os.Interrupt))
	harness.Must(t, watch.Wait())
}

func runPlugin(t *testing.T, input string, args ...string) (string, error) {
	t.Helper()
	program, err := env.Build("kubectl-kvcache")
	harness.Must(t, err)
	command := exec.CommandContext(t.Context(), program, append(args, "--kubeconfig", env.Kubeconfig)...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestTheRestartCommandSaysWhatIsLostAndAsksFirst(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionSupervisor, 1)
	leader := f.settle()
	generation, members := env.Backends(t).AwaitReady(f.name).Generation, membersLiving(t, f.name)
	for args, want := range map[string]string{"--leader": "whole DRAM cache will be lost", "--group=default": "their share", "--group=typo": "only default"} {
		if said, err := runPlugin(t, "n\n", "restart", f.name, args); err == nil || !strings.Contains(said, want) {
			t.Errorf("%s gave %v: %s", args, err, said)
		}
	}
	if env.Backends(t).Get(f.name).Generation != generation {
		t.Fatal("the backend was edited without a yes")
	}
	if said, err := runPlugin(t, "y\n", "restart", f.name, "--group=default"); err != nil {
		t.Fatal(said)
	}
	harness.Eventually(t, "new members", membersKept(t, f.name, members, 0))
	f.requireStillLeads(leader)
}

func TestTheReportCommandWritesTheObjectsAndNoSecret(t *testing.T) {
	t.Parallel()
	const password = "correct-horse"
	name := membersBackend(t, "report", func(b *v1alpha1.KVCacheBackend) {
		b.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: password}
		b.Leader().ExtraEnv = []corev1.EnvVar{{Name: "LEADER_TOKEN", Value: password}}
		b.Groups()[0].ExtraEnv = []corev1.EnvVar{{Name: "MEMBER_TOKEN", Value: password}}
	})
	leader, path := env.Backends(t).AwaitReady(name).Status.Leader.Pod, filepath.Join(t.TempDir(), "report.tar.gz")
	if said, err := runPlugin(t, "", "report", "--file", path); err != nil {
		t.Fatal(said)
	}
	content, err := exec.Command("tar", "-xzOf", path).Output()
	harness.Must(t, err)
	for text, want := range map[string]bool{leader: true, "MEMBER_TOKEN": true, "holderIdentity": true, password: false, "PRIVATE KEY": false} {
		if strings.Contains(string(content), text) != want {
			t.Errorf("the archive has %q: %t", text, !want)
		}
	}
	if said, err := runPlugin(t, "", "report", "--file", path); err == nil || !strings.Contains(said, "another --file") {
		t.Errorf("over an existing file it gave %v: %s", err, said)
	}
}

func TestTheReportOfABackendOrABindingHasItsEnginesAndNoOtherStore(t *testing.T) {
	t.Parallel()
	const password = "correct-horse"
	name, other, namespace := membersBackend(t, "chosen", membersAsIs), membersBackend(t, "other", membersAsIs), env.CreateNamespace(t)
	env.Pools(t).Create(harness.NewPool(name, name, "2Gi"))
	env.Bindings(t, namespace).Create(harness.NewBinding(namespace, "chat", name, "512Mi"))
	env.Bindings(t, namespace).AwaitReady("chat")
	harness.Of(t, env.Kube.CoreV1().Pods(namespace)).Create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "engine", Labels: map[string]string{v1alpha1.LabelInject: "true"},
			Annotations: map[string]string{v1alpha1.AnnotationBinding: "chat", v1alpha1.AnnotationEngine: "Generic", "token": password},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "engine", Image: "localhost/engine", Args: []string{"--api-key", password}}}},
	})
	env.Bindings(t, namespace).Await("chat", "its Pod in usedBy", func(b *v1alpha1.KVCachePoolBinding) error {
		if len(b.Status.UsedBy) == 0 {
			return errors.New("it has none")
		}
		return nil
	})
	for _, choice := range [][]string{{name}, {"--binding", "chat", "-n", namespace}} {
		path := filepath.Join(t.TempDir(), "report.tar.gz")
		if said, err := runPlugin(t, "", append([]string{"report", "--file", path}, choice...)...); err != nil {
			t.Fatal(said)
		}
		content, err := exec.Command("tar", "-xzvOf", path, "--exclude", "events.yaml", "--exclude", "leases.yaml").CombinedOutput()
		harness.Must(t, err)
		for text, want := range map[string]bool{"engines/" + namespace + "/engine.yaml": true, name + "-member": true, other: false, password: false} {
			if strings.Contains(string(content), text) != want {
				t.Errorf("the archive of %v has %q: %t", choice, text, !want)
			}
		}
	}
	if said, err := runPlugin(t, "", "report", "mistyped", "--file", filepath.Join(t.TempDir(), "none")); err == nil || !strings.Contains(said, "not found") {
		t.Errorf("an unknown backend gave %v: %s", err, said)
	}
}
