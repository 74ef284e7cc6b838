// Package mooncake is a client for the admin port of a Mooncake master, and for the operator's routes on a member.
//
// The port may belong to someone else's store, so the client bounds every
// answer in size and time, follows no redirect and uses no proxy.
package mooncake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
)

// Module provides the admin Client.
var Module = fx.Module("mooncake", fx.Provide(NewClient))

const (
	dialTimeout    = 2 * time.Second
	requestTimeout = 10 * time.Second

	// A listing of 1,000 segments or tenants is under half a megabyte.
	maxListingBytes = 8 << 20
	maxAnswerBytes  = 64 << 10
	maxHeaderBytes  = 16 << 10
)

// Client talks to any number of masters. Each method takes the host:port of
// an admin port. It is safe for concurrent use.
type Client struct {
	http     *http.Client
	requests *requestMetrics
}

// NewClient returns a Client whose request metrics are in registry.
func NewClient(registry prometheus.Registerer) *Client {
	return &Client{
		requests: newRequestMetrics(registry),
		http: &http.Client{
			Timeout:       requestTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext:            (&net.Dialer{Timeout: dialTimeout}).DialContext,
				DisableCompression:     true,
				MaxResponseHeaderBytes: maxHeaderBytes,
				MaxIdleConnsPerHost:    2,
				// Shorter than the idle poll, so that a settled store holds no connection.
				IdleConnTimeout: 3 * time.Second,
				ReadBufferSize:  1 << 10,
				WriteBufferSize: 1 << 10,
			},
		},
	}
}

// CloseIdleConnections drops the connections that are kept for reuse.
func (c *Client) CloseIdleConnections() { c.http.CloseIdleConnections() }

type request struct {
	method, address, path string
	query                 url.Values
	body                  []byte
	limit                 int64
}

// call sends the request and parses the body of a 200 answer.
func call[T any](ctx context.Context, c *Client, req request, parse func(io.Reader) (T, error)) (T, error) {
	start := time.Now()
	value, err := exchange(ctx, c.http, req, parse)
	c.requests.observe(req, err, time.Since(start))
	if err != nil {
		var zero T
		return zero, fmt.Errorf("%s %s on %s: %w", req.method, req.path, req.address, err)
	}
	return value, nil
}

func exchange[T any](ctx context.Context, client *http.Client, req request, parse func(io.Reader) (T, error)) (T, error) {
	var zero T
	target := url.URL{Scheme: "http", Host: req.address, Path: req.path, RawQuery: req.query.Encode()}
	outgoing, err := http.NewRequestWithContext(ctx, req.method, target.String(), bytes.NewReader(req.body))
	if err != nil {
		return zero, unreachable(err)
	}
	if req.body != nil {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	answer, err := client.Do(outgoing)
	if err != nil {
		return zero, unreachable(err)
	}
	defer func() { _ = answer.Body.Close() }()

	if answer.StatusCode != http.StatusOK {
		return zero, parseRefusal(answer.StatusCode, io.LimitReader(answer.Body, maxAnswerBytes))
	}
	body := &io.LimitedReader{R: answer.Body, N: req.limit + 1}
	value, err := parse(body)
	if body.N == 0 {
		return zero, fmt.Errorf("%w: over %d bytes", ErrTooLarge, req.limit)
	}
	if errors.Is(err, ErrTooLarge) {
		return zero, err
	}
	if err != nil {
		return zero, fmt.Errorf("%w: %s", ErrMalformed, printable(cause(err).Error()))
	}
	return value, nil
}
