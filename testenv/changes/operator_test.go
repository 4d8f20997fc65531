package changes_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// trait is a bug, a style, or a difference between two releases.
type trait string

const (
	keepsImage         trait = "keeps-image"
	neverUpdates       trait = "never-updates"
	mergesLabels       trait = "merges-labels"
	keepsService       trait = "keeps-service"
	exposesOnlyAtFirst trait = "exposes-only-at-first"
	keepsPassword      trait = "keeps-password"
	selectsByLabels    trait = "selects-by-labels"
	panicsOnASwap      trait = "panics-on-a-swap"
	spins              trait = "spins"
	disownsSecret      trait = "disowns-secret"
	keepsChecksum      trait = "keeps-checksum"
	keepsFinalizer     trait = "keeps-finalizer"
	ignoresServices    trait = "ignores-services"
	ignoresItsClaim    trait = "ignores-its-claim"
	panicsAtOnce       trait = "panics-at-once"
	panicsInACrowd     trait = "panics-in-a-crowd"

	exitsOnPanic   trait = "exits-on-panic"
	polls          trait = "polls"
	throttled      trait = "throttled"
	hashesNames    trait = "hashes-names"
	ownsARole      trait = "owns-a-role"
	fillsNote      trait = "fills-note"
	ignoresWidgets trait = "ignores-widgets"

	addsAVariable    trait = "adds-a-variable"
	renamesSecret    trait = "renames-secret"
	lengthensToken   trait = "lengthens-token"
	narrowsSelector  trait = "narrows-selector"
	marksNewChildren trait = "marks-new-children"
	deletesClaim     trait = "deletes-claim"
	deletesPod       trait = "deletes-pod"
	upgradesDatabase trait = "upgrades-database"
	updatesWhole     trait = "updates-whole"
	installsItsCRD   trait = "installs-its-crd"
)

const finalizer = "example.com/cleanup"

// widgets is an operator on controller-runtime alone. With no trait it is right. It
// keeps a Secret, a Deployment and, if the Widget is exposed, a Service.
type widgets struct {
	client.Client
	has map[trait]bool
}

func operatorWith(traits ...trait) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, cfg *rest.Config) error {
		r := widgets{has: map[trait]bool{}}
		for _, t := range traits {
			r.has[t] = true
		}
		if r.has[throttled] {
			cfg.QPS, cfg.RateLimiter = 5, flowcontrol.NewTokenBucketRateLimiter(5, 10)
		}
		if r.has[polls] {
			return r.poll(ctx, cfg)
		}
		mgr, err := ctrl.NewManager(cfg, ctrl.Options{
			Scheme: newScheme(), Metrics: server.Options{BindAddress: "0"},
			Controller: config.Controller{SkipNameValidation: new(true), RecoverPanic: new(!r.has[exitsOnPanic])},
		})
		if err != nil {
			return err
		}
		r.Client = mgr.GetClient()
		if r.has[installsItsCRD] {
			if _, err := envtest.InstallCRDs(cfg, envtest.CRDInstallOptions{Paths: []string{"testdata/config/crd"}}); err != nil {
				return err
			}
		}
		b := ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Owns(&appsv1.Deployment{}).Watches(&corev1.Secret{}, byName())
		if !r.has[ignoresServices] {
			b = b.Owns(&corev1.Service{})
		}
		if r.has[hashesNames] || r.has[fillsNote] {
			b = b.Owns(&corev1.ConfigMap{})
		}
		if r.has[ownsARole] {
			b = b.Watches(&rbacv1.ClusterRole{}, byName())
		}
		if err := b.Complete(r); err != nil {
			return err
		}
		return mgr.Start(ctx)
	}
}

func (r widgets) poll(ctx context.Context, cfg *rest.Config) (err error) {
	if r.Client, err = client.New(cfg, client.Options{Scheme: newScheme()}); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var all WidgetList
		err := r.List(ctx, &all)
		for _, w := range all.Items {
			_, _ = r.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&w)}) // The next poll tries again.
		}
		return false, err
	})
}

