package rules_test

import (
	"testing"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

func external(client, admin string) string {
	return "connection: {external: {endpoints: [{name: Client, address: '" + client + "'}, {name: Admin, address: '" + admin + "'}]}}"
}

func capacity(size string) string { return managed("", "capacityPerMember: '"+size+"'") }

func disk(path string) string { return "localDisks: [{path: '" + path + "'}]" }

const rdma = "transport: {protocol: RDMA, deviceResource: rdma/hca}"

func TestOrdinaryBackendsPassWithoutAWord(t *testing.T) {
	for _, spec := range []string{
		"connection: {managed: {members: [{" + sized + "}]}}",
		capacity("4G"), capacity("1.5Gi"), capacity("16Mi"), capacity("1e9"),
		leader("replicas: 5"), leader("replicas: 3, electionBackend: Supervisor"), leader("electionBackend: None"),
		leader("extraArgs: [--client-ttl=20, -nopromotion_on_hit, -nof_eviction_ratio=0.1, -v=1, '-metrics_host=::', -rpc_thread_num=$(N)]"),
		group("extraEnv: [{name: MC_RPC_TIMEOUT_MS, value: '9000'}], extraArgs: [-device_name=mlx5_0], maxUnavailable: 2"),
		group("medium: VRAM, image: m-cuda, extraEnv: [{name: NVIDIA_VISIBLE_DEVICES, value: all}], resources: {limits: {memory: 1Gi}}"),
		group(disk(`/mnt/kv "$cache"`) + ", hostPaths: [{path: /mnt/kv}, {path: /mnt/kv2, mountPath: /driver}]"),
		group("tolerations: [{operator: Exists}], podMetadata: {labels: {team: a}}"),
		managed("", sized+", name: a, nodeSelector: {rack: a}, "+disk("/kv"), sized+", name: b, nodeSelector: {rack: b}, "+disk("/kv")),
		rdma + ", " + managed("", sized+", name: a", sized+", name: b, port: 8081, "+rdma),
		"transport: {protocol: EFA}, " + leader(""),
		"image: 'localhost:5000/team/mooncake:latest@sha256:abc123', " + leader(""),
		"image: 'kvcacheai/mooncake:0.3.11', " + leader("electionBackend: Supervisor, multiTenancy: false"),
		external("Store.example.com:50051", "[2001:db8::1]:9003"),
	} {
		t.Run(spec, func(t *testing.T) { expect(t, alone.Backend(backend(t, spec), nil)) })
	}
}

func TestAFindingNamesTheFieldTheValueAndTheRemedy(t *testing.T) {
	for spec, want := range map[string]string{
		"connection: {}": "refuse spec.connection: Required",
		"connection: {external: {}, managed: {}}":    "refuse exclude each other",
		external("http://store:50051", "store:9003"): "refuse endpoints[0].address...host:port",
		external("store:50051", "store:0"):           "refuse endpoints[1].address",
		external("2001:db8::1:50051", "store:9003"):  "refuse endpoints[0].address",
		external("store:50051", "store:50051"):       "refuse give each its own",
		"image: a, " + external("a:1", "a:2"):        "warn spec.image: has no effect",

		leader("electionBackend: None, replicas: 3"):                          "refuse leader.replicas: Invalid value: 3...Kubernetes or Supervisor",
		leader("electionBackend: None, memberAddressing: Lease"):              "warn memberAddressing",
		leader("extraArgs: [--enable-snapshot]"):                              `refuse extraArgs[0]...--enable-snapshot...another key's bytes`,
		leader("extraArgs: [-enable_multi_tenants=false]"):                    "refuse use leader.multiTenancy",
		leader("extraArgs: ['--']"):                                           "refuse ignore the flags after",
		leader("extraArgs: [-$(FLAG)=1]"):                                     "refuse $(VAR)",
		leader("extraArgs: [-promotion_on_hit, 'false']"):                     "refuse extraArgs[1]...one -key=value entry",
		leader("extraArgs: [-client_ttl=31]"):                                 "refuse use at most 30",
		leader("extraArgs: [-put_start_release_timeout_sec=59]"):              "refuse use at least 60",
		leader("extraArgs: [-client_ttl]"):                                    "refuse -client_ttl=VALUE",
		leader("extraArgs: [-client_ttl=1, --client-ttl=2]"):                  "refuse extraArgs[1]...given twice",
		leader("extraArgs: [-promotion_on_hit, -nopromotion_on_hit]"):         "refuse given twice",
		leader("extraArgs: [-default_kv_lease_tll=1]"):                        "warn did you mean -default_kv_lease_ttl?",
		leader("extraEnv: [{name: POD_IP, value: a}]"):                        "refuse leader.extraEnv[0].name...POD_IP",
		leader("extraEnv: [{name: 'A=B'}]"):                                   "refuse leader.extraEnv[0].name",
		leader("extraEnv: [{name: A, value: a, valueFrom: {}}]"):              "refuse keep one of the two",
		leader("nodeSelector: {'a b': c}"):                                    "refuse leader.nodeSelector",
		leader("tolerations: [{value: a}]"):                                   "refuse tolerations[0].key",
		leader("priorityClassName: High"):                                     "refuse priorityClassName",
		leader("podMetadata: {labels: {kvcache-operator.io/inject: 'true'}}"): "refuse podMetadata.labels[kvcache-operator.io/inject]",
		leader("resources: {requests: {cpu: 2}, limits: {cpu: 1}}"):           "refuse requests[cpu]...above the limit of 1",
		leader("resources: {limits: {memory: 512m}}"):                         "refuse did you mean 512Mi?",

		leader("extraEnv: [{name: A, valueFrom: {}}]"):    "refuse valueFrom...exactly one source",
		leader(`extraEnv: [{name: A, value: "a\0"}]`):     "refuse extraEnv[0].value...NUL",
		leader(`extraArgs: ["-v=1\0"]`):                   "refuse extraArgs[0]...NUL",
		leader("resources: {limits: {mem ory: 1Gi}}"):     "refuse limits[mem ory]...must be cpu, memory",
		leader("extraArgs: [-memory_allocator=cachelib]"): "warn offset allocator",
		"imagePullSecrets: [{}], " + leader(""):           "warn imagePullSecrets[0].name: is empty",
		leader("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}}}"): "refuse nodeSelectorTerms",

		group("image: example.com/Store:v1"): "refuse members[0].image...lower case",
		group(disk("/dev")):                  "refuse system directory",
		group(disk("/etc/kvcache/")):         "refuse system directory",
		group(disk("/var/lib")):              "refuse system directory",
		group(disk("/mnt/tier ")):            "warn ends in a space",
		group("localDisks: [{path: /kv, eviction: {enabled: false, policy: LRU}}]"): "warn have no effect",

		capacity("512m"):                                                "refuse members[0].capacityPerMember...did you mean 512Mi?",
		capacity("8Mi"):                                                 "refuse at least 16Mi",
		capacity("-1Gi"):                                                "refuse at least 16Mi",
		capacity("1.1Gi"):                                               "refuse whole number of bytes...1126Mi",
		capacity("8Ei"):                                                 "refuse below 8Ei",
		capacity("1e30"):                                                "refuse below 8Ei",
		capacity("9223372036854775807"):                                 "refuse together with the member's buffers",
		group("localBufferSize: 0"):                                     "refuse localBufferSize...at least 1Mi",
		group("maxUnavailable: 0"):                                      "refuse maxUnavailable",
		group("maxUnavailable: '2'"):                                    "refuse maxUnavailable",
		group("maxUnavailable: '101%'"):                                 "refuse maxUnavailable",
		group("image: 'my image'"):                                      "refuse members[0].image",
		group("resources: {limits: {memory: 4Gi}}"):                     "refuse limits[memory]...raise the limit",
		group("extraArgs: [--global-segment-size=1]"):                   "refuse the operator renders this setting",
		group("extraArgs: [-Dprotocol=rdma]"):                           "refuse adds -D itself",
		group("extraArgs: [--port=1]"):                                  "refuse use the group's port",
		group("extraArgs: [-device-name=a]"):                            "refuse write -device_name=a",
		group("extraEnv: [{name: MOONCAKE_MASTER}]"):                    "refuse members[0].extraEnv[0].name",
		group("extraEnv: [{name: MOONCAKE_CONFIG_PATH}]"):               "refuse replaces every setting",
		group("extraEnv: [{name: NVIDIA_VISIBLE_DEVICES}]"):             "refuse medium VRAM",
		"transport: {protocol: RDMA}, " + leader(""):                    "refuse spec.transport.deviceResource: Required",
		group("transport: {protocol: RDMA, deviceResource: a}"):         "refuse members[0].transport.deviceResource",
		rdma + ", " + managed("", sized+", name: a", sized+", name: b"): "refuse members[1].port...groups a and b",

		group(disk("/.//")):                                                             "refuse localDisks[0].path...one of its own",
		group(disk("mnt/kv")):                                                           "refuse absolute",
		group(disk("/mnt/../etc")):                                                      "refuse absolute",
		group(disk("/mnt/kv") + ", hostPaths: [{path: /mnt}]"):                          "refuse hostPaths[0].path...overlaps /mnt/kv on the node",
		group("hostPaths: [{path: /a, mountPath: /tmp/a}]"):                             "refuse mountPath...overlaps /tmp",
		group("hostPaths: [{path: /a, mountPath: /m}, {path: /b, mountPath: /m/}]"):     "refuse hostPaths[1].mountPath",
		managed("", sized+", name: a, "+disk("/kv"), sized+", name: b, "+disk("/kv/b")): "refuse members[1].localDisks[0].path...group a",
		group("localDisks: [{path: /kv, capacity: 1Ki}]"):                               "refuse localDisks[0].capacity",
		group("localDisks: [{path: /kv, eviction: {watermark: {high: 50, low: 50}}}]"):  "refuse watermark.low",
		group("localDisks: [{path: /kv, keyLimit: 5}]"):                                 "warn eviction.enabled: false",

		group("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In}]}]}}}"): "refuse members[0].affinity...values",

		"image: 'm:0.3.11.post1', " + leader(""):                                       "warn set leader.multiTenancy: false or use 0.3.12 or later",
		"image: 'm:v0.3.10', " + leader("multiTenancy: false"):                         "warn no Lease support...handover to KeepCache",
		"image: 'docker.io/kvcacheai/mooncake:0.3.13', " + leader(""):                  "warn no Lease support...handover to KeepCache",
		"image: 'm:0.3.12', " + leader("extraArgs: ['-metrics_host=::']"):              "warn needs Mooncake 0.3.13",
		group("image: 'm:0.3.12.post1'"):                                               "warn members[0].image...fails every write",
		"image: 'm:0.3.11', " + managed("multiTenancy: false", sized+", "+disk("/kv")): "warn ignore the disk tier",
	} {
		t.Run(spec, func(t *testing.T) { expect(t, alone.Backend(backend(t, spec), nil), want) })
	}
}

func TestAllFaultsComeInOneAnswer(t *testing.T) {
	spec := managed("electionBackend: None, replicas: 2, extraArgs: [-port=1]", "capacityPerMember: 1")
	expect(t, alone.Backend(backend(t, spec), nil), "refuse replicas", "refuse extraArgs[0]", "refuse capacityPerMember")
}

func TestAnUpdateIsJudgedByWhatItChanges(t *testing.T) {
	const leaderLost, membersLost = "warn restarts the leader...DRAM cache will be lost", "warn restarts the members of group default...lost"
	badA, goodB := "name: a, capacityPerMember: 1Mi", "name: b, "+sized
	for name, c := range map[string]struct {
		old, next string
		want      []string
	}{
		"scaling restarts nothing":       {leader(""), leader("replicas: 3"), nil},
		"spelling out defaults is free":  {leader(""), managed("multiTenancy: true", "capacityPerMember: 4096Mi, port: 8080"), nil},
		"a selector restarts nothing":    {leader(""), group("nodeSelector: {a: b}"), nil},
		"a new group restarts nothing":   {leader(""), managed("", goodB, sized), nil},
		"a leader flag":                  {leader(""), leader("extraArgs: [-v=1]"), []string{leaderLost}},
		"a capacity":                     {leader(""), capacity("8Gi"), []string{membersLost}},
		"the first disk":                 {leader(""), group(disk("/kv")), []string{leaderLost, membersLost}},
		"a removed group":                {managed("", goodB, sized), leader(""), []string{"warn group b stops its members"}},
		"an old fault may stay and move": {managed("", badA, goodB), managed("replicas: 2", goodB, badA), nil},
		"but not spread":                 {managed("", badA, goodB), managed("", badA, "name: b, capacityPerMember: 1Mi"), []string{"refuse members[1]"}},
		"an old flag may stay and move":  {leader("extraArgs: [-port=1]"), leader("extraArgs: [-v=1, -port=1]"), []string{leaderLost}},
		"but not change":                 {leader("extraArgs: [-port=1]"), leader("extraArgs: [-port=2]"), []string{"refuse -port=2"}},
		"an old warning is not repeated": {"image: 'm:0.3.11', " + leader(""), "image: 'm:0.3.11', " + leader("replicas: 2"), nil},
		"None under three replicas":      {leader("replicas: 3"), leader("replicas: 3, electionBackend: None"), []string{"refuse replicas"}},
		"the connection is fixed":        {leader(""), external("a:1", "a:2"), []string{`refuse spec.connection...from "managed"`}},
		"the medium is fixed":            {leader(""), group("medium: VRAM, image: m"), []string{"refuse medium...cannot be changed"}},
		"the disk path is fixed":         {group(disk("/a")), group(disk("/b")), []string{"refuse localDisks[0].path...cannot be changed"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, alone.Backend(backend(t, c.next), backend(t, c.old)), c.want...) })
	}
}

