package rules_test

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

const keeping = "electionBackend: Supervisor, handover: KeepCache"

func always(spec string) string {
	return strings.Replace(spec, "managed: {", "managed: {diskWrites: Always, ", 1)
}

func TestSettingsThatCannotKeepTheCacheAreNamed(t *testing.T) {
	for spec, want := range map[string][]string{
		"image: 'm:0.3.14', " + leader(keeping):                                                               {},
		"image: 'm:0.3.14', " + leader(keeping+", image: 'm:0.3.13'"):                                         {},
		leader("extraArgs: [-client_active_ttl_sec=31, -client_suspicion_ttl_sec=9, -enable_oplog_snapshot]"): {"refuse at most 30", "refuse use -client_ttl", "refuse operation log", "warn needs Mooncake 0.3.14"},
		leader(keeping):               {},
		leader("handover: None"):      {},
		leader("handover: KeepCache"): {},
		leader("handover: KeepCache, multiTenancy: false, image: 'm:0.3.11'"): {"warn leader.image...will lose the keys", "warn members[0].image...0.3.13 under a 0.3.11"},
		always(leader("")):                                                                      {"warn diskWrites...no effect"},
		always(group(disk("/mnt/kv"))):                                                          {},
		leader("handover: KeepCache, electionBackend: None"):                                    {"refuse leader.handover"},
		leader("extraArgs: [-enable_oplog]"):                                                    {"refuse another key's bytes"},
		leader("extraEnv: [{name: MOONCAKE_SNAPSHOT_LOCAL_PATH}]"):                              {"refuse leader.handover"},
		leader("extraEnv: [{name: MOONCAKE_MASTER_SERVICE_SNAPSHOT_TEST_SKIP_CLEANUP}]"):        {"refuse leader.handover"},
		managed(keeping, sized+", extraEnv: [{name: MC_STORE_USE_HUGEPAGE}], "+disk("/mnt/kv")): {},
	} {
		expect(t, alone.Backend(backend(t, spec), nil), want...)
	}
}

func TestAnEditIsWarnedOfForWhatItLosesUnderTheBackendsSettings(t *testing.T) {
	const flag = ", extraArgs: [-v=1]"
	onDisk := sized + ", " + disk("/mnt/kv")
	for name, c := range map[string]struct {
		old, next string
		want      []string
	}{
		"a hand-over":            {leader(keeping), leader(keeping + flag), nil},
		"the leader's own image": {leader(keeping), leader(keeping + ", image: other"), nil},
		"another index format":   {leader(keeping), leader(keeping + ", image: 'm:0.3.14'"), []string{"warn whole DRAM cache...0.3.14 and an earlier"}},
		"the same index format":  {"image: 'm:0.3.14', " + leader(keeping), "image: 'm:0.3.14', " + leader(keeping+", image: 'm:0.3.14.post1'"), nil},
		"the same elector":       {leader(keeping), leader("handover: KeepCache"), nil},
		"another elector":        {leader(""), leader("handover: KeepCache"), []string{"warn whole DRAM cache"}},
		"turned on":              {leader("electionBackend: Supervisor"), leader(keeping), []string{"warn whole DRAM cache...runs without KeepCache"}},
		"turned off":             {leader(keeping), leader("electionBackend: Supervisor"), []string{"warn whole DRAM cache"}},
		"no ledger":              {leader(keeping), leader(keeping + ", multiTenancy: false"), []string{"warn whole DRAM cache...multiTenancy"}},
		"a first disk":           {leader(keeping), managed(keeping, onDisk), []string{"warn whole DRAM cache...disk tier", "warn members"}},
		"write-through":          {always(managed("", onDisk)), always(managed(flag[2:], onDisk)), []string{"warn leader...have not reached a disk"}},
		"a resize":               {always(managed("", onDisk)), always(managed("", strings.Replace(onDisk, "4Gi", "8Gi", 1))), []string{"warn members...have not reached disk"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, alone.Backend(backend(t, c.next), backend(t, c.old)), c.want...) })
	}

	unable := backend(t, leader(keeping))
	lease := &coordinationv1.Lease{}
	lease.Annotations = map[string]string{v1alpha1.AnnotationHandoverReady: `{"reason":"PtraceForbidden"}`}
	store := running.Of(unable, running.Objects{Lease: lease})
	store.Serving = running.Settled(base.DefaultConfig(), unable).Serving
	expect(t, runs(alone, store).Backend(backend(t, leader(keeping+flag)), unable), "warn whole DRAM cache...PtraceForbidden")
}

func TestMembersWithADiskAndNoRelayAreNamedWhenHandoversBegin(t *testing.T) {
	onDisk := sized + ", " + disk("/mnt/kv")
	old := backend(t, managed("electionBackend: Supervisor", onDisk))
	store := running.Settled(base.DefaultConfig(), old.Defaulted())
	store.Groups[0].Current.Revision = 3
	expect(t, runs(alone, store).Backend(backend(t, managed(keeping, onDisk)), old), "warn members[0]...kubectl kvcache restart", "warn whole DRAM cache")
}