func (r widgets) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var w Widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil || r.has[ignoresWidgets] {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var all WidgetList
	if r.has[panicsAtOnce] || (r.has[panicsInACrowd] && r.List(ctx, &all) == nil && len(all.Items) > 2) {
		panic("no room for it")
	}
	if w.DeletionTimestamp != nil {
		return ctrl.Result{}, r.cleanUp(ctx, &w)
	}
	if before := w.copy(); controllerutil.AddFinalizer(&w, finalizer) {
		return ctrl.Result{}, r.save(ctx, before, &w)
	}
	if before := w.copy(); r.has[fillsNote] && w.Spec.Note == "" {
		w.Spec.Note = strings.ToLower(rand.Text())
		return ctrl.Result{}, r.save(ctx, before, &w)
	}
	if r.has[deletesClaim] {
		_ = r.Delete(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: named(&w, "-data")}) // It may be gone.
	}
	if r.has[deletesPod] {
		_ = r.Delete(ctx, &corev1.Pod{ObjectMeta: named(&w, "-data")}) // It may be gone.
	}
	if r.has[upgradesDatabase] {
		image := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/template/spec/containers/0/image","value":"database:2"}]`))
		if err := r.Patch(ctx, &appsv1.StatefulSet{ObjectMeta: named(&w, "-data")}, image); err != nil {
			return ctrl.Result{}, err
		}
	}
	for _, keep := range []func(context.Context, *Widget) error{r.keepSecret, r.keepClaim, r.keepDeployment, r.keepService, r.keepConfig, r.keepRole} {
		if err := keep(ctx, &w); err != nil {
			return ctrl.Result{}, err
		}
	}
	before := w.copy()
	w.Status.ObservedGeneration = w.Generation
	if r.has[spins] && w.Spec.Expose {
		w.Status.Turns++
	}
	if w.Status == before.Status {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Status().Patch(ctx, &w, client.MergeFrom(before))
}

func (r widgets) save(ctx context.Context, before, w *Widget) error {
	if r.has[updatesWhole] {
		return r.Update(ctx, w)
	}
	return r.Patch(ctx, w, client.MergeFrom(before))
}

