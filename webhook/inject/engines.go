package inject

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

// adapter is one value of the engine annotation.
type adapter struct {
	name string
	// server is the program that takes the options. Without one, the command line is left alone.
	server *server
	// connector is the store's, for an engine built on vLLM.
	connector string
	// addOptions edits one command that starts the server.
	addOptions func(*invocation)
	// configure gives the container its files and variables.
	configure func(*injection)
}

var engines = []adapter{
	{"vLLM", vLLMServer, storeConnector, (*invocation).vLLMOptions, (*injection).configureVLLM},
	{"SGLang", sgLangServer, "", (*invocation).sgLangOptions, (*injection).configureSGLang},
	{engineLMCache, vLLMServer, lmCacheConnector, (*invocation).lmCacheOptions, (*injection).configureLMCache},
	{engineAscend, vLLMServer, ascendConnector, (*invocation).ascendOptions, (*injection).configureAscend},
	{"Generic", nil, "", nil, (*injection).configureGeneric},
}

const (
	engineLMCache = "LMCache"
	engineAscend  = "vLLM-Ascend"
)

// server says how to recognise an inference server's command.
type server struct {
	name string
	// commands are a program with its subcommand, or -m with a Python module.
	commands []string
	// blockSizeOption sets the number of tokens in a cache block.
	blockSizeOption string
}

var servers = []*server{vLLMServer, sgLangServer}

// launchers run the command that follows their own options, in the same process or a child of it.
var launchers = regexp.MustCompile(`^(exec|env|command|time|nohup|setsid|nice|ionice|taskset|numactl|stdbuf|timeout|` +
	`tini|dumb-init|sudo|gosu|uv|poetry|conda|micromamba|nsys|opentelemetry-instrument|python[\d.]*)$`)

// mentioners take a command as mere text, even behind a launcher.
var mentioners = []string{"echo", "printf", "grep", "pgrep", "pkill", "killall", "which"}

// match returns the server's own arguments, if words start it. Unless anywhere is true, nothing but a
// launcher may precede it, so that "echo vllm serve" and "pkill -f sglang.launch_server" start nothing.
func (s *server) match(words []cmdline.Word, anywhere bool) (arguments []cmdline.Word, found bool) {
	for i := 0; i+1 < len(words); i++ {
		program := path.Base(words[i].Text)
		if slices.Contains(s.commands, program+" "+words[i+1].Text) {
			return words[i+2:], true
		}
		// A variable in front, as in $PYTHON -m, is taken for a launcher.
		launches := i > 0 || !words[i].Known() || launchers.MatchString(program)
		if !anywhere && (!launches || slices.Contains(mentioners, program)) {
			break
		}
	}
	return nil, false
}

// isScriptFile is true of a program that has to pass its arguments on for them to reach an engine.
func isScriptFile(word cmdline.Word) bool {
	return cmdline.IsShell(word) || strings.HasSuffix(word.Text, ".sh") || strings.HasSuffix(word.Text, ".py")
}
