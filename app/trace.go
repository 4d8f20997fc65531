package app

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
)

// tracer starts spans. A nil one is off, and so are its nil spans.
type tracer struct {
	otel       trace.Tracer
	controller string
	redact     func(string) string
}

func newTracer(opts Options) *tracer {
	if opts.TracerProvider == nil {
		return nil
	}
	return &tracer{opts.TracerProvider.Tracer("github.com/reconcilekit/reconcilekit/app"), opts.Name, opts.Redact}
}

func (t *tracer) startReconcile(ctx context.Context, req reconcile.Request, why inbox.Reason) (context.Context, *span) {
	if t == nil {
		return ctx, nil
	}
	return t.start(ctx, "Reconcile "+t.controller, trace.WithAttributes(
		attribute.String("reconcilekit.controller", t.controller),
		attribute.String("k8s.namespace.name", req.Namespace),
		attribute.String("reconcilekit.object.name", req.Name),
		attribute.String("reconcilekit.wake", why.String()),
	))
}

func (t *tracer) start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, *span) {
	if t == nil {
		return ctx, nil
	}
	ctx, started := t.otel.Start(ctx, name, opts...)
	return ctx, &span{started, t.redact}
}

type span struct {
	otel   trace.Span
	redact func(string) string
}

// end ends the span, as an error span if err is set.
func (s *span) end(err error) {
	if s == nil {
		return
	}
	if err != nil {
		text := s.redact(err.Error())
		s.otel.RecordError(errors.New(text))
		s.otel.SetStatus(codes.Error, text)
	}
	s.otel.End()
}

func (s *span) endHook(o Outcome) {
	if s != nil {
		s.otel.SetAttributes(attribute.String("reconcilekit.outcome", string(o.State)))
		s.end(o.Err)
	}
}
