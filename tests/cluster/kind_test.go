package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These stand in for kind and Docker. A node is a folder, and each of its rules a file.
var standIns = map[string]string{
	"kind": `echo "$*" >>"$WORLD/calls"
case "$1 $2" in
"get clusters") [ ! -d "$WORLD/nodes" ] || echo kvcache-state ;;
"get nodes") ls "$WORLD/nodes" ;;
"create cluster") mkdir -p "$WORLD/nodes/a" "$WORLD/nodes/b" && [ -z "$BROKEN" ] ;;
"delete cluster") rm -r "$WORLD/nodes" ;;
"export logs") cp -r "$WORLD/nodes" "$5" ;;
esac`,
	"docker": `[ "$2" != -i ] || shift
cd "$WORLD/nodes/$2" || exit
case "$3 $6" in
"iptables -C") [ -e "rule-$5" ] ;;
"iptables -I") mkdir "rule-$5" ;;
"iptables -D") rmdir "rule-$5" ;;
*) "$3" "${4##*/}" ;;
esac`,
}

type world struct {
	*testing.T
	dir string
}

func newWorld(t *testing.T) world {
	w := world{t, t.TempDir()}
	script, err := os.ReadFile("kind.sh")
	shell, _ := os.ReadFile("shell.sh")
	if err != nil {
		t.Fatal(err)
	}
	w.write("tests/cluster/kind.sh", string(script))
	w.write("tests/cluster/shell.sh", string(shell))
	w.write("tests/tools.sh", "#!/bin/sh\n")
	for name, program := range standIns {
		w.write("bin/"+name, "#!/bin/sh\n"+program+"\n")
	}
	return w
}

func (w world) write(name, text string) {
	path := filepath.Join(w.dir, name)
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		w.Fatal(err)
	}
}

func (w world) shell(line string) string {
	w.Helper()
	command := exec.Command("bash", "-ec", `kind.sh() { tests/cluster/kind.sh "$@"; }; `+line)
	command.Dir, command.Env = w.dir, append(os.Environ(), "WORLD="+w.dir, "KVCACHE_CACHE="+w.dir, "STATE="+w.dir+"/state")
	output, err := command.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", line, err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestKindHealsACutNodeAndLeavesAHealthyOne(t *testing.T) {
	w := newWorld(t)
	if rules := w.shell("kind.sh ensure; kind.sh heal-node a; kind.sh cut-node a; kind.sh cut-node a; ls nodes/a"); rules != "rule-mangle\nrule-raw" {
		t.Errorf("a cut node has %q", rules)
	}
	if rules := w.shell("kind.sh ensure; ls nodes/a"); rules != "" {
		t.Errorf("after ensure it has %q", rules)
	}
}

func TestKindLoadsAnImageOnlyWhenItHasChanged(t *testing.T) {
	const load = "tar -cf image.tar manifest.json; kind.sh load-image image.tar; "
	if loads := newWorld(t).shell("kind.sh ensure; echo 1 >manifest.json; " + load + load + "echo 2 >manifest.json; " + load + "grep -c ^load calls"); loads != "4" {
		t.Errorf("two images took %s loads into two nodes", loads)
	}
}

func TestKindKeepsTheLogsOfAClusterThatFailed(t *testing.T) {
	if got := newWorld(t).shell("BROKEN=1 kind.sh ensure || { test ! -e nodes; ls state.logs; }"); !strings.HasSuffix(got, "state.logs\na\nb") {
		t.Errorf("got %q", got)
	}
}
