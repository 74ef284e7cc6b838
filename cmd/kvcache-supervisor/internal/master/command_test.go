package master

import (
	"strings"
	"testing"
)

func TestPortsAreReadAsTheMasterReadsThem(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                      "50051 :9003",
		"-rpc_port=1 --metrics_port=2":          "1 :2",
		"-rpc-port 1 -metrics_host ::1":         "1 [::1]:9003",
		"-rpc_port=1 -rpc_port=3 -x_rpc_port=4": "3 :9003",
		"-cluster_id rpc_port -metrics_port_more=5": "50051 :9003",
	} {
		command, err := ParseCommand(strings.Fields("mooncake_master " + flags))
		if got := command.RPCPort + " " + command.AdminAddress; err != nil || got != want {
			t.Errorf("%q gave %q, %v; want %q", flags, got, err, want)
		}
	}
}

func TestAnUnusableCommandIsRefusedWithItsFault(t *testing.T) {
	for argv, want := range map[string]string{
		"":                      "no master command",
		"m -rpc_port=0":         `-rpc_port is "0"`,
		"m -rpc_port":           `-rpc_port is ""`,
		"m -metrics_port=65536": `-metrics_port is "65536"`,
		"m -- -v=1":             "contain --",
	} {
		if _, err := ParseCommand(strings.Fields(argv)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", argv, err, want)
		}
	}
}
