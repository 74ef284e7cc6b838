package informers

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAPageIsSmallAndShrunkAndAWholeListStaysWhole(t *testing.T) {
	for limit, want := range map[int64]metav1.ListOptions{500: {Limit: pageSize}, 0: {ResourceVersion: "0"}} {
		var asked metav1.ListOptions
		pods := source{list: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			asked = options
			return &corev1.PodList{Items: []corev1.Pod{{Spec: corev1.PodSpec{Hostname: "large"}}}}, nil
		}}
		shrink := func(item any) (any, error) {
			trimStorePod(item.(*corev1.Pod))
			return item, nil
		}
		page, err := pods.inPages(shrink).ListWithContext(t.Context(), metav1.ListOptions{Limit: limit, ResourceVersion: "0"})
		if err != nil || asked != want || page.(*corev1.PodList).Items[0].Spec.Hostname != "" {
			t.Errorf("with the limit %d it asked for %+v, and got %v, %v", limit, asked, page, err)
		}
	}
}
