# shellcheck shell=bash
# The cluster's addresses. A cluster keeps the family that it was made with.
# shellcheck disable=SC2034 # The other parts of cluster.sh read these.

if [[ -f $STATE/family ]]; then IP_FAMILY=$(<"$STATE/family"); fi
case ${IP_FAMILY:=IPv4} in
IPv4)
	LAN=10.200.0. LAN_BITS=24 PODS=10.244.0.0/16 SERVICES=10.96.0.0/16 API_SERVICE=10.96.0.1 ANYWHERE=0.0.0.0/0
	API=https://${LAN}1:6443
	pod_range() { echo "10.244.$1.0/24"; }
	;;
IPv6)
	LAN=fd00:200:: LAN_BITS=64 PODS=fd00:244::/32 SERVICES=fd00:96::/112 API_SERVICE=fd00:96::1 ANYWHERE=::/0
	API="https://[${LAN}1]:6443"
	pod_range() { echo "fd00:244:$1::/64"; }
	;;
*) die "IP_FAMILY is IPv4 or IPv6, not $IP_FAMILY" ;;
esac
CONTROL_PLANE=${LAN}1

node_ip() { echo "$LAN$((10 + $1))"; }