func TestADiskBelongsToOneBackend(t *testing.T) {
	mine, theirs := backend(t, group(disk("/mnt/kv/a"))), backend(t, group(disk("/mnt/kv/")))
	theirs.Name = "other"
	expect(t, among(rules.Objects{Backends: []*v1alpha1.KVCacheBackend{mine}}).Backend(mine, nil))
	expect(t, among(rules.Objects{Backends: []*v1alpha1.KVCacheBackend{mine, theirs}}).Backend(mine, nil), "refuse backend other")
}

func TestTheLedgerStaysOnWhileABindingUsesIt(t *testing.T) {
	on, off := backend(t, leader("")), backend(t, leader("multiTenancy: false"))
	objects := rules.Objects{Pools: []*v1alpha1.KVCachePool{pool(t, "shared", "dram", "1Gi")}}
	expect(t, among(objects).Backend(off, on), "warn restarts the leader")
	objects.Bindings = []*v1alpha1.KVCachePoolBinding{binding(t, "team-a", "shared", "1Gi", "")}
	expect(t, among(objects).Backend(off, on), "refuse leader.multiTenancy...team-a/chat")
	expect(t, among(objects).Backend(on, off), "warn restarts the leader")
}

func TestScalingOutNeedsAnElection(t *testing.T) {
	expect(t, rules.Scale(backend(t, leader("")), 3))
	expect(t, rules.Scale(backend(t, leader("electionBackend: None")), 3), "refuse electionBackend None")
	expect(t, rules.Scale(backend(t, leader("electionBackend: None, replicas: 3")), 1))
}

