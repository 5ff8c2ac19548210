// Package containers runs the image, the compose files and the Helm chart without a container engine.
//
// The tests start themselves anew in network, mount and process namespaces of their own, so nothing that they do outlasts them.
// The image is an overlay on this machine's root, or on the Debian that -base names, in which the Dockerfile's script has run.
// A container is a process in such a root, with its own address, name, user, mounts and variables.
//
// Helm, Compose's parser, and Kubernetes' API server and controllers are the real ones. The tests stand in for the kubelet, the
// scheduler, DNS and the services' proxy. They need root, and these in PATH: ip, helm, docker-compose, etcd, kube-apiserver and
// kube-controller-manager. Without them they skip, unless CI is set.
package containers
