package crdinstall

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const crdPath = "/apis/" + crdAPIVersion + "/customresourcedefinitions"

// liveCRD is a CRD as the server has it.
type liveCRD struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              spec                                           `json:"spec"`
	Status            apiextensionsv1.CustomResourceDefinitionStatus `json:"status"`
}

// getCRD returns nil if there is no such CRD.
func (c *client) getCRD(ctx context.Context, name string) (*liveCRD, error) {
	live, err := send[liveCRD](ctx, c, &request{path: crdPath + "/" + name})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read: %w", err)
	}
	return live, nil
}

func (l *liveCRD) terminating() bool { return l != nil && l.DeletionTimestamp != nil }

func (l *liveCRD) release() string {
	if l == nil {
		return ""
	}
	return l.Annotations[ReleaseAnnotation]
}

func (l *liveCRD) condition(t apiextensionsv1.CustomResourceDefinitionConditionType) apiextensionsv1.CustomResourceDefinitionCondition {
	for _, c := range l.Status.Conditions {
		if c.Type == t {
			return c
		}
	}
	return apiextensionsv1.CustomResourceDefinitionCondition{}
}

func (l *liveCRD) is(t apiextensionsv1.CustomResourceDefinitionConditionType) bool {
	return l.condition(t).Status == apiextensionsv1.ConditionTrue
}

// everServed is false while the server has not let any object be created.
func (l *liveCRD) everServed() bool {
	return l.is(apiextensionsv1.Established) || l.is(apiextensionsv1.NamesAccepted)
}

// problem says why the server does not serve the CRD as specified, or is "".
func (l *liveCRD) problem() string {
	for _, t := range []apiextensionsv1.CustomResourceDefinitionConditionType{apiextensionsv1.NamesAccepted, apiextensionsv1.Established} {
		if !l.is(t) {
			return strings.TrimSuffix(fmt.Sprintf("%s is not True: %s", t, l.condition(t).Message), ": ")
		}
	}
	return ""
}

// keysSetBy returns the labels or annotations that manager alone owns.
func (l *liveCRD) keysSetBy(manager, field string) map[string]bool {
	own := map[string]bool{}
	for _, entry := range l.ManagedFields {
		var fields struct {
			Metadata map[string]map[string]json.RawMessage `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for key := range fields.Metadata["f:"+field] {
			key = strings.TrimPrefix(key, "f:")
			alone, seen := own[key]
			own[key] = entry.Manager == manager && (alone || !seen)
		}
	}
	return own
}