func (r widgets) cleanUp(ctx context.Context, w *Widget) error {
	if r.has[ownsARole] {
		if err := r.Delete(ctx, roleOf(w)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if before := w.copy(); !r.has[keepsFinalizer] && controllerutil.RemoveFinalizer(w, finalizer) {
		return client.IgnoreNotFound(r.save(ctx, before, w))
	}
	return nil
}

func (r widgets) keep(ctx context.Context, w *Widget, child client.Object, change func(isNew bool)) error {
	_, err := controllerutil.CreateOrUpdate(ctx, r, child, func() error {
		change(child.GetUID() == "")
		if _, isSecret := child.(*corev1.Secret); child.GetNamespace() == "" || (isSecret && r.has[disownsSecret]) {
			return nil
		}
		return controllerutil.SetControllerReference(w, child, r.Scheme())
	})
	return err
}

func (r widgets) keepSecret(ctx context.Context, w *Widget) error {
	secret := &corev1.Secret{ObjectMeta: named(w, "")}
	if r.has[renamesSecret] {
		if err := r.Delete(ctx, secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		secret = &corev1.Secret{ObjectMeta: named(w, "-auth")}
	}
	return r.keep(ctx, w, secret, func(isNew bool) {
		if isNew {
			secret.Labels, secret.Data = ownerLabels(w), map[string][]byte{"token": []byte(rand.Text())}
		}
		if r.has[lengthensToken] && len(secret.Data["token"]) < 40 {
			secret.Data["token"] = []byte(rand.Text() + rand.Text())
		}
		if isNew || !r.has[keepsPassword] {
			secret.Data["dsn"] = []byte("db://web:" + w.Spec.Password + "@db")
		}
	})
}

func (r widgets) keepClaim(ctx context.Context, w *Widget) error {
	if !r.has[ignoresItsClaim] {
		return nil
	}
	return r.keep(ctx, w, newClaim(named(w, "")), func(bool) {})
}

func newClaim(meta metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func (r widgets) keepDeployment(ctx context.Context, w *Widget) error {
	d := &appsv1.Deployment{ObjectMeta: named(w, "")}
	return r.keep(ctx, w, d, func(isNew bool) {
		if r.has[neverUpdates] && !isNew {
			return
		}
		if r.has[panicsOnASwap] && !isNew && w.Spec.Note != "" && len(d.Labels) > 0 && len(w.Spec.Labels) == 0 {
			var moved map[string]string
			maps.Copy(moved, d.Labels)
		}
		if r.has[mergesLabels] && d.Labels != nil {
			maps.Copy(d.Labels, w.Spec.Labels)
		} else {
			d.Labels = w.Spec.Labels
		}
		selector := map[string]string{"widget": w.Name}
		if r.has[selectsByLabels] {
			maps.Copy(selector, w.Spec.Labels)
		}
		if r.has[narrowsSelector] {
			selector["tier"] = "web"
		}
		d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: selector}, selector
		if isNew {
			d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web"}}
		}
		if r.has[keepsChecksum] && w.Spec.Note != "" && d.Annotations["checksum"] == "" {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, "checksum", fmt.Sprintf("%x", sha256.Sum256([]byte(w.Namespace+w.Spec.Note))))
		}
		if isNew && r.has[marksNewChildren] {
			d.Spec.MinReadySeconds = 5
		}
		if r.has[ignoresItsClaim] {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.Name}
			d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		}
		web := &d.Spec.Template.Spec.Containers[0]
		if isNew || !r.has[keepsImage] {
			web.Image = w.Spec.Image
		}
		if r.has[addsAVariable] {
			web.Env = []corev1.EnvVar{{Name: "RELEASE", Value: "2"}}
		}
	})
}

func (r widgets) keepService(ctx context.Context, w *Widget) error {
	service := &corev1.Service{ObjectMeta: named(w, "")}
	switch {
	case w.Spec.Expose && r.has[exposesOnlyAtFirst] && w.Generation > 1, !w.Spec.Expose && r.has[keepsService]:
		return nil
	case !w.Spec.Expose:
		return client.IgnoreNotFound(r.Delete(ctx, service))
	}
	return r.keep(ctx, w, service, func(isNew bool) {
		if isNew {
			service.Spec.Ports = []corev1.ServicePort{{Port: 80}}
		}
	})
}

// keepConfig has one ConfigMap, whose name has the note, or a hash of the namespace and the image.
func (r widgets) keepConfig(ctx context.Context, w *Widget) error {
	if r.has[fillsNote] {
		return r.keep(ctx, w, &corev1.ConfigMap{ObjectMeta: named(w, "-"+w.Spec.Note)}, func(bool) {})
	}
	if !r.has[hashesNames] {
		return nil
	}
	sum := sha256.Sum256([]byte(w.Namespace + w.Spec.Image))
	want := &corev1.ConfigMap{ObjectMeta: named(w, fmt.Sprintf("-%x", sum[:4]))}
	var all corev1.ConfigMapList
	err := r.List(ctx, &all, client.InNamespace(w.Namespace), client.MatchingLabels(ownerLabels(w)))
	for _, old := range all.Items {
		if old.Name != want.Name {
			err = errors.Join(err, client.IgnoreNotFound(r.Delete(ctx, &old)))
		}
	}
	return errors.Join(err, r.keep(ctx, w, want, func(bool) { want.Labels = ownerLabels(w) }))
}

func (r widgets) keepRole(ctx context.Context, w *Widget) error {
	if !r.has[ownsARole] {
		return nil
	}
	role := roleOf(w)
	return r.keep(ctx, w, role, func(bool) { role.Labels = ownerLabels(w) })
}

func roleOf(w *Widget) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "widget-" + w.Name}}
}

func named(w *Widget, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name + suffix}
}
