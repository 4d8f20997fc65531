package app

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/internal/valid"
)

// Without a tracer the spans are nil, since even one that does nothing would cost each
// reconcile allocations.

func (in *instruments) startReconcile(ctx context.Context, controller string, req reconcile.Request, why inbox.Reason) (context.Context, trace.Span) {
	if in.tracer == nil {
		return ctx, nil
	}
	return in.startSpan(ctx, "Reconcile "+controller, trace.WithAttributes(
		attribute.String("reconcilekit.controller", controller),
		attribute.String("k8s.namespace.name", req.Namespace),
		attribute.String("reconcilekit.object.name", req.Name),
		attribute.String("reconcilekit.wake", why.String()),
	))
}

func (in *instruments) startSpan(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if in.tracer == nil {
		return ctx, nil
	}
	return in.tracer.Start(ctx, name, opts...)
}

// endSpan ends a span, as an error span if err is set. state is that of a hook, or empty.
func (in *instruments) endSpan(span trace.Span, state State, err error) {
	if span == nil {
		return
	}
	if state != "" {
		span.SetAttributes(attribute.String("reconcilekit.outcome", string(state)))
	}
	if err != nil {
		err = errors.New(valid.Cut(in.redact(err.Error()), valid.MaxMessage)) // or no span of its batch can be exported
		span.RecordError(err)
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}
