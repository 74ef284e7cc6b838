package rules

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

var (
	connectionPath = specPath.Child("connection")
	managedPath    = connectionPath.Child("managed")
	leaderPath     = managedPath.Child("leader")
	membersPath    = managedPath.Child("members")
)

// Backend judges a KVCacheBackend. Neither version needs to have been defaulted.
func (rules Rules) Backend(backend, old *v1alpha1.KVCacheBackend) Result {
	backend = backend.Defaulted()
	if old != nil {
		old = old.Defaulted()
	}
	r := ratchet(backend, old, rules.checkBackend)
	for i := range backend.Groups() {
		group := &backend.Groups()[i]
		r.add(validateGroup(membersPath.Index(i), group, groupNamed(old, group.Name)))
	}
	rules.checkOneTransport(&r, backend, old)
	if old == nil {
		rules.warnOfSurplusBindings(&r, backend)
		return r
	}

	const recreate = "create another backend instead"
	immutable(&r, specPath.Child("type"), backend.Spec.Type, old.Spec.Type, recreate)
	immutable(&r, connectionPath, connectionKind(backend), connectionKind(old), recreate)
	if old.MultiTenancyEnabled() && !backend.MultiTenancyEnabled() {
		if holder := rules.holder(rules.bindingsOn(backend.Name)); holder != "" {
			r.refuse(field.Invalid(leaderPath.Child("multiTenancy"), false, fmt.Sprintf(
				"%s relies on the tenant ledger for its quota and its own keys; delete the backend's Bindings first", holder)))
		}
	}
	if len(r.Faults) == 0 {
		rules.warnOfEdit(&r, backend, old)
	}
	return r
}

// checkBackend has the rules that look beyond one member group.
func (rules Rules) checkBackend(r *Result, backend *v1alpha1.KVCacheBackend) {
	switch connection := backend.Spec.Connection; {
	case connection.Managed == nil && connection.External == nil:
		r.refuse(field.Required(connectionPath, "set managed to have the operator run the store, or external to use one that runs elsewhere"))
	case connection.Managed != nil && connection.External != nil:
		r.refuse(field.Forbidden(connectionPath, "managed and external exclude each other; remove one"))
	case connection.External != nil:
		checkExternal(r, backend)
	default:
		checkLeader(r, backend.Leader())
		rules.checkImages(r, backend)
		checkFabrics(r, backend)
		checkIPFamily(r, backend)
		rules.warnOfHardware(r, backend)
		rules.warnOfPodSecurity(r, backend)
		rules.checkSurvival(r, backend)
		checkUpdates(r, backend.Managed().Updates)
		rules.checkDisksApart(r, backend)
	}
}

func connectionKind(backend *v1alpha1.KVCacheBackend) string {
	if backend.Managed() != nil {
		return "managed"
	}
	return "external"
}

func groupNamed(backend *v1alpha1.KVCacheBackend, name string) *v1alpha1.MemberGroup {
	if backend != nil {
		for i, group := range backend.Groups() {
			if group.Name == name {
				return &backend.Groups()[i]
			}
		}
	}
	return nil
}

func (rules Rules) warnOfSurplusBindings(r *Result, backend *v1alpha1.KVCacheBackend) {
	if backend.MultiTenancyEnabled() {
		return
	}
	if count := len(rules.bindingsOn(backend.Name)); count > 1 {
		r.warn(leaderPath.Child("multiTenancy"), "%d Bindings wait for this backend, and without the ledger only the oldest is served", count)
	}
}
