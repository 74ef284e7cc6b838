#!/bin/bash
# Builds and loads the images, installs the chart and runs one suite against it.
#
#   run.sh [e2e|bench|chaos|engines] [TEST FLAGS...]
#   run.sh install                   stop after installing the chart, and keep the cluster
#
#   RUN=regexp          only the tests that match
#   MOONCAKE=0.3.x      the release that most stores and clients run
#   TRACE=file          the requests that bench replays, in place of seeded ones
#   E2E_KEEP=1          keep the cluster, and the objects of failed tests; a running cluster is always reused and kept
#   E2E_CLUSTER=namespace|kind|existing   by default kind where a Docker engine runs, else namespace
#   E2E_ENFORCE_POLICIES=1   enforce NetworkPolicies in every test, and not only in their own
#   E2E_PARALLEL=6      how many tests run at once
#   E2E_LEASE_IMAGE     a Lease-capable Mooncake to use in place of the stand-in; E2E_LEASE_ARCHIVE loads it from a file
#
# An existing cluster is the one in $KUBECONFIG. It needs three workers and E2E_DRIVER; see docs/development/testing.md.
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../cluster/shell.sh"
# shellcheck source=tests/e2e/driver.sh
. "$ROOT/tests/e2e/driver.sh"

suite=${1:-e2e}
case $suite in
e2e | install) package=tests/e2e timeout=50m ;;
bench) package=tests/bench timeout=120m ;;
chaos) package=tests/chaos timeout=0 ;;
engines)
	package=tests/engines timeout=60m
	[[ ${E2E_CLUSTER:=namespace} == namespace ]] || die "the engines run only on the namespace cluster, whose Pods have no route out"
	;;
*) usage "$0" ;;
esac
binary=$ROOT/.cache/$suite.test log=$ROOT/.cache/$suite.log
archives=() skipped=

# image VARIABLE ARGS... exports the name of what `build.sh ARGS` builds, unless the variable names an image already.
image() {
	local archive
	[[ -z ${!1:-} ]] || return 0
	archive=$("$ROOT/tests/images/build.sh" "${@:2}")
	[[ " ${archives[*]} " == *" $archive "* ]] || archives+=("$archive")
	export "$1=$("$ROOT/tests/images/build.sh" ref "$archive")"
}

