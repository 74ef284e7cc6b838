package main

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// masterFlags understands -name=value and a bare -name, the only forms that the operator admits.
type masterFlags struct {
	values map[string]string
	// passed is what the real master gets: everything but the election.
	passed []string
}

func parseFlags(args []string) masterFlags {
	flags := masterFlags{values: map[string]string{}}
	for _, arg := range args {
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		name = strings.ReplaceAll(name, "-", "_")
		if !hasValue {
			value = "true"
		}
		flags.values[name] = value
		if name != "enable_ha" && !strings.HasPrefix(name, "ha_backend_") {
			flags.passed = append(flags.passed, arg)
		}
	}
	return flags
}

func (f masterFlags) get(name, fallback string) string {
	if value, ok := f.values[name]; ok {
		return value
	}
	return fallback
}

func (f masterFlags) leaseElection() bool {
	return f.values["enable_ha"] == "true" && f.values["ha_backend_type"] == "k8s"
}

// identity is shared by all replicas that leave -rpc_address out, as it is in Mooncake.
func (f masterFlags) identity() string {
	return f.get("rpc_address", "0.0.0.0") + ":" + f.get("rpc_port", "50051")
}

func (f masterFlags) lease() (metav1.ObjectMeta, error) {
	text := f.values["ha_backend_connstring"]
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = metav1.NamespaceDefault, text
	}
	switch {
	case strings.Contains(name, "/"):
		return metav1.ObjectMeta{}, fmt.Errorf("the connection string %q has multiple '/'", text)
	case namespace == "" || name == "":
		return metav1.ObjectMeta{}, fmt.Errorf("the connection string %q names no Lease", text)
	}
	return metav1.ObjectMeta{Namespace: namespace, Name: name}, nil
}
