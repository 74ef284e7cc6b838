package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

// SupervisorImage is what the operator is given as its own image.
const SupervisorImage = "localhost/kvcache-operator:test"

var crashReport = regexp.MustCompile(`WARNING: DATA RACE|goroutine \d+ \[running\]`)

// Operator is one replica. It keeps its addresses and its log across restarts.
type Operator struct {
	HTTPAddress    string
	WebhookAddress string

	env     *Env
	log     string
	args    []string
	process *process.Process
	stopped bool
}

func (e *Env) newOperator(args []string) *Operator {
	ip := e.NextIP()
	e.mu.Lock()
	defer e.mu.Unlock()
	o := &Operator{
		HTTPAddress:    net.JoinHostPort(ip, "28080"),
		WebhookAddress: net.JoinHostPort(ip, "29443"),
		env:            e,
		log:            filepath.Join(e.dir, fmt.Sprintf("operator-%d.log", len(e.replicas))),
	}
	o.args = slices.Concat([]string{
		"--namespace=" + Namespace, "--store-namespace=" + StoreNamespace, "--supervisor-image=" + SupervisorImage,
		"--http-address=" + o.HTTPAddress, "--webhook-address=" + o.WebhookAddress, "--webhook-hosts=" + ip,
	}, args)
	e.replicas = append(e.replicas, o)
	return o
}

// StartReplica runs one more replica until the test ends, and waits until it is ready. No webhook points at it.
func (e *Env) StartReplica(tb testing.TB, args ...string) *Operator {
	tb.Helper()
	o := e.LaunchReplica(tb, args...)
	Must(tb, o.awaitReady())
	return o
}

// LaunchReplica is StartReplica without the wait.
func (e *Env) LaunchReplica(tb testing.TB, args ...string) *Operator {
	tb.Helper()
	o := e.newOperator(args)
	Must(tb, o.launch())
	tb.Cleanup(func() { o.Stop(tb) })
	return o
}

func (o *Operator) start(args ...string) error {
	if err := o.launch(args...); err != nil {
		return err
	}
	return o.awaitReady()
}

func (o *Operator) launch(args ...string) (err error) {
	args = slices.Concat([]string{"--kubeconfig=" + o.env.operatorKubeconfig}, o.args, args)
	o.process, err = process.Start(o.log, o.env.binary, args...)
	o.stopped = err != nil
	return err
}

func (o *Operator) awaitReady() error {
	return o.process.WaitUntil(2*Timeout, func(ctx context.Context) error {
		if _, err := o.Get(ctx, "/readyz"); err != nil || o != o.env.Operator {
			return err
		}
		return o.env.webhooksInForce(ctx)
	})
}

// Start runs a stopped replica again, with extra flags for this run, and waits until it is ready.
func (o *Operator) Start(tb testing.TB, args ...string) {
	tb.Helper()
	if !o.stopped {
		tb.Fatal("the operator is already running")
	}
	Must(tb, o.start(args...))
	if len(args) > 0 {
		tb.Cleanup(func() { o.Stop(tb) })
	}
}

// Stop sends SIGTERM and requires a clean exit. The main replica is started again when the test ends.
func (o *Operator) Stop(tb testing.TB) {
	tb.Helper()
	if o.stopped {
		return
	}
	o.restoreAfter(tb)
	if err := o.process.Terminate(Timeout); err != nil {
		tb.Errorf("the operator did not shut down cleanly: %v\n%s", err, o.process.Tail(20))
	}
}

// Kill sends SIGKILL, so the replica's Lease runs out instead of being released.
func (o *Operator) Kill(tb testing.TB) {
	o.restoreAfter(tb)
	o.process.Kill()
}

// Restart is Stop, then Start.
func (o *Operator) Restart(tb testing.TB, args ...string) {
	tb.Helper()
	o.Stop(tb)
	o.Start(tb, args...)
}

func (o *Operator) restoreAfter(tb testing.TB) {
	o.stopped = true
	tb.Cleanup(func() {
		if o.stopped && o == o.env.Operator {
			o.Start(tb)
		}
	})
}

// PID is the id of the current process.
func (o *Operator) PID() int { return o.process.PID() }

// Log is what the replica has printed, in all its runs.
func (o *Operator) Log() string { return o.process.Log() }

// Get fetches a path from the replica's HTTP port. Any status but 200 is an error.
func (o *Operator) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+o.HTTPAddress+path, nil)
	if err != nil {
		return "", err
	}
	client := http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Metrics scrapes the replica.
func (o *Operator) Metrics(tb testing.TB) map[string]*dto.MetricFamily {
	tb.Helper()
	text, err := o.Get(context.Background(), "/metrics")
	Must(tb, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	Must(tb, err)
	return families
}

// Active reports whether the replica runs the handlers.
func (o *Operator) Active(tb testing.TB) bool {
	tb.Helper()
	return o.Metrics(tb)["kvcache_operator_elected"].GetMetric()[0].GetGauge().GetValue() == 1
}

// AwaitActive waits until the replica has won the operator's Lease.
func (o *Operator) AwaitActive(tb testing.TB) {
	tb.Helper()
	Eventually(tb, "the replica to become active", func() error {
		if !o.Active(tb) {
			return errors.New("it stands by")
		}
		return nil
	})
}

// finish ends the replica for good and reports what went wrong in any of its runs.
func (o *Operator) finish() error {
	if o.process == nil {
		return nil
	}
	var faults []error
	if !o.stopped {
		if err := o.process.Terminate(Timeout); err != nil {
			faults = append(faults, fmt.Errorf("the operator did not exit cleanly: %w", err))
		}
	}
	log := o.Log()
	if found := crashReport.FindStringIndex(log); found != nil {
		faults = append(faults, fmt.Errorf("the operator raced or panicked:\n%s", log[max(0, found[0]-300):min(len(log), found[1]+4000)]))
	}
	return errors.Join(faults...)
}
