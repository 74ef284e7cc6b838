package engine

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

const (
	// AnnotationInjected holds a Pod's Injected, as JSON.
	AnnotationInjected = v1alpha1.GroupName + "/injected"
	// AnnotationConfig holds the configuration file of an engine that reads one.
	AnnotationConfig = v1alpha1.GroupName + "/mooncake-config"
)

// Injected is the part of a Target that a Pod was given and that can change under it. A setting is nil if the
// engine has no use for it, or if it is not known.
type Injected struct {
	Address       string `json:"address"`
	Protocol      string `json:"protocol"`
	Tenant        string `json:"tenant,omitempty"`
	IPv6          *bool  `json:"ipv6,omitempty"`
	DiskTier      *bool  `json:"diskTier,omitempty"`
	ScopedByModel *bool  `json:"scopedByModel,omitempty"`
	Guarded       bool   `json:"guarded,omitempty"`
}

func (in Injected) String() string {
	text, _ := json.Marshal(in) // It has only strings and booleans.
	return string(text)
}

// InjectedInto returns what a Pod was told, which is zero if nothing. Without the annotation it goes by the settings themselves.
func InjectedInto(pod *corev1.Pod) (in Injected) {
	if json.Unmarshal([]byte(pod.Annotations[AnnotationInjected]), &in) == nil {
		return in
	}
	var config struct {
		Address         string `json:"master_server_address"`
		Protocol        string `json:"protocol"`
		Tenant          string `json:"tenant_id"`
		DiskTier        bool   `json:"enable_offload"`
		LMCacheAddress  string `json:"mooncake_master_server_addr"`
		LMCacheProtocol string `json:"mooncake_protocol"`
		LMCacheTenant   string `json:"mooncake_tenant_id"`
	}
	if json.Unmarshal([]byte(pod.Annotations[AnnotationConfig]), &config) == nil {
		return Injected{Address: config.Address, Protocol: config.Protocol, Tenant: config.Tenant, DiskTier: &config.DiskTier}
	}
	env := map[string]string{}
	for _, container := range pod.Spec.Containers {
		if container.Name == cmp.Or(pod.Annotations[v1alpha1.AnnotationContainer], container.Name) {
			for _, variable := range container.Env {
				env[variable.Name] = variable.Value
			}
		}
	}
	if json.Unmarshal([]byte(env["LMCACHE_EXTRA_CONFIG"]), &config) == nil && config.LMCacheAddress != "" {
		return Injected{Address: config.LMCacheAddress, Protocol: config.LMCacheProtocol, Tenant: config.LMCacheTenant}
	}
	return Injected{Address: env["MOONCAKE_MASTER"], Protocol: env["MOONCAKE_PROTOCOL"], Tenant: env["MOONCAKE_TENANT_ID"]}
}

// PublicTenant is the tenant that the engine uses, without its secret.
func (in Injected) PublicTenant() string {
	return cmp.Or(tenants.Public(in.Tenant), v1alpha1.DefaultDomainName)
}

const settingTenant = "tenant"

// Stale names the settings in which a Pod differs from a target. cutOff means that it cannot use the cache for one of them.
func (in Injected) Stale(target Target) (settings []string, cutOff bool) {
	if in.Address == "" {
		return nil, false
	}
	differs := func(has *bool, wants bool) bool { return has != nil && *has != wants }
	for _, setting := range []struct {
		name           string
		stale, cutsOff bool
	}{
		{"address", in.Address != target.Address, true},
		{"transport", in.Protocol != target.Protocol, !target.MixedProtocols},
		// A leader without the ledger ignores a tenant.
		{settingTenant, target.Tenant != "" && in.PublicTenant() != tenants.Public(target.Tenant), true},
		{"IP family", differs(in.IPv6, target.IPv6), true},
		{"disk tier", target.DiskTier && differs(in.DiskTier, true), false},
		{"keyScope", differs(in.ScopedByModel, target.Scope() == v1alpha1.KeyScopeModel), false},
		{"guard", !in.Guarded, false},
	} {
		if setting.stale {
			settings, cutOff = append(settings, setting.name), cutOff || setting.cutsOff
		}
	}
	return settings, cutOff
}
