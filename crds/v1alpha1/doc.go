// Package v1alpha1 defines the kvcache-operator.io API: a KVCacheBackend runs a store, a
// KVCachePool offers part of it, and a KVCachePoolBinding gives a namespace a quota in a pool.
//
// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +groupName=kvcache-operator.io
// +groupGoName=KVCache
package v1alpha1
