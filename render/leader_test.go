package render_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

var leaderCases = []string{"defaults", "disks", "native", "unelected", "supervised"}

func leaderCase(t *testing.T, name string) *v1alpha1.KVCacheBackend {
	t.Helper()
	return readBackend(t, "leader/"+name+".yaml")
}

func TestLeadersMatchTheirGoldenFiles(t *testing.T) {
	cfg := base.DefaultConfig()
	cfg.SupervisorPullSecrets = []string{"operator", "store"}
	for _, name := range leaderCases {
		t.Run(name, func(t *testing.T) {
			backend := leaderCase(t, name)
			image := backend.Spec.Image
			rules.Rules{Config: cfg}.DefaultBackend(backend, nil)
			backend.Spec.Image = image
			requireGolden(t, "leader/"+name, leaderrender.Children(cfg, backend))
		})
	}
}

func TestALeaderRendersTheSameWithAndWithoutItsDefaults(t *testing.T) {
	for _, name := range leaderCases {
		cfg, backend := base.DefaultConfig(), leaderCase(t, name)
		if diff := cmp.Diff(leaderrender.Children(cfg, backend.Defaulted()), leaderrender.Children(cfg, backend)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestLeaderPodsPassPodSecurityRestricted(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range leaderCases {
		pod := leaderDeployment(base.DefaultConfig(), leaderCase(t, name)).Spec.Template
		results := evaluator.EvaluatePod(api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
		if verdict := policy.AggregateCheckResults(results); !verdict.Allowed {
			t.Errorf("%s: %s", name, verdict.ForbiddenDetail())
		}
	}
}

func TestOnlyATemplateChangeRestartsTheLeader(t *testing.T) {
	type backend = v1alpha1.KVCacheBackend
	for name, test := range map[string]struct {
		edit     func(*backend)
		restarts bool
	}{
		"replicas":          {func(b *backend) { b.Leader().Replicas = new(int32(3)) }, false},
		"member addressing": {func(b *backend) { b.Leader().MemberAddressing = v1alpha1.AddressingLease }, false},
		"network policy":    {func(b *backend) { b.Managed().NetworkPolicy = v1alpha1.NetworkPolicyNone }, false},
		"a member selector": {func(b *backend) { b.Groups()[0].NodeSelector = map[string]string{"a": "b"} }, false},
		"image":             {func(b *backend) { b.Spec.Image = "other" }, true},
		"election":          {func(b *backend) { b.Leader().ElectionBackend = v1alpha1.ElectionSupervisor }, true},
		"multi-tenancy":     {func(b *backend) { b.Leader().MultiTenancy = new(false) }, true},
		"the first disk":    {func(b *backend) { b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/kv"}} }, true},
	} {
		before := leaderCase(t, "defaults").Defaulted()
		after := before.DeepCopy()
		test.edit(after)
		if got := !leaderrender.InputsOf(base.DefaultConfig(), after).Equal(leaderrender.InputsOf(base.DefaultConfig(), before)); got != test.restarts {
			t.Errorf("%s: restarts is %t", name, got)
		}
	}
}

func TestTheSupervisorIsKeptUntilTheTemplateChanges(t *testing.T) {
	installed, upgraded := base.DefaultConfig(), base.DefaultConfig()
	installed.SupervisorPullSecrets = []string{"a", "b"}
	upgraded.SupervisorImage, upgraded.SupervisorPullSecrets = "operator:next", []string{"c"}
	backend := leaderCase(t, "supervised")
	store := running.Settled(installed, backend)
	if store.Wanted(upgraded, backend) != store.Current || base.Behind(upgraded, backend.Name, store.Current) {
		t.Error("an upgrade changes the record, or leaves it behind for its supervisor alone")
	}

	backend.Spec.Image = "other"
	next := store.Wanted(upgraded, backend)
	pod := next.Template.Spec
	if pod.InitContainers[0].Image != "operator:next" || !slices.Equal(pod.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "store"}, {Name: "c"}}) {
		t.Errorf("a changed template pulls %s with %v", pod.InitContainers[0].Image, pod.ImagePullSecrets)
	}
	if next.Stamp == store.Current.Stamp {
		t.Error("two different templates pass as the same")
	}
}

func TestEachStartLinksThePolicyAnewAndKeepsArgumentsAsText(t *testing.T) {
	const awkward = `-note=a b; "$HOME" '*'`
	container := leaderDeployment(base.DefaultConfig(), leaderCase(t, "defaults")).Spec.Template.Spec.Containers[0]
	source, link := t.TempDir(), t.TempDir()
	line := strings.NewReplacer("/etc/kvcache/policy", source, "/var/lib/kvcache/policy", link).Replace(container.Command[2])
	for dir, content := range map[string]string{source: "mounted", link: "left by the last master"} {
		if err := os.WriteFile(filepath.Join(dir, base.PolicyKey), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	output, err := exec.Command(container.Command[0], container.Command[1], line, container.Command[3], "echo", awkward).CombinedOutput()
	if err != nil || string(output) != awkward+"\n" {
		t.Errorf("the program got %q: %v", output, err)
	}
	if content, err := os.ReadFile(filepath.Join(link, base.PolicyKey)); err != nil || string(content) != "mounted" {
		t.Errorf("the master would read %q: %v", content, err)
	}
}

func TestTheWheelsLauncherIsSkippedAndNoOtherProgram(t *testing.T) {
	const launcher = "#!/bin/sh\n# from mooncake.cli import main\necho launcher \"$@\""
	command := leaderDeployment(base.DefaultConfig(), leaderCase(t, "unelected")).Spec.Template.Spec.Containers[0].Command
	for name, test := range map[string]struct {
		onPath   string
		realMode os.FileMode
		want     string
	}{
		"the launcher":                         {launcher, 0o700, "real"},
		"a master that only it makes runnable": {launcher, 0o600, "launcher"},
		"another program":                      {"#!/bin/sh\necho other \"$@\"", 0o700, "other"},
	} {
		bin, wheel := t.TempDir(), t.TempDir()
		if err := errors.Join(
			os.WriteFile(filepath.Join(bin, "mooncake_master"), []byte(test.onPath), 0o700),
			os.WriteFile(filepath.Join(bin, "python3"), []byte("#!/bin/sh\necho "+wheel), 0o700),
			os.WriteFile(filepath.Join(wheel, "mooncake_master"), []byte("#!/bin/sh\necho real \"$@\""), test.realMode),
		); err != nil {
			t.Fatal(err)
		}
		start := exec.Command(command[0], append(command[1:], "-a  b")...)
		start.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
		if output, err := start.CombinedOutput(); err != nil || string(output) != test.want+" -a  b\n" {
			t.Errorf("%s: got %q: %v", name, output, err)
		}
	}
}

func leaderDeployment(cfg base.Config, backend *v1alpha1.KVCacheBackend) *appsv1.Deployment {
	return leaderrender.Deployment(cfg, backend, leaderrender.InputsOf(cfg, backend).Render(cfg, backend.Name))
}
