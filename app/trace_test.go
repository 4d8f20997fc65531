package app_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
)

func TestAFailedPassIsAnErrorSpanWithItsWakeReasonHookAndWrites(t *testing.T) {
	f, exporter := newFixture(t), tracetest.NewInMemoryExporter()
	hookSpan := make(chan trace.SpanID, 1)
	f.start(hooks{
		Validate: func(*Widget) error { return nil },
		Cleanup:  succeed,
		Apply: func(ctx context.Context, _ *Widget) (app.Result, error) {
			hookSpan <- trace.SpanContextFromContext(ctx).SpanID()
			return app.Result{}, app.RetryAfter(errors.New("login with hunter2 failed: \xff"), time.Hour)
		},
	}, app.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)),
		Redact:         strings.NewReplacer("hunter2", "***").Replace,
	})
	f.awaitWorkers()
	f.Create("w")
	f.eventually(func(t *assert.CollectT) { require.Len(t, exporter.GetSpans(), 5) })

	spans := exporter.GetSpans()
	root := spans[4]
	var summary []string
	for _, s := range spans[:4] {
		require.Equal(t, root.SpanContext.SpanID(), s.Parent.SpanID(), s.Name)
		summary = append(summary, fmt.Sprint(s.Name, " ", s.Status.Code))
	}
	require.Equal(t, []string{"Validate Unset", "AddFinalizer Unset", "Apply Error", "SaveStatus Unset"}, summary)
	require.Equal(t, spans[2].SpanContext.SpanID(), receive(t, hookSpan))
	require.Equal(t, "Reconcile widget", root.Name)
	require.Equal(t, sdktrace.Status{Code: codes.Error, Description: "login with *** failed: \uFFFD"}, root.Status)
	require.Contains(t, root.Attributes, attribute.String("reconcilekit.wake", "Created"))
	require.Contains(t, root.Attributes, attribute.String("reconcilekit.object.name", "w"))
	for _, s := range spans {
		require.NotContains(t, fmt.Sprint(s.Status, s.Events, s.Attributes), "hunter2")
		require.True(t, utf8.ValidString(fmt.Sprint(s.Status, s.Events, s.Attributes)), "OTLP could not encode %s", s.Name)
	}
}

func TestEachPassLogsWhyItWoke(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) {
		o.Logger = funcr.New(func(_, args string) { f.logs.add(args) }, funcr.Options{Verbosity: 1})
	}
	f.Create("w")
	f.start(hooks{Apply: func(context.Context, *Widget) (app.Result, error) {
		switch f.applies.Load() {
		case 1:
			return app.Result{}, errors.New("boom")
		case 2:
			return app.Result{RequeueAfter: tick}, nil
		}
		return app.Result{}, nil
	}}, app.Options{})
	f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 3, f.applies.Load()) })
	f.Patch("w", `{"spec":{"size":2}}`)
	f.eventually(func(t *assert.CollectT) {
		require.Regexp(t, `"wake"="Startup".*"wake"="Retry".*"wake"="Timer".*"wake"="SpecChanged"`, strings.Join(f.logs.all(), " "))
	})
}
