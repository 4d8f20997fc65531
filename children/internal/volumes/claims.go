// Package volumes decides how the claims of a StatefulSet grow, and builds the
// objects that replace it. It makes no request.
package volumes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
)

// Sizes has the size of each claim template, by its name.
type Sizes map[string]resource.Quantity

// SizesOf returns what the templates of set ask for.
func SizesOf(set *appsv1.StatefulSet) Sizes {
	sizes := Sizes{}
	for _, t := range set.Spec.VolumeClaimTemplates {
		sizes[t.Name] = *t.Spec.Resources.Requests.Storage()
	}
	return sizes
}

// Changed returns those of s that old has with another value.
func (s Sizes) Changed(old Sizes) Sizes {
	changed := Sizes{}
	for name, size := range s {
		if was, has := old[name]; has && !size.Equal(was) {
			changed[name] = size
		}
	}
	return changed
}

// Claim is one of a StatefulSet's.
type Claim struct {
	*corev1.PersistentVolumeClaim
	Template string
	// Idle says that its replica is scaled down.
	Idle bool
}

// ClaimsOf picks the claims of set. They are known by name, as they are to its
// controller: one that was made beforehand has none of its labels.
func ClaimsOf(set *appsv1.StatefulSet, all []corev1.PersistentVolumeClaim) (claims []Claim) {
	start := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	for i, c := range all {
		for _, t := range set.Spec.VolumeClaimTemplates {
			suffix, named := strings.CutPrefix(c.Name, t.Name+"-"+set.Name+"-")
			n, _ := strconv.Atoi(suffix)
			if !named || n < 0 || suffix != strconv.Itoa(n) || c.DeletionTimestamp != nil {
				continue
			}
			// The template data-b of the set a gives the same names as data of b-a.
			idle := n < start || n >= start+int(ptr.Deref(set.Spec.Replicas, 1))
			if !idle || !labels.Conflicts(c.Labels, set.Spec.Selector.MatchLabels) {
				claims = append(claims, Claim{&all[i], t.Name, idle})
			}
		}
	}
	return claims
}

// TooSmall reports whether a claim lacks its size: in its capacity, or in its request until it is bound.
func TooSmall(claims []Claim, sizes Sizes) bool {
	return slices.ContainsFunc(claims, func(c Claim) bool {
		has := c.Spec.Resources.Requests
		if c.Status.Phase == corev1.ClaimBound {
			has = c.Status.Capacity
		}
		return has.Storage().Cmp(sizes[c.Template]) < 0
	})
}

// Resize is a new request for a claim.
type Resize struct {
	Claim
	Size resource.Quantity
}

// Resizes returns what takes the claims from the old sizes to the wanted ones. Only a
// bound claim can change. A smaller size is an error, unless it corrects a growth that
// is unfinished, and that has made no volume larger than it.
func Resizes(claims []Claim, old, wanted Sizes, unfinished bool) (resizes []Resize, _ error) {
	for name, size := range wanted {
		was := old[name]
		shrinks := size.Cmp(was) < 0
		possible := !shrinks || unfinished
		for _, c := range claims {
			if c.Template != name || c.Status.Phase != corev1.ClaimBound {
				continue
			}
			possible = possible && (!shrinks || c.Status.Capacity.Storage().Cmp(size) <= 0)
			if order := c.Spec.Resources.Requests.Storage().Cmp(size); order < 0 || order > 0 && shrinks {
				resizes = append(resizes, Resize{c, size})
			}
		}
		if !possible {
			return nil, fmt.Errorf("the claim template %s cannot shrink from %s to %s; undo the change", name, &was, &size)
		}
	}
	return resizes, nil
}

// Progress says whether the claims have the sizes. A scaled-down replica's claim that
// cannot go on without a Pod holds nothing back, and is reported as postponed.
func Progress(claims []Claim, sizes Sizes) (verdict readiness.Result, postponed bool) {
	verdict.Ready = true
	for _, c := range claims {
		size := sizes[c.Template]
		if c.Status.Phase == corev1.ClaimBound && c.Status.Capacity.Storage().Cmp(size) >= 0 {
			continue
		}
		asked := c.DeepCopy()
		asked.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
		r := readiness.Kind{GroupKind: schema.GroupKind{Kind: "PersistentVolumeClaim"}}.Of(asked)
		switch {
		case c.Idle && (r.NeedsPod || c.Status.Phase != corev1.ClaimBound):
			postponed = true
		case !r.Ready && (verdict.Ready || r.Stalled && !verdict.Stalled):
			verdict = readiness.Result{Stalled: r.Stalled, Message: "claim " + c.Name + ": " + r.Message}
			if r.NeedsPod && c.Status.Phase == corev1.ClaimBound {
				verdict.Message += ", until its node resizes the file system"
			}
		}
	}
	return verdict, postponed
}
