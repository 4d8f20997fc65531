// Package pagedlist keeps an informer that trims its objects from first holding
// them all whole, as it does when the server cannot stream a list.
package pagedlist

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// Trimming returns a list function that trims each page in place before it reads the next.
func Trimming(list toolscache.ListWithContextFunc, trim func(runtime.Object)) toolscache.ListWithContextFunc {
	pages := pager.ListPager{PageSize: 250, PageFn: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, opts)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(obj runtime.Object) error {
			trim(obj)
			return nil
		})
	}}
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		// The server ignores the limit at the resourceVersion "0", which an informer asks for.
		opts.ResourceVersion, opts.ResourceVersionMatch, opts.Limit = "", "", 0
		all, _, err := pages.ListWithAlloc(ctx, opts) // so that one cached object does not hold its page
		return all, err
	}
}
