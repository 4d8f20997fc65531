package app_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func (f *fixture) awaitObjects(want map[string]float64) {
	f.T.Helper()
	f.eventually(func(t *assert.CollectT) {
		families, err := f.registry.Gather()
		require.NoError(t, err)
		got := map[string]float64{}
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if n := m.GetGauge().GetValue(); family.GetName() == "reconcilekit_app_objects" && n != 0 {
					got[m.GetLabel()[1].GetValue()] = n
				}
			}
		}
		require.Equal(t, want, got)
	})
}

func TestTheGaugeCountsEachObjectOnceAlsoAfterARestart(t *testing.T) {
	f, due := newFixture(t), time.Now().Add(time.Hour)
	h := hooks{
		Apply: func(_ context.Context, w *Widget) (app.Result, error) {
			return app.Result{Waiting: w.Spec.Size == 2}, nil
		},
		Manages: func(w *Widget) bool { return w.Spec.Size != 3 },
		Due:     func(*Widget) time.Time { return due },
	}
	f.start(h, app.Options{})
	for _, name := range []string{"a", "b", "c", "d"} {
		f.Create(name)
	}
	f.awaitObjects(map[string]float64{"succeeded": 4})
	f.Patch("a", `{"spec":{"size":2}}`)
	f.Patch("b", `{"spec":{"size":3}}`)
	f.Delete("c")
	f.awaitObjects(map[string]float64{"succeeded": 1, "waiting": 1})
	f.stop()
	f.awaitObjects(map[string]float64{})
	f.start(h, app.Options{})
	f.awaitObjects(map[string]float64{"succeeded": 1, "waiting": 1})
}

func TestTheGaugeCountsAnObjectAsFailedUntilItsStatusIsSaved(t *testing.T) {
	f := newFixture(t)
	f.denial.Store(new(testfixture.Deny(http.StatusForbidden, "no")))
	f.start(hooks{Apply: succeed}, app.Options{})
	f.Create("w")
	f.awaitObjects(map[string]float64{"failed": 1})
	f.denial.Store(nil)
	f.awaitObjects(map[string]float64{"succeeded": 1})
}
