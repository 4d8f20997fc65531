package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func hasNodePorts(s *corev1.ServiceSpec) bool {
	return s.Type == corev1.ServiceTypeNodePort || s.Type == corev1.ServiceTypeLoadBalancer
}

func isExternal(s *corev1.ServiceSpec) bool {
	return hasNodePorts(s) || s.Type == corev1.ServiceTypeClusterIP && len(s.ExternalIPs) > 0
}

func hasHealthCheck(s *corev1.ServiceSpec) bool {
	return s.Type == corev1.ServiceTypeLoadBalancer && s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func defaultService(service *corev1.Service) {
	s := &service.Spec
	or(&s.Type, corev1.ServiceTypeClusterIP)
	if or(&s.SessionAffinity, corev1.ServiceAffinityNone); s.SessionAffinity == corev1.ServiceAffinityNone {
		s.SessionAffinityConfig = nil
	} else {
		orNew(&s.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		orNew(&s.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		orNew(&s.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range s.Ports {
		port := &s.Ports[i]
		or(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if isExternal(s) {
		or(&s.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if s.Type != corev1.ServiceTypeExternalName {
		orNew(&s.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if s.Type == corev1.ServiceTypeLoadBalancer {
		orNew(&s.AllocateLoadBalancerNodePorts, true)
		for i, ingress := range service.Status.LoadBalancer.Ingress {
			if ingress.IP != "" {
				orNew(&service.Status.LoadBalancer.Ingress[i].IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

func validateService(s *corev1.ServiceSpec) (errs field.ErrorList) {
	path, headless := field.NewPath("spec", "ports"), s.ClusterIP == corev1.ClusterIPNone
	if headless && hasNodePorts(s) {
		errs = append(errs, field.Invalid(field.NewPath("spec", "clusterIPs").Index(0), s.ClusterIP, "may not be set to 'None' for "+string(s.Type)+" services"))
	}
	if len(s.Ports) == 0 && !headless && s.Type != corev1.ServiceTypeExternalName {
		errs = append(errs, field.Required(path, ""))
	}
	names := sets.New[string]()
	for i, port := range s.Ports {
		at := path.Index(i)
		if port.Name != "" || len(s.Ports) > 1 {
			errs = append(errs, validateItemName(at, port.Name, names)...)
		}
		if slices.ContainsFunc(s.Ports[:i], func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol }) {
			errs = append(errs, field.Duplicate(at, port.Port))
		}
		if port.NodePort != 0 && s.Type == corev1.ServiceTypeClusterIP {
			errs = append(errs, field.Forbidden(at.Child("nodePort"), "may not be used when `type` is 'ClusterIP'"))
		}
		if port.NodePort != 0 && slices.ContainsFunc(s.Ports[:i], func(p corev1.ServicePort) bool { return p.NodePort == port.NodePort && p.Protocol == port.Protocol }) {
			errs = append(errs, field.Duplicate(at.Child("nodePort"), port.NodePort))
		}
	}
	return errs
}

// complete gives s the address and ports that its type needs: those of old,
// which is empty for a new Service, or else new ones.
func complete(s, old *corev1.ServiceSpec, newIP func() string, newPort func() int32) {
	dropUnneeded(s, old)
	if s.Type == corev1.ServiceTypeExternalName {
		return
	}
	if or(&s.ClusterIP, old.ClusterIP); s.ClusterIP == "" && len(s.ClusterIPs) == 0 {
		s.ClusterIP = newIP()
	}
	if len(s.ClusterIPs) == 0 || s.ClusterIP == "" || s.ClusterIP != old.ClusterIP {
		pair(&s.ClusterIP, &s.ClusterIPs)
	}
	or(&s.IPFamilyPolicy, old.IPFamilyPolicy)
	anyFamily := s.ClusterIP == corev1.ClusterIPNone && len(s.Selector) == 0
	if anyFamily {
		orNew(&s.IPFamilyPolicy, corev1.IPFamilyPolicyRequireDualStack)
	}
	orNew(&s.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
	if len(s.IPFamilies) == 0 {
		s.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		if anyFamily && *s.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack {
			s.IPFamilies = append(s.IPFamilies, corev1.IPv6Protocol)
		}
	}
	for i := range s.Ports {
		port := &s.Ports[i]
		if !hasNodePorts(s) || !ptr.Deref(s.AllocateLoadBalancerNodePorts, true) {
			break
		}
		if j := slices.IndexFunc(old.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }); j >= 0 {
			or(&port.NodePort, old.Ports[j].NodePort)
		}
		if port.NodePort == 0 {
			port.NodePort = newPort()
		}
	}
	if hasHealthCheck(s) {
		if or(&s.HealthCheckNodePort, old.HealthCheckNodePort); s.HealthCheckNodePort == 0 {
			s.HealthCheckNodePort = newPort()
		}
	}
}

// dropUnneeded clears what only the old type of a Service needed.
func dropUnneeded(s, old *corev1.ServiceSpec) {
	if s.Type == corev1.ServiceTypeExternalName {
		s.ClusterIP, s.ClusterIPs, s.IPFamilies, s.IPFamilyPolicy, s.InternalTrafficPolicy = "", nil, nil, nil, nil
	}
	if hasNodePorts(old) && !hasNodePorts(s) {
		for i := range s.Ports {
			s.Ports[i].NodePort = 0
		}
	}
	if old.Type == corev1.ServiceTypeLoadBalancer && s.Type != old.Type {
		s.AllocateLoadBalancerNodePorts, s.LoadBalancerClass = nil, nil
	}
	if isExternal(old) && !isExternal(s) {
		s.ExternalTrafficPolicy = ""
	}
	if hasHealthCheck(old) && !hasHealthCheck(s) {
		s.HealthCheckNodePort = 0
	}
}
