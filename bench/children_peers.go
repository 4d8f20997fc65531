package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/children"
)

// The modes of an owner. Each changes all three of its children.
const (
	modeChanged = "changed"
	modeEmpty   = "empty"
)

// workload is what an owner asks for.
type workload struct {
	*Thing
	payload string
}

func (w workload) labels() map[string]string { return map[string]string{"app": w.Name} }
func (w workload) version() string           { return cmp.Or(w.Spec.Mode, "first") }
func (w workload) port() string              { return "web-" + w.version() }
func (w workload) image() string             { return "example.com/shop:" + w.version() }
func (w workload) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}
}
func (w workload) data() map[string]string {
	return map[string]string{"version": w.version(), "payload": w.payload}
}

// The shape methods leave the server's defaults alone, so that CreateOrUpdate
// comes to rest. The Service is headless, since a test server has 254 addresses.

func (w workload) shapeConfigMap(c *corev1.ConfigMap) { c.Data = w.data() }

func (w workload) shapeService(s *corev1.Service) {
	s.Spec.ClusterIP, s.Spec.Selector = corev1.ClusterIPNone, w.labels()
	s.Spec.Ports = []corev1.ServicePort{{Name: w.port(), Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(8080)}}
}

func (w workload) shapeDeployment(d *appsv1.Deployment) {
	d.Spec.Replicas, d.Spec.Selector, d.Spec.Template.Labels = new(int32(2)), &metav1.LabelSelector{MatchLabels: w.labels()}, w.labels()
	if len(d.Spec.Template.Spec.Containers) == 0 {
		d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "shop"}}
	}
	c := &d.Spec.Template.Spec.Containers[0]
	c.Image, c.Args = w.image(), []string{"serve"}
	c.Env = []corev1.EnvVar{{Name: "SHOP", Value: w.Name}}
	c.Ports = []corev1.ContainerPort{{ContainerPort: 8080, Protocol: corev1.ProtocolTCP}}
	c.Resources.Limits = memoryLimit()
}

func memoryLimit() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")}
}

func (w workload) objects() []client.Object {
	c, s, d := &corev1.ConfigMap{ObjectMeta: w.meta()}, &corev1.Service{ObjectMeta: w.meta()}, &appsv1.Deployment{ObjectMeta: w.meta()}
	w.shapeConfigMap(c)
	w.shapeService(s)
	w.shapeDeployment(d)
	return []client.Object{c, s, d}
}

// configs are the same objects as apply configurations.
func (w workload) configs() []runtime.ApplyConfiguration {
	owner := metav1ac.OwnerReference().WithAPIVersion(thingKind().GroupVersion().String()).WithKind(thingKind().Kind).
		WithName(w.Name).WithUID(w.UID).WithController(true)
	container := corev1ac.Container().WithName("shop").WithImage(w.image()).WithArgs("serve").
		WithEnv(corev1ac.EnvVar().WithName("SHOP").WithValue(w.Name)).
		WithPorts(corev1ac.ContainerPort().WithContainerPort(8080).WithProtocol(corev1.ProtocolTCP)).
		WithResources(corev1ac.ResourceRequirements().WithLimits(memoryLimit()))
	return []runtime.ApplyConfiguration{
		corev1ac.ConfigMap(w.Name, w.Namespace).WithOwnerReferences(owner).WithData(w.data()),
		corev1ac.Service(w.Name, w.Namespace).WithOwnerReferences(owner).WithSpec(corev1ac.ServiceSpec().
			WithClusterIP(corev1.ClusterIPNone).WithSelector(w.labels()).
			WithPorts(corev1ac.ServicePort().WithName(w.port()).WithProtocol(corev1.ProtocolTCP).WithPort(80).WithTargetPort(intstr.FromInt32(8080)))),
		appsv1ac.Deployment(w.Name, w.Namespace).WithOwnerReferences(owner).WithSpec(appsv1ac.DeploymentSpec().
			WithReplicas(2).WithSelector(metav1ac.LabelSelector().WithMatchLabels(w.labels())).
			WithTemplate(corev1ac.PodTemplateSpec().WithLabels(w.labels()).WithSpec(corev1ac.PodSpec().WithContainers(container)))),
	}
}

