package builtin

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const firstNodePort, nodePorts = 30000, 2768

// Allocator keeps a server's cluster IPs, of 10.0.0.0/16, and its node ports. It
// hands them out in turn, from a random start, so that no test comes to rely on a value.
type Allocator struct {
	mu      sync.Mutex
	next    int
	holders map[string]types.UID // by IP or port
}

// NewAllocator returns an Allocator with everything free.
func NewAllocator() *Allocator {
	return &Allocator{next: rand.N(1 << 16), holders: map[string]types.UID{}}
}

// Reserve gives a Service the address and ports that its type needs, or refuses
// those that it cannot have. old is empty for a new Service. After the write, call
// [Allocator.Keep] with the Service as it is then stored.
func (a *Allocator) Reserve(service, old *corev1.Service) (errs field.ErrorList) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := &service.Spec
	complete(s, &old.Spec, a.freeIP, a.freePort)
	for path, value := range allocated(s) {
		holder, held := a.holders[value]
		if port, err := strconv.Atoi(value); err == nil && (port < firstNodePort || port >= firstNodePort+nodePorts) {
			errs = append(errs, field.Invalid(field.NewPath(path), port, "provided port is not in the valid range. The range of valid ports is 30000-32767"))
		} else if held && holder != service.UID {
			errs = append(errs, field.Invalid(field.NewPath(path), value, "provided IP or port is already allocated"))
		} else {
			a.holders[value] = service.UID
		}
	}
	return errs
}

// Keep frees all that a Service has reserved, but for what spec uses.
func (a *Allocator) Keep(service types.UID, spec *corev1.ServiceSpec) {
	a.mu.Lock()
	defer a.mu.Unlock()
	used := slices.Collect(maps.Values(allocated(spec)))
	maps.DeleteFunc(a.holders, func(value string, holder types.UID) bool { return holder == service && !slices.Contains(used, value) })
}

// allocated returns the IP and the ports of a Service by their paths.
func allocated(s *corev1.ServiceSpec) map[string]string {
	values := map[string]string{}
	if s.ClusterIP != "" && s.ClusterIP != corev1.ClusterIPNone {
		values["spec.clusterIPs"] = s.ClusterIP
	}
	if hasHealthCheck(s) {
		values["spec.healthCheckNodePort"] = fmt.Sprint(s.HealthCheckNodePort)
	}
	for i, port := range s.Ports {
		if hasNodePorts(s) && port.NodePort != 0 {
			values[fmt.Sprintf("spec.ports[%d].nodePort", i)] = fmt.Sprint(port.NodePort)
		}
	}
	return values
}

func (a *Allocator) freeIP() string {
	return free(a, 254*256, func(n int) string { return netip.AddrFrom4([4]byte{10, 0, byte(1 + n>>8), byte(n)}).String() })
}

// freePort leaves the lowest ports to those who choose theirs.
func (a *Allocator) freePort() int32 {
	return free(a, nodePorts-100, func(n int) int32 { return int32(firstNodePort + 100 + n) })
}

// free returns the next of a range's values that is free, or a taken one if there is none.
func free[T any](a *Allocator, size int, nth func(int) T) (value T) {
	for range size {
		a.next++
		value = nth(a.next % size)
		if _, held := a.holders[fmt.Sprint(value)]; !held {
			break
		}
	}
	return value
}
