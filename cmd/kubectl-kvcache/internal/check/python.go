package check

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// marker starts each line that a program prints for us, and ends its command line.
const marker = "kvcache-check"

// maxOutput bounds what is taken from one container.
const maxOutput = 16 << 20

// runPython runs a program in the engine's container and returns what it printed, even after an error. The program and its
// input go through stdin, since a command line is logged and the input names the tenant.
func runPython[Line any](ctx context.Context, c Checker, pod *corev1.Pod, program string, input []byte) ([]Line, error) {
	container, python := containerOf(pod), "python3"
	if len(container.Command) > 0 && strings.HasPrefix(path.Base(container.Command[0]), "python") {
		python = container.Command[0]
	}
	executor, err := c.executor(pod, &corev1.PodExecOptions{
		Container: container.Name, Stdin: true, Stdout: true,
		Command: []string{python, "-Bc", "import json, sys; exec(json.loads(sys.stdin.readline()))", marker},
	})
	if err != nil {
		return nil, err
	}
	source, _ := json.Marshal(program) // It is a string.
	stdin := bytes.NewReader(bytes.Join([][]byte{source, input, nil}, []byte("\n")))
	output, stdout := io.Pipe()
	defer output.Close()
	go func() {
		stdout.CloseWithError(executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout}))
	}()
	var lines []Line
	scanner := bufio.NewScanner(io.LimitReader(output, maxOutput))
	for scanner.Buffer(nil, maxOutput); scanner.Scan(); {
		var line Line
		if text, ours := bytes.CutPrefix(scanner.Bytes(), []byte(marker+":")); ours && json.Unmarshal(text, &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines, scanner.Err()
}

// executor speaks the protocols of kubectl exec.
func (c Checker) executor(pod *corev1.Pod, options *corev1.PodExecOptions) (remotecommand.Executor, error) {
	url := c.Kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	websocket, websocketErr := remotecommand.NewWebSocketExecutor(c.Config, http.MethodGet, url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, url)
	if err := errors.Join(websocketErr, spdyErr); err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}
