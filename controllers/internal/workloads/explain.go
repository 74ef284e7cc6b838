package workloads

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Explain returns a recovered record with the wanted inputs, if its template differs from theirs only by what
// others add, as a mutating webhook does. Otherwise it returns the record. preview says what the API server would
// make of the workload with a record's template.
func Explain[I base.Inputs[I]](
	cfg base.Config, backend string, wanted I, recovered *base.Record[I], preview func(*base.Record[I]) (*corev1.PodTemplateSpec, error),
) (*base.Record[I], error) {
	if chosen := base.Choose(cfg, backend, wanted, recovered); chosen.Stamp == recovered.Stamp {
		return chosen, nil
	}
	trial := *recovered
	trial.Template = wanted.Beside(cfg, backend, recovered).Template
	template, err := preview(&trial)
	switch {
	case err == nil && base.Explains(template, recovered):
		return recovered.MadeFrom(wanted), nil
	case err == nil, children.Fault(err) != "":
		return recovered, nil
	}
	return nil, err
}
