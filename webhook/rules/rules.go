// Package rules holds what admission refuses and warns of beyond the CRD schemas. The rules are pure
// functions of an object, its former version and a View, so they run without a cluster too.
package rules

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Rules judges objects of the three kinds. Each method takes the former version as old, nil on create.
type Rules struct {
	Config base.Config
	View   View
	// Running may be nil. Each backend is then taken to run its spec.
	Running Running
	// Namespaces may be nil. No Binding is then checked against a pool's allowedNamespaces.
	Namespaces Namespaces
	// Tenants may be nil. A Pod is then injected without its tenant's secret, and without waiting for the ledger.
	Tenants Tenants
	// Stored says that objects without a former version are in a cluster already, and not about to be created.
	Stored bool
}

// Result is all that the rules found. An object without faults is admitted.
type Result struct {
	Faults   field.ErrorList
	Warnings []string
	// Undecided means that the faults will end once the ledger has acted.
	Undecided bool
}

var specPath = field.NewPath("spec")

func (r *Result) refuse(faults ...*field.Error) { r.Faults = append(r.Faults, faults...) }

func (r *Result) warn(path *field.Path, format string, args ...any) {
	r.Warnings = append(r.Warnings, path.String()+": "+fmt.Sprintf(format, args...))
}

func (r *Result) add(other Result) {
	r.refuse(other.Faults...)
	r.Warnings = append(r.Warnings, other.Warnings...)
}

// ratchet returns what check finds in next and did not already find in old, which may be nil. So no
// rule applies to an unchanged field, and an object that predates a rule can still be edited.
func ratchet[T any](next, old *T, check func(*Result, *T)) Result {
	var found, known Result
	check(&found, next)
	if old == nil || len(found.Faults)+len(found.Warnings) == 0 {
		return found
	}
	check(&known, old)
	return Result{
		Faults:   subtract(found.Faults, known.Faults, (*field.Error).Error),
		Warnings: subtract(found.Warnings, known.Warnings, func(warning string) string { return warning }),
	}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// subtract takes one entry out of found for each one in known. Moving within a list is no change.
func subtract[E any](found, known []E, text func(E) string) []E {
	count := map[string]int{}
	for _, entry := range known {
		count[listIndex.ReplaceAllString(text(entry), "")]++
	}
	var rest []E
	for _, entry := range found {
		if key := listIndex.ReplaceAllString(text(entry), ""); count[key] > 0 {
			count[key]--
		} else {
			rest = append(rest, entry)
		}
	}
	return rest
}

// immutable refuses a change of value.
func immutable[T comparable](r *Result, path *field.Path, next, old T, remedy string) {
	if next != old {
		r.refuse(field.Invalid(path, next, fmt.Sprintf("cannot be changed from %q; %s", fmt.Sprint(old), remedy)))
	}
}
