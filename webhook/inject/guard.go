package inject

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

const (
	guardFolder = "guard"
	guardDir    = filesDir + "/" + guardFolder

	envPythonPath = "PYTHONPATH"
	// envOwnPythonPath takes over a PYTHONPATH that comes from a ConfigMap or a Secret.
	envOwnPythonPath = "KVCACHE_OWN_PYTHONPATH"
)

// A launcher puts the guard in front of the PYTHONPATH that the container starts with, and becomes the container's command.
// Setting the variable would hide the image's own, which admission cannot see.
const (
	launcherName  = "kvcache-guard"
	launcherWords = 4
	lostFiles     = launcherName + ": the injected files are empty, since this Pod lacks its annotations; give kubectl debug --keep-annotations"

	shellLauncher = `[ -s ` + guardDir + `/sitecustomize.py ] || echo "` + lostFiles + `" >&2
export PYTHONPATH="` + guardDir + `${PYTHONPATH:+:$PYTHONPATH}"
exec "$@"`
	pythonLauncher = `import os, sys
os.path.getsize("` + guardDir + `/sitecustomize.py") or sys.stderr.write("` + lostFiles + `\n")
os.environ["PYTHONPATH"] = ":".join(filter(None, ["` + guardDir + `", os.environ.get("PYTHONPATH")]))
os.execvp(sys.argv[2], sys.argv[2:])`
)

var (
	pythonProgram = regexp.MustCompile(`^python[\d.]*$`)
	// isolatingOption has Python ignore PYTHONPATH, or sitecustomize.
	isolatingOption = regexp.MustCompile(`^-[bBdiOPqRsuv]*[IES]`)
)

func isPython(word cmdline.Word) bool { return pythonProgram.MatchString(path.Base(word.Text)) }

// removeLauncher lets an injected Pod be read as it was written.
func (in *injection) removeLauncher() {
	if command := in.container.Command; len(command) > launcherWords && command[launcherWords-1] == launcherName {
		in.container.Command = command[launcherWords:]
	}
}

// keepGuardOnPath deals with what on the command line would drop the guard.
func (in *injection) keepGuardOnPath(invocations []*invocation) {
	commands := []*cmdline.Command{in.line.Outer}
	for _, invocation := range invocations {
		commands = append(commands, invocation.command)
	}
	for _, command := range slices.Compact(commands) {
		const detail = "with this option Python does not load the guard, without which "
		if option, found := isolates(command.Words); found && in.engine.server == nil {
			in.warn(in.entryPath(option.Entry), detail+"a late transfer can damage other keys; remove it")
		} else if found {
			in.refuse(field.Invalid(in.entryPath(option.Entry), option.Text, detail+"the engine cannot use the store; remove it"))
		}
	}
	in.line.Outer.PrependTo(envPythonPath, guardDir)
	if script := in.line.Script; script != nil {
		script.PrependTo(envPythonPath, guardDir)
		if script.Unsets(envPythonPath) {
			in.warn(in.entryPath(script.Entry), "the script unsets %s, which the guard needs; set it to %s instead", envPythonPath, guardDir)
		}
	}
}

func isolates(words []cmdline.Word) (option cmdline.Word, found bool) {
	if python := slices.IndexFunc(words, isPython); python >= 0 {
		for _, word := range words[python+1:] {
			if !strings.HasPrefix(word.Text, "-") || word.Text == "-m" || word.Text == "-c" {
				break
			}
			if isolatingOption.MatchString(word.Text) {
				return word, true
			}
		}
	}
	return cmdline.Word{}, false
}

// addGuard comes last, since a launcher moves the words of the command.
func (in *injection) addGuard() {
	in.addGuardFiles()
	settings := guard.Settings{
		Keys: in.target.Scope(), Revision: in.modelRevision, StallSeconds: in.target.StallSeconds(), Connector: in.lateConnector,
		Tenant: in.lateTenant,
	}
	if in.engine.server == nil {
		settings.Keys, settings.Revision = guard.KeysOwn, ""
	} else {
		in.injected.ScopedByModel = new(in.scopesByModel())
	}
	settings.HidesPath = in.putGuardOnPath()
	in.setEnv(corev1.EnvVar{Name: guard.EnvSettings, Value: strings.ReplaceAll(engineJSON(settings), "$", "$$")})
}

// putGuardOnPath reports whether it had to hide the image's PYTHONPATH.
func (in *injection) putGuardOnPath() (hides bool) {
	for i, given := range slices.Backward(in.container.Env) {
		switch own := &in.container.Env[i]; {
		case given.Name != envPythonPath:
			continue
		case given.ValueFrom != nil:
			own.Name = envOwnPythonPath
			in.container.Env = slices.Insert(in.container.Env, i+1, corev1.EnvVar{Name: envPythonPath, Value: guardDir + ":$(" + envOwnPythonPath + ")"})
		case !strings.HasPrefix(given.Value+":", guardDir+":"):
			own.Value = guardDir + ":" + given.Value
			if given.Value == "" {
				own.Value = guardDir
			}
		}
		return in.container.Env[i].Value == guardDir
	}
	if launcher := in.launcher(); launcher != nil {
		in.container.Command = slices.Concat(launcher, []string{launcherName}, in.container.Command)
		return false
	}
	in.offerEnv(corev1.EnvVar{Name: envPythonPath, Value: guardDir})
	return true
}

// launcher picks a program that the image is known to have. An engine's image has a shell, and another client's may not.
func (in *injection) launcher() []string {
	switch command := in.container.Command; {
	case len(command) == 0:
		return nil
	case isPython(in.line.Outer.Words[0]):
		return []string{command[0], "-Sc", pythonLauncher}
	case cmdline.IsShell(in.line.Outer.Words[0]):
		return []string{command[0], "-c", shellLauncher}
	case in.engine.server != nil:
		return []string{"/bin/sh", "-c", shellLauncher}
	}
	return nil
}

// lockedAddress is the leader's, in the form that only the guard can use.
func (in *injection) lockedAddress() string { return guard.Lock + in.target.Address }
