package builtin

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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

// Allocator hands out a server's cluster IPs and node ports in turn. It starts
// at random, so that no test comes to rely on a value.
type Allocator struct{ ips, ports atomic.Uint32 }

// NewAllocator returns an Allocator for 10.0.0.0/16 and the ports 30000 to 32767.
func NewAllocator() *Allocator {
	a := &Allocator{}
	a.ips.Store(rand.Uint32N(1 << 16))
	a.ports.Store(rand.Uint32N(1 << 16))
	return a
}

func (a *Allocator) ip() string {
	n := 256 + a.ips.Add(1)%(254*256)
	return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}).String()
}

func (a *Allocator) port() int32 { return int32(30100 + a.ports.Add(1)%2668) }

// allocate gives s the address and ports that its type needs: those of old,
// which is empty for a new Service, or else new ones.
func (a *Allocator) allocate(s, old *corev1.ServiceSpec) {
	dropUnneeded(s, old)
	if s.Type == corev1.ServiceTypeExternalName {
		return
	}
	if or(&s.ClusterIP, old.ClusterIP); s.ClusterIP == "" && len(s.ClusterIPs) == 0 {
		s.ClusterIP = a.ip()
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
			port.NodePort = a.port()
		}
	}
	if hasHealthCheck(s) {
		if or(&s.HealthCheckNodePort, old.HealthCheckNodePort); s.HealthCheckNodePort == 0 {
			s.HealthCheckNodePort = a.port()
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
