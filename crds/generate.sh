#!/usr/bin/env bash
# Derives everything under crds/ that follows from the types in crds/v1alpha1.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
types=$module/crds/v1alpha1
client=$module/crds/client

gen() { go tool "$1-gen" --go-header-file /dev/null "${@:2}"; }

gen deepcopy --output-file zz_generated.deepcopy.go "$types"

rm -rf crds/client
gen applyconfiguration --output-dir crds/client/applyconfiguration --output-pkg "$client/applyconfiguration" "$types"
gen client --output-dir crds/client --output-pkg "$client" --clientset-name clientset \
	--apply-configuration-package "$client/applyconfiguration" --input-base "$module" --input crds/v1alpha1
gen lister --output-dir crds/client/listers --output-pkg "$client/listers" "$types"
gen informer --output-dir crds/client/informers --output-pkg "$client/informers" --single-directory \
	--versioned-clientset-package "$client/clientset" --listers-package "$client/listers" "$types"

trap 'rm -rf crds/_openapi' EXIT
gen openapi --output-dir crds/_openapi --output-pkg "$module/crds/_openapi" \
	--output-file zz_generated.openapi.go --report-filename /dev/null \
	"$types" k8s.io/api/core/v1 k8s.io/apimachinery/pkg/apis/meta/v1 k8s.io/apimachinery/pkg/api/resource \
	k8s.io/apimachinery/pkg/util/intstr k8s.io/apimachinery/pkg/runtime
go run crds/internal/generator/main.go
