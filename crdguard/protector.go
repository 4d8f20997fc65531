package crdguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

const (
	policyPrefix = "crdguard."
	policyLabel  = "reconcilekit.dev/protection"
)

// protector keeps a policy and a binding for each CRD. One pair for the whole
// set would be fought over by releases that ship different sets.
type protector struct {
	client       admissionclient.AdmissionregistrationV1Interface
	fieldManager string
}

func newProtector(mgr manager.Manager, names []string, fieldManager string) (*protector, error) {
	for _, name := range names {
		if len(policyPrefix+name) > validation.DNS1123SubdomainMaxLength {
			return nil, fmt.Errorf("the name of CRD %s is too long to name a policy after; shorten it, or turn off Protect", name)
		}
	}
	client, err := admissionclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	return &protector{client, cmp.Or(fieldManager, controllerName)}, err
}

// ensure creates the pair if it is missing and, if overwrite is set, undoes edits.
func (p *protector) ensure(ctx context.Context, crd string, overwrite bool) error {
	meta := metav1.ObjectMeta{Name: policyPrefix + crd, Labels: map[string]string{policyLabel: "true"}}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: policySpec(crd)}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	err := errors.Join(
		ensure(ctx, p.client.ValidatingAdmissionPolicies(), policy, p.fieldManager, func(live *admissionv1.ValidatingAdmissionPolicy) bool {
			return overwrite && restore(&live.ObjectMeta, &live.Spec, policy.Spec)
		}),
		ensure(ctx, p.client.ValidatingAdmissionPolicyBindings(), binding, p.fieldManager, func(live *admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return overwrite && restore(&live.ObjectMeta, &live.Spec, binding.Spec)
		}),
	)
	if err != nil {
		return fmt.Errorf("protect CRD %s: %w", crd, err)
	}
	return nil
}

// policySpec spells out the server's defaults, so that it compares equal.
func policySpec(crd string) admissionv1.ValidatingAdmissionPolicySpec {
	return admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		MatchConstraints: &admissionv1.MatchResources{
			MatchPolicy:       new(admissionv1.Equivalent),
			NamespaceSelector: &metav1.LabelSelector{},
			ObjectSelector:    &metav1.LabelSelector{},
			// No resourceNames: the request to delete a collection has no name.
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Delete},
				Rule: admissionv1.Rule{
					APIGroups: []string{crdResource().Group}, APIVersions: []string{"*"},
					Resources: []string{crdResource().Resource}, Scope: new(admissionv1.AllScopes),
				},
			}}},
		},
		Validations: []admissionv1.Validation{{
			Expression: fmt.Sprintf("oldObject.metadata.name != '%s' || oldObject.metadata.?annotations[?'%s'].orValue('') == 'off'", crd, Annotation),
			Message:    fmt.Sprintf("deleting %s would delete all its instances; to allow that, annotate it with %s=off", crd, Annotation),
			Reason:     new(metav1.StatusReasonForbidden),
		}},
	}
}

// restore puts back the label and the spec, and reports whether it had to.
func restore[Spec any](meta *metav1.ObjectMeta, spec *Spec, want Spec) bool {
	edited := meta.Labels[policyLabel] != "true" || !equality.Semantic.DeepEqual(*spec, want)
	metav1.SetMetaDataLabel(meta, policyLabel, "true")
	*spec = want
	return edited
}

type typedClient[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

func ensure[T metav1.Object](ctx context.Context, client typedClient[T], want T, fieldManager string, fix func(live T) bool) error {
	// Each try starts with a read, so a conflict that was no race ends as an error.
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(ctx, wait.Backoff{Duration: 10 * time.Millisecond, Jitter: 0.1, Steps: 5}, raced, func() error {
		live, err := client.Get(ctx, want.GetName(), metav1.GetOptions{})
		switch {
		case apierror.Gone(err):
			_, err = client.Create(ctx, want, metav1.CreateOptions{FieldManager: fieldManager})
		case err == nil && fix(live):
			_, err = client.Update(ctx, live, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return apierror.Refused(err)
	})
}
