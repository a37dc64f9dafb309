package kubernetes

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A pod that takes a host port is labelled hostport.schedd/tcp-80, with one of
// these values. For a single address it also gets hostport.schedd/tcp-80-ADDRESS.
const (
	hostPortPrefix = "hostport.schedd/"
	allAddresses   = "all"
	someAddresses  = "some"
)

type containerPort struct {
	source
	Name          string `k8s:"name"`
	ContainerPort int32  `k8s:"containerPort"`
	HostPort      int32  `k8s:"hostPort"`
	HostIP        string `k8s:"hostIP"`
	Protocol      string `k8s:"protocol"`
}

// addHostPorts turns each host port into labels and a conflict with the pods, of
// any namespace, whose labels say that they clash with it.
func (t template) addHostPorts() {
	sidecars := slices.DeleteFunc(slices.Clone(t.in.InitContainers), func(c container) bool { return !c.isSidecar() })
	for _, c := range slices.Concat(sidecars, t.in.Containers) {
		for _, port := range c.Ports {
			t.addHostPort(port)
		}
	}
}

func (t template) addHostPort(port containerPort) {
	number, field := port.HostPort, "hostPort"
	if number == 0 && t.in.HostNetwork {
		number, field = port.ContainerPort, "containerPort"
	}
	if number == 0 {
		return
	}
	if number < 0 || number > 65535 {
		port.errorf(field, "give a port from 1 to 65535")
		return
	}
	protocol := cmp.Or(port.Protocol, "TCP")
	if !port.oneOf("protocol", protocol, "TCP", "UDP", "SCTP") {
		return
	}
	address, err := netip.ParseAddr(cmp.Or(port.HostIP, "0.0.0.0"))
	if err != nil || address.Zone() != "" {
		port.errorf("hostIP", "expected an IP address, found %.80q", port.HostIP)
		return
	}

	labels, key := t.out.GetLabels(), fmt.Sprintf("%s%s-%d", hostPortPrefix, strings.ToLower(protocol), number)
	var clashing selector.Selector
	if address == netip.IPv4Unspecified() { // Kubernetes does not take :: for a wildcard
		labels[key] = allAddresses
		clashing = selector.Selector{{anyNamespace, mustTerm(key, selector.Exists)}}
	} else {
		addressKey := key + "-" + address.String()
		labels[key], labels[addressKey] = cmp.Or(labels[key], someAddresses), ""
		clashing = selector.Selector{
			{anyNamespace, mustTerm(key, selector.In, allAddresses)},
			{anyNamespace, mustTerm(addressKey, selector.Exists)},
		}
	}
	appendMarked(&t.out.Conflicts, &v1.Conflict{Pods: clashing.String()}, t.origin, "spec.conflicts", port.source)
}
