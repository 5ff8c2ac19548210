package containers

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

type serviceSpec struct {
	Metadata metadata
	Spec     struct {
		ClusterIP                string
		PublishNotReadyAddresses bool
		Selector                 map[string]string
		Ports                    []struct{ Name, TargetPort string }
	}
}

func selects(selector, labels map[string]string) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(selector)), func(name string) bool { return labels[name] != selector[name] })
}

func (s serviceSpec) leadsTo(p *pod) bool {
	return selects(s.Spec.Selector, p.Metadata.Labels) && (s.Spec.PublishNotReadyAddresses || p.ready.Load() && !p.terminating.Load())
}

// publishNames gives headless services and their pods the names that they have in Kubernetes.
func (k *kubelet) publishNames() {
	var services struct{ Items []serviceSpec }
	k.check(k.do("GET", k.path("services"), nil, &services))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.services = services.Items
	z := zone{}
	for _, s := range k.services {
		name := s.Metadata.Name + "." + k.namespace + ".svc.cluster.local"
		for _, p := range k.pods {
			if s.Spec.ClusterIP == "None" && s.leadsTo(p) && p.Spec.Subdomain == s.Metadata.Name {
				z[name], z[p.Spec.Hostname+"."+name] = append(z[name], p.ip), []netip.Addr{p.ip}
			}
		}
	}
	zones.Store(k.t.Name(), z)
}

// endpoints are the hosts and ports to which the services' port with a name leads.
func (k *kubelet) endpoints(portName string) (addresses []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.services {
		for _, port := range s.Spec.Ports {
			for _, p := range k.pods {
				for _, target := range p.Spec.Containers[0].Ports {
					if port.Name == portName && target.Name == port.TargetPort && s.leadsTo(p) {
						addresses = append(addresses, fmt.Sprint(p.ip, ":", target.ContainerPort))
					}
				}
			}
		}
	}
	return addresses
}