func childKinds() []client.Object {
	return []client.Object{&corev1.ConfigMap{}, &corev1.Service{}, &appsv1.Deployment{}}
}

// childWriter is one way to keep the children. Its setUp adds its watches.
type childWriter struct {
	name  string
	setUp func(manager.Manager, *builder.Builder) (writeChildren, error)
}

type writeChildren func(context.Context, workload) error

func kitChildren() childWriter {
	return childWriter{"reconcilekit", func(mgr manager.Manager, b *builder.Builder) (writeChildren, error) {
		kids, err := children.New(mgr, &Thing{}, children.Options{Domain: thingKind().Group, Kinds: childKinds()})
		if err != nil {
			return nil, err
		}
		b.WatchesRawSource(kids.Source())
		return func(ctx context.Context, w workload) error {
			var list []children.Child
			if w.Spec.Mode != modeEmpty {
				for _, obj := range w.objects() {
					list = append(list, children.Child{Object: obj})
				}
			}
			_, err := kids.Apply(ctx, w.Thing, list)
			return err
		}, nil
	}}
}

// bareApplies is the floor: it has no watches, so it applies each child once.
func bareApplies() childWriter {
	return childWriter{"bare applies", func(mgr manager.Manager, _ *builder.Builder) (writeChildren, error) {
		return func(ctx context.Context, w workload) error {
			for _, config := range w.configs() {
				if err := mgr.GetClient().Apply(ctx, config, client.ForceOwnership); err != nil {
					return err
				}
			}
			return nil
		}, nil
	}}
}

// watchedApplies shows what watches add to the floor. Their events requeue nothing.
func watchedApplies() childWriter {
	return childWriter{"bare applies, with watches", func(mgr manager.Manager, b *builder.Builder) (writeChildren, error) {
		for _, kind := range childKinds() {
			b.Watches(kind, handler.Funcs{})
		}
		return bareApplies().setUp(mgr, b)
	}}
}

func applyEveryPass() childWriter {
	return childWriter{"apply on every reconcile", func(mgr manager.Manager, b *builder.Builder) (writeChildren, error) {
		ownAll(b)
		return bareApplies().setUp(mgr, b)
	}}
}

func ownAll(b *builder.Builder) {
	for _, kind := range childKinds() {
		b.Owns(kind)
	}
}

func createOrUpdate() childWriter {
	return childWriter{"CreateOrUpdate", func(mgr manager.Manager, b *builder.Builder) (writeChildren, error) {
		ownAll(b)
		return func(ctx context.Context, w workload) error {
			return errors.Join(
				ensure(ctx, mgr, w, &corev1.ConfigMap{ObjectMeta: w.meta()}, w.shapeConfigMap),
				ensure(ctx, mgr, w, &corev1.Service{ObjectMeta: w.meta()}, w.shapeService),
				ensure(ctx, mgr, w, &appsv1.Deployment{ObjectMeta: w.meta()}, w.shapeDeployment))
		}, nil
	}}
}

func ensure[T client.Object](ctx context.Context, mgr manager.Manager, w workload, obj T, shape func(T)) error {
	_, err := controllerutil.CreateOrUpdate(ctx, mgr.GetClient(), obj, func() error {
		shape(obj)
		return controllerutil.SetControllerReference(w.Thing, obj, mgr.GetScheme())
	})
	return err
}

// fluxSSA watches no child, like Flux's own controllers.
func fluxSSA() childWriter {
	return childWriter{"Flux's ssa", func(mgr manager.Manager, _ *builder.Builder) (writeChildren, error) {
		resources := ssa.NewResourceManager(mgr.GetClient(), nil, ssa.Owner{Field: "operator", Group: thingKind().Group})
		return func(ctx context.Context, w workload) error {
			var objects []*unstructured.Unstructured
			for _, config := range w.configs() {
				content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(config)
				if err != nil {
					return err
				}
				objects = append(objects, &unstructured.Unstructured{Object: content})
			}
			if err := normalize.UnstructuredList(objects); err != nil {
				return err
			}
			resources.SetOwnerLabels(objects, w.Name, w.Namespace)
			_, err := resources.ApplyAll(ctx, objects, ssa.DefaultApplyOptions())
			return err
		}, nil
	}}
}