func TestOnlyANewBackendGetsTheQualifiedDefaultImage(t *testing.T) {
	for old, want := range map[*v1alpha1.KVCacheBackend]string{nil: "docker.io/" + v1alpha1.DefaultStoreImage, backend(t, leader("")): v1alpha1.DefaultStoreImage} {
		next := backend(t, leader(""))
		if (rules.Rules{Config: base.DefaultConfig()}).DefaultBackend(next, old); next.Spec.Image != want {
			t.Errorf("got image %q, want %q", next.Spec.Image, want)
		}
	}
}

func TestTheImageIsWrittenOnceAndThenKept(t *testing.T) {
	cfg := base.Config{DefaultStoreImage: "new"}
	for _, c := range []struct {
		backend, old *v1alpha1.KVCacheBackend
		want         string
	}{
		{backend(t, leader("")), nil, "new"},
		{backend(t, leader("")), backend(t, "image: old, "+leader("")), "old"},
		{backend(t, "image: mine, "+leader("")), backend(t, "image: old, "+leader("")), "mine"},
		{backend(t, external("a:1", "a:2")), nil, ""},
	} {
		if (rules.Rules{Config: cfg}).DefaultBackend(c.backend, c.old); c.backend.Spec.Image != c.want {
			t.Errorf("got image %q, want %q", c.backend.Spec.Image, c.want)
		}
	}
}
