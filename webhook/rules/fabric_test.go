package rules_test

import "testing"

const efa = "transport: {protocol: EFA}"

func TestSettingsThatMissTheHardwareAreNamed(t *testing.T) {
	for spec, want := range map[string][]string{
		group("transport: {protocol: ROCM}"):                          {"warn transport.protocol...use TCP"},
		group("transport: {protocol: CANN}, fabricInterfaceCount: 2"): {"warn fabricInterfaceCount: has no effect"},
		group("medium: VRAM"):                                         {"warn medium...host memory"},

		"image: 'm:0.3.12', " + group(efa):                                                     {"warn RDMA transport...MOONCAKE_DEVICE"},
		"image: 'm:0.3.12', " + group(efa+", extraEnv: [{name: MOONCAKE_DEVICE}]"):             nil,
		managed("", efa+", capacityPerMember: 89Gi"):                                           {"warn capacityPerMember...88Gi"},
		managed("", efa+", capacityPerMember: 176Gi, fabricInterfaceCount: 2"):                 nil,
		managed("", efa+", capacityPerMember: 1Ti, extraEnv: [{name: MC_STORE_USE_HUGEPAGE}]"): nil,
	} {
		t.Run(spec, func(t *testing.T) { expect(t, alone.Backend(backend(t, spec), nil), want...) })
	}
}

func TestMixedTransportsAreRefusedWhenNewAndWarnedOfWhenStored(t *testing.T) {
	mixed := backend(t, managed("", sized, sized+", name: b, "+rdma))
	expect(t, alone.Backend(mixed, nil), "refuse rdma and tcp...a backend for each")
	expect(t, alone.Backend(mixed, backend(t, leader(""))), "refuse rdma and tcp")
	expect(t, alone.Backend(mixed, mixed), "warn rdma and tcp")
	offline := alone
	offline.Stored = true
	expect(t, offline.Backend(mixed, nil), "warn rdma and tcp")

	expect(t, alone.Backend(backend(t, managed("", sized, sized+", name: b, transport: {protocol: TCP}")), nil))
	expect(t, alone.Backend(backend(t, group(rdma)), backend(t, leader(""))), "warn keep tcp...restarted with rdma", "warn restarts the members")
}

func TestADiskTierIsRefusedOverIPv6(t *testing.T) {
	expect(t, alone.Backend(backend(t, "ipFamily: IPv6, "+leader("")), nil))
	expect(t, alone.Backend(backend(t, "ipFamily: IPv6, "+group("localDisks: [{path: /mnt/nvme/kv, capacity: 100Gi}]")), nil), "refuse ipFamily...remove localDisks")
}

func TestAnEmptyTransportIsSaidNotToInherit(t *testing.T) {
	const fabric = "transport: {protocol: RDMA, deviceResource: rdma/hca}, "
	expect(t, alone.Backend(backend(t, fabric+group("transport: {}")), nil), "warn members[0].transport...does not inherit the backend's RDMA...TCP")
	expect(t, alone.Backend(backend(t, fabric+group("transport: {protocol: TCP}")), nil))
	expect(t, alone.Backend(backend(t, group("transport: {}")), nil))
}