# install_engines installs those whose tests match.
install_engines() { # REGEXP
	local test engines=()
	for test in VLLM SGLang LMCache; do
		if [[ Test$test =~ $1 || $1 == *"$test"* ]]; then engines+=("${test,,}"); fi
	done
	((${#engines[@]})) || die "RUN matches none of TestVLLM, TestSGLang and TestLMCache"
	E2E_ENGINES=$("$ROOT/tests/engines/runtime/install.sh" "${engines[@]}")
	export E2E_ENGINES
}

compile() { # BINARY PACKAGE
	say "compiling $2"
	(cd "$ROOT" && CGO_ENABLED=0 go test -c -trimpath -vet=off -ldflags '-s -w' -tags "$suite" -o "$1" "./$2")
}

# add_other_stores builds Mooncake's other releases. The earlier wheels exist only for x86-64, so elsewhere their tests are left out.
add_other_stores() {
	if [[ $(uname -m) == x86_64 ]]; then
		image E2E_NEXT_IMAGE store 0.3.14
		image E2E_USUAL_IMAGE store 0.3.13.post1
		image E2E_PREVIOUS_IMAGE store 0.3.12.post1
		image E2E_LEGACY_IMAGE store 0.3.11.post1
	else
		export E2E_USUAL_IMAGE=$E2E_STORE_IMAGE
		skipped='ALongPrompt|WithoutMultiTenancy|OnThePreviousRelease|From0312|WithoutADeregisterRoute|OfAnOldVersion|0314'
		say "Mooncake has no earlier wheels for $(uname -m); leaving out the tests that match $skipped"
	fi
}

build() {
	say "building the images"
	image E2E_OPERATOR_IMAGE operator
	image E2E_STORE_IMAGE store
	image E2E_LEASE_IMAGE standin
	if [[ -n ${E2E_LEASE_ARCHIVE:-} ]]; then archives+=("$E2E_LEASE_ARCHIVE"); fi
	if [[ $suite == e2e ]]; then
		image E2E_NEXT_OPERATOR_IMAGE next-operator
		add_other_stores
	fi
	if [[ $suite == bench ]]; then
		image E2E_NEXT_IMAGE store 0.3.14
		image E2E_USUAL_IMAGE store 0.3.13.post1
	fi
	local wanted=${RUN:-.}
	if [[ $suite == engines ]]; then
		image E2E_ENGINE_IMAGE engine-base
		install_engines "${wanted%%/*}"
	fi
	if [[ $suite == e2e && TestLifecycleFromUpgradeToRemovalAndReinstallation =~ ${wanted%%/*} ]]; then
		export E2E_DIST=$ROOT/.cache/dist
		VERSION=0.0.0-e2e PLATFORMS=$(go env GOOS)/$(go env GOARCH) "$ROOT/tests/images/dist.sh" "$E2E_DIST"
	fi
	if [[ $suite == e2e && TestUpgrade =~ ${wanted%%/*} ]]; then
		local format release
		for format in 1 2; do
			image "E2E_RELEASE_IMAGE_$format" released-operator "$format"
			release=$("$ROOT/tests/release.sh" "$format")
			export "E2E_RELEASE_CHART_$format=$release/manifests/chart"
		done
	fi
	if [[ $suite == e2e && TestHandoverFailsSafe =~ ${wanted%%/*} ]]; then
		export E2E_SUPERVISOR_TESTS=$ROOT/.cache/supervisor
		compile "$E2E_SUPERVISOR_TESTS/tests" cmd/kvcache-supervisor
		(cd "$ROOT" && CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o "$E2E_SUPERVISOR_TESTS/" ./cmd/kvcache-etcd)
	fi
	if [[ $suite == e2e || $suite == engines ]]; then PATH=$("$ROOT/tests/tools.sh" prometheus):$PATH; fi
	# These tests enforce policies, and run where nothing can be fetched.
	if [[ $E2E_CLUSTER == namespace && ($suite == e2e || $suite == engines) ]]; then "$ROOT/tests/cluster/install.sh" policies; fi
	if [[ $suite != chaos ]]; then
		PATH=$ROOT/.cache/plugin:$PATH
		(cd "$ROOT" && CGO_ENABLED=0 go build -trimpath -o .cache/plugin/ ./cmd/kubectl-kvcache)
	fi
	if [[ $suite != install ]]; then
		compile "$binary" "$package"
	fi
}

# An interrupted run, or one with E2E_KEEP, leaves objects and cordons behind.
sweep() {
	local selector=e2e.kvcache-operator.io/suite
	drive exec kubectl uncordon -l '!node-role.kubernetes.io/control-plane' >/dev/null
	drive exec kubectl delete namespaces,kvcachepools,kvcachebackends -l $selector --wait=false >/dev/null
}

# failures gathers the first line of each message of the tests that failed, which lie far apart in a parallel run's log.
failures() { # LOG
	awk '
		/^=== (RUN|CONT|NAME) / { test = $3 }
		/^    [a-z0-9_]+\.go:[0-9]+: / { said[test] = said[test] "\n" substr($0, 1, 500) }
		/^ *--- FAIL: / { print $3 said[$3] }
	' "$1"
}

choose_driver
"$ROOT/tests/needs.sh" "$E2E_CLUSTER"
build
if [[ $suite != install && -z ${E2E_KEEP:-} ]] && ! drive running; then trap 'drive down' EXIT; fi
drive ensure
say "loading the images"
drive load-image "${archives[@]}"

E2E_STABLE_NODE=$(drive exec kubectl get nodes -l '!node-role.kubernetes.io/control-plane' -o 'jsonpath={.items[0].metadata.name}')
export E2E_STABLE_NODE E2E_ROOT=$ROOT
say "installing $E2E_OPERATOR_IMAGE"
drive exec "$ROOT/tests/e2e/install.sh" "$E2E_OPERATOR_IMAGE" "$E2E_STABLE_NODE"
sweep
[[ $suite != install ]] || exit 0

if [[ -n ${E2E_ENFORCE_POLICIES:-} ]]; then drive enforce-policies on; elif [[ $E2E_CLUSTER == namespace ]]; then drive enforce-policies off; fi
say "running $package"
cd "$ROOT/$package"
drive exec "$binary" -test.v -test.run "${RUN:-}" -test.skip "$skipped" -test.parallel "${E2E_PARALLEL:-6}" -test.timeout "$timeout" "${@:2}" |
	tee "$log" || die "$package failed; $log has the whole output"$'\n'"$(failures "$log")"
say "passed"
