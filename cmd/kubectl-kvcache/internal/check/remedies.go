package check

import (
	"cmp"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The steps of a check. Those from import to done are named by probe.py.
const (
	stepStart    = "start"
	stepSettings = "settings"
	stepExec     = "exec"
	stepImport   = "import"
	stepReach    = "reach"
	stepConnect  = "connect"
	stepPlace    = "place"
	stepCompare  = "compare"
	stepDone     = "done"
	stepMeasure  = "measure"
	stepGuard    = "guard"
)

const (
	remedyAgain    = "run the check again; if it fails alike, have an administrator read kubectl kvcache status"
	remedyReplace  = "replace the Pod"
	remedyOperator = "have an administrator see that the operator runs, and is no older than this plugin"
	remedyStart    = "run it again if the image was still being pulled; else give --image one with Mooncake's client that this namespace can pull, or check an engine as pod/NAME"
	remedyMember   = "see that the member's Pod and node are well, and that no NetworkPolicy or firewall closes its ports 15000 to 17000 to this namespace"
	remedyLeader   = "have an administrator see in kubectl kvcache status that a leader serves; else look for a NetworkPolicy that keeps this namespace from it or from DNS"
	remedyVersions = "give the engine and the store the same release of Mooncake; if they have it, the leader is changing, so run the check again"
	remedyRoom     = "have an administrator see in kubectl kvcache status that members are mounted, and that the Binding has a grant"
)

type cause struct{ meaning, remedy string }

// causes has Mooncake's error codes.
var causes = map[int]cause{
	-200:  {"no member has room", remedyRoom},
	-704:  {"the value was gone at once", "the cache evicts faster than it is read; raise the Binding's ceiling, or add memory"},
	-707:  {"the transfer outlasted its lease", remedyMember},
	-800:  {"the transfer failed", remedyMember},
	-900:  {"the leader did not take the call", remedyVersions},
	-901:  {"the leader did not answer in time", remedyLeader},
	-1010: {"the leader takes no such call now", "a leader that has crashed takes no writes for 60 s; run the check again"},
	-1700: {"the domain is at its grant, and nothing could be evicted", remedyRoom},
	-1701: {"the store does not know the tenant", "replace the Pod if the domain has had a new tenant since; else read the Binding's conditions"},
}

var stepRemedies = map[string]string{
	stepExec:    "the check needs the right to create pods/exec, and python3 on the container's PATH",
	stepImport:  "use an image that has the package mooncake-transfer-engine and the libraries that it needs",
	stepReach:   remedyLeader,
	stepConnect: remedyVersions,
	stepCompare: "take the engines off this cache, and send kubectl kvcache report to the project",
	stepDone:    remedyAgain,
}

func (r *Report) failureOf(last progress) Failure {
	known := causes[last.Code]
	failure := Failure{Step: last.Step, Message: last.Words, Remedy: cmp.Or(stepRemedies[last.Step], known.remedy, remedyMember)}
	switch {
	case !last.Failed:
		failure.Message = "it did not end in time"
	case last.Code != 0:
		failure.Message = fmt.Sprintf("%s (Mooncake's code %d)", cmp.Or(known.meaning, "it failed"), last.Code)
	case last.Step == stepCompare:
		failure.Message = "the value came back with other bytes"
	}
	if failure.Remedy == remedyVersions {
		failure.Message += fmt.Sprintf("; the client is %s and the store %s", cmp.Or(r.ClientVersion, "unknown"), cmp.Or(r.StoreVersion, "unknown"))
	}
	if last.Step == stepDone {
		failure.Step = stepMeasure
	}
	return failure
}

func remedyOfRefusal(err error) string {
	required, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueRequired)
	switch {
	case required.Field == "spec.containers[0].image":
		return remedyOperator
	case apierrors.IsForbidden(err):
		return "the check needs the right to create and delete Pods, and room for a small one in the namespace's ResourceQuota"
	case refused(err):
		return "name a Binding that this namespace may use, and do what the message says"
	}
	return remedyOperator
}
