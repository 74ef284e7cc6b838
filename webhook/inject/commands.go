package inject

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const skipRemedy = "annotate the Pod with " + v1alpha1.AnnotationArguments + ": Skip and give the engine its options yourself"

// editCommandLine puts the engine's options on each command that starts it.
func (in *injection) editCommandLine() {
	var invocations []*invocation
	if in.engine.server == nil {
		in.checkGeneric()
	} else {
		in.checkVersion()
		invocations = in.editInvocations()
	}
	in.keepGuardOnPath(invocations)
	if err := in.line.Write(); err != nil {
		in.refuse(field.Invalid(in.path.Child("args"), field.OmitValueType{}, fmt.Sprintf("%v; %s", err, skipRemedy)))
	}
}

func (in *injection) editInvocations() []*invocation {
	invocations := in.find(in.engine.server)
	if other := in.otherServer(); other != nil && len(invocations) == 0 {
		in.refuse(field.Invalid(AnnotationPath(v1alpha1.AnnotationEngine), in.engine.name,
			fmt.Sprintf("the container starts %s; set the annotation to that", other.name)))
		return nil
	}
	if in.skipArguments {
		in.checkSkipped(invocations)
		return invocations
	}
	if len(invocations) == 0 {
		invocations = in.assumeEngine()
	}
	for _, invocation := range invocations {
		in.engine.addOptions(invocation)
	}
	return invocations
}

// find returns the commands that are seen to start a server.
func (in *injection) find(s *server) []*invocation {
	outer, script := in.line.Outer, in.line.Script
	beforeScript := outer.Words
	if script != nil {
		beforeScript = outer.Words[:script.Entry]
	}
	if arguments, found := s.match(beforeScript, true); found {
		return []*invocation{in.newInvocation(outer, outer.Words[len(beforeScript)-len(arguments):])}
	}
	if script == nil {
		return nil
	}
	var invocations []*invocation
	for _, command := range script.Commands {
		if arguments, found := s.match(command.Words, false); found {
			invocations = append(invocations, in.newInvocation(command, arguments))
		}
	}
	return invocations
}

// otherServer returns a server that the container starts and the engine annotation does not name.
func (in *injection) otherServer() *server {
	for _, s := range servers {
		if s != in.engine.server && len(in.find(s)) > 0 {
			return s
		}
	}
	return nil
}

// assumeEngine decides about a command line on which no engine is seen. It returns the container's
// own command if words added to that may still reach one.
func (in *injection) assumeEngine() []*invocation {
	outer, script, name := in.line.Outer, in.line.Script, in.engine.server.name
	arguments := outer.Words
	switch joinsRay, _ := in.joinsRay(); {
	case joinsRay:
		in.leaveConnectorToGuard()
		return nil
	case len(outer.Words) == 0:
		in.refuse(field.Required(in.path.Child("args"),
			"added arguments would replace the image's default ones; give the engine's command line in command or args, or "+skipRemedy))
		return nil
	case script != nil && script.Forwards:
		in.warn(in.entryPath(script.Entry), `the script is not seen to start %s, so its options go to "$@"; make sure that they reach it`, name)
		arguments = outer.Words[script.Entry+2:]
	case script != nil && script.Err != nil:
		in.refuse(field.Invalid(in.entryPath(script.Entry), field.OmitValueType{}, fmt.Sprintf("the script cannot be parsed: %v; correct it, or %s", script.Err, skipRemedy)))
		return nil
	case script != nil:
		in.refuse(field.Invalid(in.entryPath(script.Entry), field.OmitValueType{}, fmt.Sprintf(
			`no command of the script starts %s; start it there, as in "%s", or %s`, name, in.engine.server.commands[0], skipRemedy)))
		return nil
	case len(in.container.Command) > 0 || isScriptFile(outer.Words[0]):
		in.warn(in.entryPath(0), `%.40q is not seen to start %s, and may drop the added arguments; have it pass them on, as with "$@", or %s`,
			outer.Words[0], name, skipRemedy)
	default:
		// The image's entrypoint is the server, with or without its subcommand.
		if arguments[0].Text == "serve" {
			arguments = arguments[1:]
		}
	}
	return []*invocation{in.newInvocation(outer, arguments)}
}

// checkSkipped names what the Pod and its Binding ask for that a command line left alone may not give.
func (in *injection) checkSkipped(invocations []*invocation) {
	if _, head := in.joinsRay(); head && len(invocations) == 0 && in.engine.connector != "" {
		in.warn(AnnotationPath(v1alpha1.AnnotationArguments), "under Skip, Ray Serve's engines use no cache unless their engine_kwargs name %s; "+
			"remove the annotation and it will be added", in.engine.connector)
	}
	for _, invocation := range invocations {
		for _, need := range invocation.shape() {
			if given, found := invocation.last(need.name); found && given.Value().Known() && !need.agrees(given.Value().Text) {
				in.warn(in.entryPath(given.Word.Entry), "%s is %.40q, and the Binding's other engines use %s; make them agree", need.name, given.Value(), need.value)
			}
		}
	}
}

// checkGeneric notices a known server under the engine that adds no options.
func (in *injection) checkGeneric() {
	if other := in.otherServer(); other != nil && !in.skipArguments {
		in.warn(AnnotationPath(v1alpha1.AnnotationEngine), "the container starts %s, which gets no options under Generic; set the annotation to %[1]s", other.name)
	}
	if in.modelRevision != "" {
		in.warn(AnnotationPath(v1alpha1.AnnotationModelRevision), "has no effect, since a Generic client names its own keys; put the revision in those names")
	}
}

// entryPath locates a string of the whole command line.
func (in *injection) entryPath(i int) *field.Path {
	if commandWords := len(in.container.Command); i >= commandWords {
		return in.path.Child("args").Index(i - commandWords)
	}
	return in.path.Child("command").Index(i)
}
