package informers

import (
	"reflect"
	"strings"
	"testing"
	"unsafe"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/randfill"
)

func TestSharingChangesNoValue(t *testing.T) {
	s, filler := &sharer{}, randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 3)
	var objects, copies []*appsv1.DaemonSet
	for range 100 {
		object := &appsv1.DaemonSet{}
		filler.Fill(object)
		objects, copies = append(objects, object), append(copies, object.DeepCopy())
		s.share(reflect.ValueOf(object))
	}
	if !equality.Semantic.DeepEqual(objects, copies) {
		t.Error("an object has changed")
	}
}

func TestEqualObjectsShareTheirTextAndLabels(t *testing.T) {
	s := &sharer{}
	var named, labelled [2]appsv1.DaemonSet
	for i := range 2 {
		named[i].Spec.Template.Spec.ServiceAccountName = strings.Clone("member")
		s.share(reflect.ValueOf(&named[i]))
	}
	for i := range 2 {
		labelled[i].Labels = map[string]string{"app": "store"}
		s.share(reflect.ValueOf(&labelled[i]))
	}
	if unsafe.StringData(named[0].Spec.Template.Spec.ServiceAccountName) != unsafe.StringData(named[1].Spec.Template.Spec.ServiceAccountName) {
		t.Error("the text has two copies")
	}
	if reflect.ValueOf(labelled[0].Labels).Pointer() != reflect.ValueOf(labelled[1].Labels).Pointer() {
		t.Error("the labels have two copies")
	}
}
