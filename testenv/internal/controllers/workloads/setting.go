package workloads

import (
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Setting is what a test wants to become of an object. testenv.Rollout describes the values.
type Setting int

// The settings.
const (
	Complete Setting = iota
	Held
	Failed
	Crashing
)

// Set enters a setting. A key without a name stands for its whole namespace.
func (w *World) Set(k Key, s Setting) {
	w.settings[k] = s
	w.wakeReaders(query{namespace: k.Namespace, by: bySetting})
}

// setting returns the one that names obj or the workloads above it, or else one
// for their whole namespace. The nearest wins. own says that it names obj.
func (p *planner) setting(obj client.Object) (_ Setting, own bool) {
	namespace, ref := obj.GetNamespace(), controllerOf(obj)
	p.read(query{namespace: namespace, by: bySetting})
	chain := []Key{KeyOf(obj)}
	if chain[0].Kind == "Pod" {
		chain = append(chain, Key{ref.Kind, namespace, ref.Name})
		if set := controller[*appsv1.ReplicaSet](p, obj); set != nil {
			chain = append(chain, Key{controllerOf(set).Kind, namespace, controllerOf(set).Name})
		}
	}
	for _, k := range chain {
		chain = append(chain, Key{k.Kind, namespace, ""})
	}
	for i, k := range chain {
		if s, ok := p.world.settings[k]; ok {
			return s, i == 0
		}
	}
	return Complete, false
}
