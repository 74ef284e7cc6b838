package children

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// covers reports whether live has every field of desired. What defaulting, other controllers and
// webhooks have added does not count against it.
func covers(live, desired base.Object) bool { return includes(content(live), content(desired)) }

// fingerprint identifies all of an object that an apply can change.
func fingerprint(object base.Object) string { return base.Hash(content(object)) }

// content returns an object's JSON form without status and the metadata that the server keeps.
func content(object base.Object) map[string]any {
	var fields map[string]any
	encoded, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(encoded, &fields)
	}
	if err != nil {
		panic(fmt.Sprintf("a %T has no JSON form: %v", object, err))
	}
	metadata, _ := fields["metadata"].(map[string]any)
	fields["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	delete(fields, "apiVersion")
	delete(fields, "kind")
	delete(fields, "status")
	return fields
}

func includes(live, desired any) bool {
	switch want := desired.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := live.(map[string]any)
		for key, value := range want {
			if !includes(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := live.([]any)
		return includesList(have, want)
	default:
		return live == desired
	}
}

// includesList lets others add named entries, such as a sidecar. Any other list, such as arguments
// or RBAC rules, must match entry for entry.
func includesList(have, want []any) bool {
	if len(want) == 0 || !named(want[0]) {
		return slices.EqualFunc(have, want, includes)
	}
	for _, entry := range want {
		if !slices.ContainsFunc(have, func(candidate any) bool { return includes(candidate, entry) }) {
			return false
		}
	}
	return true
}

// named excludes references, such as a RoleBinding's subjects, where an added entry is drift.
func named(entry any) bool {
	fields, _ := entry.(map[string]any)
	return fields["name"] != nil && fields["kind"] == nil
}

// settled remembers the state in which each child was last found to need no repair.
type settled struct {
	mu    sync.Mutex
	byUID map[types.UID]string
}

// state ignores changes of status where the kind has a generation to tell them by.
func state(object metav1.Object) string {
	if object.GetGeneration() == 0 {
		return object.GetResourceVersion()
	}
	return fmt.Sprint(object.GetGeneration(), base.Hash([]map[string]string{object.GetLabels(), object.GetAnnotations()}))
}

func (s *settled) remember(object metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUID == nil {
		s.byUID = map[types.UID]string{}
	}
	s.byUID[object.GetUID()] = state(object)
}

func (s *settled) has(object metav1.Object) bool {
	current := state(object)
	s.mu.Lock()
	defer s.mu.Unlock()
	remembered, ok := s.byUID[object.GetUID()]
	return ok && remembered == current
}

func (s *settled) forget(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byUID, uid)
}
