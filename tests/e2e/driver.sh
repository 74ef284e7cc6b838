# shellcheck shell=bash
# A driver is a program with the commands of tests/cluster/cluster.sh. This picks one.

choose_driver() {
	if [[ -z ${E2E_CLUSTER:-} ]]; then
		if timeout 10 docker info >/dev/null 2>&1; then E2E_CLUSTER=kind; else E2E_CLUSTER=namespace; fi
	fi
	case $E2E_CLUSTER in
	namespace) export E2E_DRIVER=$ROOT/tests/cluster/cluster.sh E2E_DIAL_PODS=1 ;;
	kind) export E2E_DRIVER=$ROOT/tests/cluster/kind.sh ;;
	existing) [[ -n ${KUBECONFIG:-} ]] || die "E2E_CLUSTER=existing needs KUBECONFIG, so that no cluster is used by accident" ;;
	*) die "E2E_CLUSTER is namespace, kind or existing, not $E2E_CLUSTER" ;;
	esac
}

# An existing cluster is neither made nor removed, and its driver only has to load images and inject faults.
drive() {
	case $E2E_CLUSTER/$1 in
	existing/running | existing/ensure | existing/down) ;;
	existing/exec) "${@:2}" ;;
	existing/load-image) (($# == 1)) || "${E2E_DRIVER:?set it to a program that can load-image, or name images that the cluster can pull}" "$@" ;;
	*) "$E2E_DRIVER" "$@" ;;
	esac
}
