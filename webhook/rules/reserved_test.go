package rules_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// flagRefused reports whether an entry could not reach the leader.
func flagRefused(entry string) bool {
	flag, err := base.ParseFlag(entry)
	if err != nil {
		return true
	}
	_, reserved := rules.ReservedLeaderFlag(flag)
	return reserved
}

func TestEverySpellingOfAReservedFlagIsRefused(t *testing.T) {
	for _, name := range strings.Fields(`port rpc_port metrics_port rpc_address rpc_interface enable_ha ha_backend_type
		ha_backend_connstring etcd_endpoints cluster_id pod_name pod_namespace allocation_strategy enable_multi_tenants
		tenant_quota_connector_uri enable_offload offload_on_evict offload_force_evict config_path flagfile fromenv tryfromenv
		undefok enable_snapshot enable_snapshot_restore snapshot_interval_seconds enable_oplog oplog_poll_interval_ms
		batch_oplog_retry_timeout_sec enable_cxl cxl_path help version`) {
		for _, prefix := range []string{"-", "--", "---", "-no", "--no", "--no-"} {
			for _, key := range []string{name, strings.ReplaceAll(name, "_", "-"), strings.ToUpper(name)} {
				for _, value := range []string{"", "=", "=false", "=a=b", " 1"} {
					if entry := prefix + key + value; !flagRefused(entry) {
						t.Errorf("%q would reach the leader", entry)
					}
				}
			}
		}
	}
}

func TestNoKnownFlagIsReserved(t *testing.T) {
	for _, name := range base.KnownLeaderFlags() {
		if flagRefused("-" + name + "=1") {
			t.Errorf("-%s is offered and refused", name)
		}
	}
}

func TestEveryFlagAndVariableThatTheLeaderRendersIsReserved(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{Spec: v1alpha1.BackendSpec{Connection: v1alpha1.Connection{Managed: &v1alpha1.Managed{
		Members: []v1alpha1.MemberGroup{{LocalDisks: []v1alpha1.LocalDisk{{Path: "/mnt/kv"}}}},
	}}}}
	checked := 0
	for _, object := range leaderrender.Children(base.DefaultConfig(), backend) {
		deployment, ok := object.(*appsv1.Deployment)
		if !ok {
			continue
		}
		container := deployment.Spec.Template.Spec.Containers[0]
		for _, entry := range container.Args {
			if checked++; !flagRefused(entry) {
				t.Errorf("extraArgs could override %s", entry)
			}
		}
		for _, variable := range container.Env {
			if _, reserved := rules.ReservedLeaderEnv(variable.Name); !reserved {
				t.Errorf("extraEnv could override %s", variable.Name)
			}
		}
	}
	if checked == 0 {
		t.Error("found no rendered flag")
	}
}

func TestANoPrefixNegatesOnlyBooleanFlags(t *testing.T) {
	for entry, want := range map[string]string{
		"-nopromotion_on_hit":     "promotion_on_hit",
		"--promotion-on-hit=true": "promotion_on_hit",
		"-nof_eviction_ratio=0.1": "nof_eviction_ratio",
		"-noclient_ttl":           "noclient_ttl",
	} {
		if flag, err := base.ParseFlag(entry); err != nil || flag.Key() != want {
			t.Errorf("%s sets %q (error %v), want %q", entry, flag.Key(), err, want)
		}
	}
}

// FuzzParseFlag holds the normaliser to a model of gflags: whatever it lets through, the master
// must not read as a reserved flag, as the end of the flags, or as something the kubelet expands.
func FuzzParseFlag(f *testing.F) {
	for _, seed := range []string{
		"", "-", "--", "-=", "true", "-v=1", "--client-ttl=$(TTL)", "-$(FLAG)", "-enable_$(X)=1", "-noenable_ha",
		"--snapshot-backup-dir=/a=b", "-rpc_port\n=1", " -port=1", "-nof_eviction_ratio=0.1", "-\xff=1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		if flagRefused(entry) {
			return
		}
		key, _, _ := strings.Cut(entry, "=")
		name := strings.ReplaceAll(strings.TrimPrefix(strings.TrimPrefix(key, "-"), "-"), "-", "_")
		if entry[0] != '-' || name == "" || strings.ContainsAny(name, "$ \n") {
			t.Fatalf("%q is not one plain flag", entry)
		}
		for _, name := range []string{name, strings.TrimPrefix(name, "no")} {
			if _, reserved := rules.ReservedLeaderFlag(base.Flag{Name: name}); reserved {
				t.Fatalf("%q sets the reserved flag %s", entry, name)
			}
		}
		flag, _ := base.ParseFlag(entry)
		if again, err := base.ParseFlag("-" + flag.Name + strings.TrimPrefix(entry, key)); err != nil || again != flag {
			t.Fatalf("%q reads as %+v, and that as %+v (error %v)", entry, flag, again, err)
		}
	})
}
