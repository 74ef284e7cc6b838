#!/bin/bash
# Starts a cluster, installs the operator, applies the quick-start sample, stores a value and times a failover.
#
#   demo.sh           run it; the cluster stays up afterwards
#   demo.sh down      remove the cluster
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../cluster/shell.sh"
# shellcheck source=tests/e2e/driver.sh
. "$ROOT/tests/e2e/driver.sh"

export STATE=$ROOT/.cache/demo
PATH=$PATH:$K8S/bin:$CACHE/bin
build=$ROOT/tests/images/build.sh

start_cluster() {
	local operator store
	say "building the images; the first build takes a few minutes"
	operator=$("$build" operator)
	store=$("$build" store)
	OPERATOR_IMAGE=$("$build" ref "$operator") STORE_IMAGE=$("$build" ref "$store")
	say "starting a $E2E_CLUSTER cluster"
	drive ensure
	drive load-image "$operator" "$store"
	eval "$(drive env)"
}

install_operator() {
	say "installing the chart"
	helm upgrade --install kvcache-operator "$ROOT/manifests/chart" -n kvcache-system --create-namespace \
		--set-string "image.repository=${OPERATOR_IMAGE%:*},image.tag=${OPERATOR_IMAGE##*:},store.defaultImage=$STORE_IMAGE" >/dev/null
	kubectl -n kvcache-system rollout status deployment/kvcache-operator --timeout 3m >/dev/null
}

await_store() {
	kubectl wait --for condition=Ready --timeout 3m kvcachebackend/dram kvcachepool/shared >/dev/null
	kubectl wait --for condition=Ready --timeout 3m -n team-a kvcachepoolbinding/chat >/dev/null
}

start_client() {
	say "starting a Mooncake client, which gets its settings from the Binding by injection"
	kubectl -n team-a delete pod client --ignore-not-found >/dev/null
	await 60 "the service account of team-a" kubectl -n team-a get serviceaccount default
	kubectl -n team-a run client --image "$STORE_IMAGE" --labels kvcache-operator.io/inject=true \
		--annotations kvcache-operator.io/binding=chat --annotations kvcache-operator.io/engine=Generic \
		--overrides '{"spec": {"terminationGracePeriodSeconds": 0}}' \
		--command -- python3 -c "$(<"$ROOT/tests/e2e/harness/client.py")" >/dev/null
	await 120 "the client" client report
}

client() { kubectl -n team-a exec client -- wget -qO- --post-data "${2:-}" "http://127.0.0.1:8000/$1"; }
client_says() { client "$1" "${3:-}" | jq -e "$2"; }

KEY=greeting-$RANDOM VALUE="hello at $EPOCHSECONDS"

put() {
	await 60 "a put" client_says "put?key=$KEY" '.code == 0' "$VALUE"
	say "put \"$VALUE\" under the domain qwen-72b"
}

get() {
	local got
	got=$(client "get?key=$KEY" | jq -r '.value | @base64d')
	[[ $got == "$VALUE" ]] || die "put \"$VALUE\" and got \"$got\" back"
	say "got \"$got\" back"
}

leader() { kubectl get kvcachebackend dram -o 'jsonpath={.status.leader.pod}'; }
leader_is_not() { [[ $(leader) != @("$1"|"") ]]; }

fail_over() {
	local old started
	old=$(leader)
	client start >/dev/null
	await 60 "the writer" client_says report '.good > 0'
	client reset >/dev/null
	say "deleting the serving leader $old while the client writes every 100 ms"
	kubectl -n kvcache-store delete pod "$old" --wait=false >/dev/null
	await 120 "a new leader" leader_is_not "$old"
	started=$(client report | jq .started)
	await 120 "writes to resume" client_says report ".acknowledged > $started"
	say "$(leader) serves now; the longest gap between good puts was $(client report | jq '.longestGap / 1e8 | round / 10') s"
}

show() {
	echo
	kubectl get kvcache -A
	cat <<-E

		To look around:
		  eval "\$(STATE=${STATE@Q} ${E2E_DRIVER@Q} env)"
		  kubectl -n kvcache-store get pods -o wide
		  kubectl describe kvcachebackend dram
		To remove it all: make demo-down
	E
}

choose_driver
[[ $E2E_CLUSTER != existing ]] || die "the demo makes a cluster of its own: unset E2E_CLUSTER"
case ${1:-} in
down) drive down ;;
"")
	"$ROOT/tests/needs.sh" "$E2E_CLUSTER"
	start_cluster
	install_operator
	say "applying quickstart.yaml: a backend, a pool and a Binding"
	await 60 "the sample to be accepted" kubectl apply -f "$ROOT/manifests/samples/quickstart.yaml"
	await_store
	start_client
	put
	get
	fail_over
	await_store
	say "$(kubectl get kvcachebackend dram -o 'jsonpath=it took over {.status.handover.keys} keys from its predecessor')"
	get
	show
	;;
*) usage "$0" ;;
esac
