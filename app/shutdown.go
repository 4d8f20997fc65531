package app

import (
	"context"
	"reflect"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// lastWrites returns a context that ends five sixths of the manager's grace period after start
// is called. When that period is over the manager gives up its Lease, whatever is still running.
func lastWrites(mgr manager.Manager) (stopped context.Context, start func()) {
	grace := 30 * time.Second // the default. No method tells the setting.
	if v := reflect.Indirect(reflect.ValueOf(mgr)); v.Kind() == reflect.Struct {
		if setting := v.FieldByName("gracefulShutdownTimeout"); setting.CanInt() {
			grace = time.Duration(setting.Int())
		}
	}
	stopped, stop := context.WithCancel(context.Background())
	return stopped, func() {
		if grace >= 0 { // or the manager waits for ever
			time.AfterFunc(grace-grace/6, stop)
		}
	}
}

// saveAtShutdown makes a last effort for the statuses that wait for a retry.
func (a *App[T]) saveAtShutdown(ctx context.Context) error {
	<-ctx.Done()
	a.stopWrites()
	var wg sync.WaitGroup
	for _, r := range a.records.all() {
		wg.Go(func() {
			r.busy.Lock() // so the retries start when the object's reconcile has ended
			defer r.busy.Unlock()
			a.metrics.count(&r.counted, "") // the registry may outlive the manager
			err := protect(func() error { return r.writer.SaveAtShutdown(ctx) })
			if err != nil {
				a.mgr.GetLogger().Error(a.redact.error(err), "Status is lost at shutdown", "controller", a.opts.Name, "object", r.key.NamespacedName)
			}
		})
	}
	wg.Wait()
	return nil
}
