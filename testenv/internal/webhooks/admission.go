package webhooks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Configurations are an operator's admission webhooks.
type Configurations struct {
	Mutating   []*admissionv1.MutatingWebhookConfiguration
	Validating []*admissionv1.ValidatingWebhookConfiguration
}

// Redirect points every webhook of c at the gateway. It refuses one that a
// cluster would refuse or that could never be called, on either server.
func (g *Gateway) Redirect(c Configurations) error {
	if len(c.Mutating)+len(c.Validating) == 0 {
		return errors.New("found no MutatingWebhookConfiguration or ValidatingWebhookConfiguration")
	}
	var errs []error
	redirect := func(config string, to *admissionv1.WebhookClientConfig, w admissionv1.ValidatingWebhook) {
		path, err := pathOf(*to)
		if err = errors.Join(err, validate(w)); err != nil {
			errs = append(errs, fmt.Errorf("webhook %q of %s: %w", w.Name, config, err))
		}
		*to = admissionv1.WebhookClientConfig{URL: new(g.url + path), CABundle: g.ca}
	}
	for _, config := range c.Mutating {
		for i, w := range config.Webhooks {
			redirect(config.Name, &config.Webhooks[i].ClientConfig, admissionv1.ValidatingWebhook{
				Name: w.Name, Rules: w.Rules, FailurePolicy: w.FailurePolicy, SideEffects: w.SideEffects, AdmissionReviewVersions: w.AdmissionReviewVersions,
			})
		}
	}
	for _, config := range c.Validating {
		for i, w := range config.Webhooks {
			redirect(config.Name, &config.Webhooks[i].ClientConfig, w)
		}
	}
	return errors.Join(errs...)
}

func pathOf(c admissionv1.WebhookClientConfig) (string, error) {
	if (c.Service == nil) == (c.URL == nil) {
		return "", errors.New("clientConfig needs either a service or a url")
	}
	if c.Service != nil {
		return "/" + strings.TrimPrefix(ptr.Deref(c.Service.Path, ""), "/"), nil
	}
	u, err := url.Parse(*c.URL)
	if err != nil {
		return "", err
	}
	return u.EscapedPath(), nil
}

func validate(w admissionv1.ValidatingWebhook) error {
	errs := []error{
		oneOf("sideEffects", ptr.Deref(w.SideEffects, ""), "None", "NoneOnDryRun"),
		oneOf("failurePolicy", ptr.Deref(w.FailurePolicy, admissionv1.Fail), "Fail", "Ignore"),
	}
	if strings.Count(w.Name, ".") < 2 {
		errs = append(errs, errors.New("its name must be a domain of at least three parts"))
	}
	if !slices.Contains(w.AdmissionReviewVersions, "v1") && !slices.Contains(w.AdmissionReviewVersions, "v1beta1") {
		errs = append(errs, errors.New("admissionReviewVersions must have v1 or v1beta1"))
	}
	for _, rule := range w.Rules {
		if min(len(rule.Operations), len(rule.APIGroups), len(rule.APIVersions), len(rule.Resources)) == 0 {
			errs = append(errs, errors.New("each rule needs operations, apiGroups, apiVersions and resources"))
		}
		for _, op := range rule.Operations {
			errs = append(errs, oneOf("an operation", op, "*", "CREATE", "UPDATE", "DELETE", "CONNECT"))
		}
	}
	return errors.Join(errs...)
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, but must be one of %q", field, value, allowed)
}

// Install creates the configurations, and returns once the server obeys them.
func (g *Gateway) Install(ctx context.Context, c client.Client, configs Configurations) error {
	// The validating ones come first: a mutating one that fails would keep their probe from being called.
	err := install(ctx, g, c, configs.Validating, func(w admissionv1.MutatingWebhook) *admissionv1.ValidatingWebhookConfiguration {
		return &admissionv1.ValidatingWebhookConfiguration{Webhooks: []admissionv1.ValidatingWebhook{{
			Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, ObjectSelector: w.ObjectSelector,
			FailurePolicy: w.FailurePolicy, SideEffects: w.SideEffects, AdmissionReviewVersions: w.AdmissionReviewVersions,
		}}}
	})
	if err != nil {
		return err
	}
	return install(ctx, g, c, configs.Mutating, func(w admissionv1.MutatingWebhook) *admissionv1.MutatingWebhookConfiguration {
		return &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{w}}
	})
}

// install creates configs and then a probe of their kind. The server does not
// report what it has loaded, but it loads one kind in order: once it calls the
// probe, it has the others.
func install[T client.Object](ctx context.Context, g *Gateway, c client.Client, configs []T, configure func(admissionv1.MutatingWebhook) T) error {
	if len(configs) == 0 {
		return nil
	}
	var called atomic.Bool
	hook := g.Serve(func(context.Context, admission.Request) admission.Response {
		called.Store(true)
		return admission.Denied("a probe")
	})
	name := "0-probe-" + strings.ToLower(rand.Text()) // mutating webhooks are called in the order of these names
	lease := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{name: ""}}
	hook.ObjectSelector = &metav1.LabelSelector{MatchLabels: lease.Labels}
	hook.Rules = []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{coordinationv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"leases"}},
	}}
	probe := configure(hook)
	probe.SetName(name)
	for _, config := range append(slices.Clip(configs), probe) {
		if err := c.Create(ctx, config); err != nil {
			return fmt.Errorf("create %s: %w", config.GetName(), err)
		}
	}
	var last error
	err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = c.Create(ctx, &coordinationv1.Lease{ObjectMeta: lease}, client.DryRunAll)
		return called.Load(), nil
	})
	if err != nil {
		return fmt.Errorf("wait for the server to load the webhooks: %w", errors.Join(err, last))
	}
	return c.Delete(ctx, probe)
}

// Serve serves an admission webhook, and returns its entry with no rules yet.
func (g *Gateway) Serve(handler admission.HandlerFunc) admissionv1.MutatingWebhook {
	// Without a logger of its own it uses the global one, which prints a stack trace if nobody has set it.
	hook, _ := admission.StandaloneWebhook(&admission.Webhook{Handler: handler}, admission.StandaloneOptions{Logger: logr.New(log.NullLogSink{})}) // it cannot fail
	return admissionv1.MutatingWebhook{
		Name:                    "testenv.example.com",
		ClientConfig:            admissionv1.WebhookClientConfig{URL: new(g.handle(hook)), CABundle: g.ca},
		SideEffects:             new(admissionv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(30)),
		AdmissionReviewVersions: []string{"v1"},
	}
}
