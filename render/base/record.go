package base

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Record says what a workload's Pods were made from. While the wanted inputs equal a record's, its
// template stands, whatever the renderer would give now. That is why an upgrade restarts nothing.
type Record[I any] struct {
	Inputs I `json:"inputs"`
	// Recovered means that Inputs were read off a live template. They then include what the operator derived.
	Recovered bool `json:"recovered,omitempty"`
	// Stamp identifies the template as it was rendered. The workload carries it, and leads its Pods to this record.
	Stamp string `json:"stamp"`
	// Revision numbers the edition of the renderer that made the template.
	Revision int32                  `json:"revision"`
	Template corev1.PodTemplateSpec `json:"template"`
}

// Inputs is all that one kind of Pod template depends on, beside the operator's own release.
type Inputs[I any] interface {
	// Revision numbers the edition of the present renderer.
	Revision() int32
	// Render returns the record that the present renderer gives.
	Render(cfg Config, backend string) *Record[I]
	// Equal reports whether Pods that were made from had need no restart for these inputs.
	Equal(had I) bool
	// Beside is Render for a comparison with another record. It takes from that what is no input, such as the supervisor's image.
	Beside(cfg Config, backend string, other *Record[I]) *Record[I]
	// Recover reads the inputs off a template of any release. It ignores the receiver.
	Recover(template *corev1.PodTemplateSpec) I
}

// Choose returns the first of the records that stands for the wanted inputs, or else a new one. Records may be nil.
func Choose[I Inputs[I]](cfg Config, backend string, wanted I, records ...*Record[I]) *Record[I] {
	for _, record := range records {
		switch {
		case record == nil:
		case !record.Recovered && wanted.Equal(record.Inputs):
			return record
		case record.Recovered && Explains(&wanted.Beside(cfg, backend, record).Template, record):
			return record.MadeFrom(wanted)
		}
	}
	return wanted.Render(cfg, backend)
}

// Explains reports whether a recovered record's template asks for the same as another template.
func Explains[I Inputs[I]](template *corev1.PodTemplateSpec, recovered *Record[I]) bool {
	return recovered.Inputs.Recover(template).Equal(recovered.Inputs)
}

// MadeFrom returns a recovered record with the inputs that its template has turned out to have.
func (r Record[I]) MadeFrom(inputs I) *Record[I] {
	r.Inputs, r.Recovered = inputs, false
	return &r
}

// Behind reports whether the present renderer would give a record's inputs another template.
func Behind[I Inputs[I]](cfg Config, backend string, record *Record[I]) bool {
	// Recovered inputs are good for comparing, and not for rendering.
	return record.Revision < record.Inputs.Revision() && (record.Recovered || record.Stamp != record.Inputs.Beside(cfg, backend, record).Stamp)
}

// annotationRevision has a workload's Record.Revision, unless that is 1.
const annotationRevision = v1alpha1.GroupName + "/template-revision"

// Annotate puts the record's revision on a workload.
func (r *Record[I]) Annotate(workload *metav1.ObjectMeta) {
	if r.Revision > 1 {
		workload.Annotations[annotationRevision] = strconv.Itoa(int(r.Revision))
	}
}

// AnnotationRolloutRestart is what kubectl rollout restart sets on a template.
const AnnotationRolloutRestart = "kubectl.kubernetes.io/restartedAt"

// Recover makes the record of a workload that has none, from its live template.
func Recover[I Inputs[I]](workload metav1.Object, stamp string, live *corev1.PodTemplateSpec) *Record[I] {
	record := &Record[I]{Recovered: true, Stamp: stamp, Revision: 1, Template: *live.DeepCopy()}
	if revision, err := strconv.ParseInt(workload.GetAnnotations()[annotationRevision], 10, 32); err == nil {
		record.Revision = int32(revision)
	}
	// These stay kubectl's and the Deployment controller's own.
	delete(record.Template.Annotations, AnnotationRolloutRestart)
	delete(record.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	record.Inputs = record.Inputs.Recover(&record.Template)
	return record
}
