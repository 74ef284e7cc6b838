package harness

import (
	"fmt"
	"testing"
	"time"
)

// Writer puts a checksummed 4 KiB value every 100 ms from a client's Pod, and reads earlier ones back.
type Writer struct{ client *Client }

// Report covers the time since the writer started or was last reset.
type Report struct {
	// Good and Failed count puts, and LastCode is the store's answer to the last failed one.
	Good     int `json:"good"`
	Failed   int `json:"failed"`
	LastCode int `json:"lastCode"`
	// LongestGap is between two good puts, or from the last one until now.
	LongestGap time.Duration `json:"longestGap"`
	// LongestReadGap is the same for hits on the newest value, once Read has been called.
	LongestReadGap time.Duration `json:"longestReadGap"`
	// Hits counts reads of the right bytes. Wrong counts reads of any others, and is never reset.
	Hits  int `json:"hits"`
	Wrong int `json:"wrong"`
	// Started and Acknowledged number the last put that began and the last that succeeded.
	Started      int `json:"started"`
	Acknowledged int `json:"acknowledged"`
}

// StartWriter returns once writes succeed. A client has one writer, which runs as long as the client does.
// When the test ends, a read of wrong bytes fails it.
func (c *Client) StartWriter(t testing.TB) *Writer {
	t.Helper()
	c.mustCall(t, "/start", "", nil)
	writer := &Writer{client: c}
	t.Cleanup(func() {
		if report := writer.Report(t); report.Wrong > 0 {
			t.Errorf("%s read wrong bytes %d times", c.Pod.Name, report.Wrong)
		}
	})
	writer.WaitWriting(t)
	writer.Reset(t)
	return writer
}

// Report returns the figures so far.
func (w *Writer) Report(t testing.TB) Report {
	t.Helper()
	return w.client.mustCall(t, "/report", "", nil).Report
}

// Reset starts a new period of measurement.
func (w *Writer) Reset(t testing.TB) {
	t.Helper()
	w.client.mustCall(t, "/reset", "", nil)
}

// WaitWriting waits until a put that began after this call has succeeded. After a fault, wait for the
// new leader first, since the old one may serve a little longer.
func (w *Writer) WaitWriting(t testing.TB) Report {
	t.Helper()
	report := w.Report(t)
	started := report.Started
	Within(t, 2*Patience, "a good put from "+w.client.Pod.Name, func() error {
		if report = w.Report(t); report.Acknowledged <= started {
			return fmt.Errorf("%d puts failed, the last with %d", report.Failed, report.LastCode)
		}
		return nil
	})
	return report
}

// Read adds a reader that does not wait for the puts.
func (w *Writer) Read(t testing.TB) {
	t.Helper()
	w.client.mustCall(t, "/read", "", nil)
}

// Churn adds puts, removals and checked reads of 33 MiB of keys, some hundred a second, for as long as the client runs.
func (w *Writer) Churn(t testing.TB) {
	t.Helper()
	w.client.mustCall(t, "/churn", "", nil)
}
