package workloads

import corev1 "k8s.io/api/core/v1"

// loadBalancer gives an address to a Service that has none.
func (p *planner) loadBalancer(service *corev1.Service) {
	balancer := &service.Status.LoadBalancer
	switch setting, _ := p.setting(service); {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		balancer.Ingress = nil
	case len(balancer.Ingress) == 0 && setting != Held:
		balancer.Ingress = []corev1.LoadBalancerIngress{{IP: p.world.address(p.Subject), IPMode: new(corev1.LoadBalancerIPModeVIP)}}
	}
}
