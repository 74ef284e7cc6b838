package informers

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const pageSize = 100

// source is the objects of one kind that match some selectors.
type source struct {
	list  cache.ListWithContextFunc
	watch cache.WatchFuncWithContext
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func from[L runtime.Object](client listWatcher[L], selectors metav1.ListOptions) source {
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = selectors.LabelSelector, selectors.FieldSelector
		return options
	}
	return source{
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, selected(options))
		},
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return client.Watch(ctx, selected(options))
		},
	}
}

// inPages shrinks each page as it arrives. Where the API server cannot stream a list, an informer would
// otherwise hold all of it at full size, and that would be the operator's peak.
func (s source) inPages(shrink cache.TransformFunc) *cache.ListWatch {
	return &cache.ListWatch{WatchFuncWithContext: s.watch, ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// Without a limit, the informer takes one answer for the whole. The API server ignores the limit of a list that may be stale.
		if options.Limit > 0 {
			options.Limit, options.ResourceVersion, options.ResourceVersionMatch = pageSize, "", ""
		}
		page, err := s.list(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			_, err := shrink(item)
			return err
		})
	}}
}
