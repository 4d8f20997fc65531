// Package crds spares a test the delays that a server has for a new CRD.
package crds

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/retry"
)

// AwaitReady returns once objects of every CRD on the server can be created and
// watched without delay.
func AwaitReady(ctx context.Context, cfg *rest.Config) error {
	api, err := crdclient.NewForConfig(cfg)
	if err != nil {
		return err
	}
	all, err := api.CustomResourceDefinitions().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the CRDs: %w", err)
	}
	twoMinutes := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 1.2, Cap: 100 * time.Millisecond, Steps: 1200}
	for _, crd := range all.Items {
		err := retry.OnError(ctx, twoMinutes, func(error) bool { return true }, func() error { return prepare(ctx, api, crd.Name) })
		if err != nil {
			return fmt.Errorf("wait for the CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

func prepare(ctx context.Context, api crdclient.ApiextensionsV1Interface, name string) error {
	crd, err := api.CustomResourceDefinitions().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return errors.New("it is not established")
	}
	// The server sleeps 2 s in each create that comes soon after this time.
	if since := &apihelpers.FindCRDCondition(crd, apiextensionsv1.Established).LastTransitionTime; !since.Before(&crd.CreationTimestamp) {
		since.Time = crd.CreationTimestamp.Add(-time.Minute)
		_, err := api.CustomResourceDefinitions().UpdateStatus(ctx, crd, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
	}
	for _, v := range crd.Spec.Versions {
		// Until the watch cache is filled, an informer would get a 429 and wait a second.
		err := api.RESTClient().Get().AbsPath("/apis", crd.Spec.Group, v.Name, crd.Spec.Names.Plural).
			Param("resourceVersion", "0").MaxRetries(0).Do(ctx).Error()
		if v.Served && (apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err)) {
			return err
		}
	}
	return nil
}
