// Package kube runs each sandbox as a pod. It speaks the Kubernetes API itself: inside a cluster as its service
// account, and elsewhere through kubectl proxy, which knows the user's kubeconfig and its plugins.
package kube

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const scheme = "kube://"

// Address returns the cluster that the --host flag, or else DOCKER_HOST, names. It is empty for any other engine.
func Address(hostFlag string) string {
	if host := cmp.Or(hostFlag, os.Getenv("DOCKER_HOST")); strings.HasPrefix(host, "kube:") || strings.HasPrefix(host, "k8s:") {
		return host
	}
	return ""
}

// parse splits at the last slash, since a context's name may have others.
func parse(address string) (context, namespace string, err error) {
	context, wellFormed := strings.CutPrefix(address, scheme)
	if i := strings.LastIndex(context, "/"); i >= 0 {
		context, namespace = context[:i], context[i+1:]
	}
	if !wellFormed || strings.HasPrefix(context, "/") {
		return "", "", fmt.Errorf("%q is not a cluster's address; write kube://CONTEXT/NAMESPACE, where either may be empty", address)
	} else if namespace != "" && !isLabel(namespace) {
		return "", "", fmt.Errorf("%q is not a namespace; write kube://CONTEXT/NAMESPACE, where either may be empty", namespace)
	}
	return context, namespace, nil
}

func isLabel(name string) bool {
	return regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`).MatchString(name)
}
