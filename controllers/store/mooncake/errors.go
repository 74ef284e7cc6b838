package mooncake

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"unicode"
)

// The ways in which a request fails. Match them with errors.Is.
var (
	ErrUnreachable    = errors.New("no answer")
	ErrRedirected     = errors.New("redirects are not followed")
	ErrTooLarge       = errors.New("the answer is too large")
	ErrMalformed      = errors.New("the answer is not a Mooncake master's")
	ErrNotServing     = errors.New("the master is not serving")
	ErrUnsupported    = errors.New("this Mooncake version has no such route")
	ErrLedgerOff      = errors.New("the master runs without multi-tenancy")
	ErrTenantUnknown  = errors.New("the tenant is not registered")
	ErrTenantNotEmpty = errors.New("the tenant still holds keys")
	ErrPolicyReadOnly = errors.New("the master cannot write its quota policy file")
	ErrRefused        = errors.New("the master refused the request")
	// ErrInvalidTenant is returned before anything is sent.
	ErrInvalidTenant = errors.New("not a tenant id that is safe to send")
)

// Mooncake's own error codes.
const (
	codeNotFound       = -704
	codeUnavailable    = -1011
	codePersistFailed  = -1503
	codeTenantNotEmpty = -1702
)

const maxQuotedRunes = 200

// parseRefusal classifies an answer other than 200.
func parseRefusal(status int, body io.Reader) error {
	var refusal struct {
		Code    int    `json:"error_code"`
		Message string `json:"error_message"`
	}
	if err := json.NewDecoder(body).Decode(&refusal); err != nil || refusal.Message == "" {
		refusal.Message = http.StatusText(status)
	}
	return fmt.Errorf("%w (HTTP %d %s)", refusalKind(status, refusal.Code), status, printable(refusal.Message))
}

func refusalKind(status, code int) error {
	switch {
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		return ErrRedirected
	case status == http.StatusServiceUnavailable:
		return ErrNotServing
	case code == codeUnavailable:
		return ErrLedgerOff
	case code == codeNotFound:
		return ErrTenantUnknown
	case code == codeTenantNotEmpty:
		return ErrTenantNotEmpty
	case code == codePersistFailed:
		return ErrPolicyReadOnly
	case status == http.StatusNotFound && code == 0:
		return ErrUnsupported
	default:
		return ErrRefused
	}
}

func unreachable(err error) error {
	var network net.Error
	if errors.As(err, &network) && network.Timeout() {
		return fmt.Errorf("%w: timed out", ErrUnreachable)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, cause(err))
}

// cause strips the wrappers that name a local port or a resolver. They differ
// from one attempt to the next and would make a steady fault look like news.
func cause(err error) error {
	var (
		lookup    *net.DNSError
		operation *net.OpError
		request   *url.Error
	)
	switch {
	case errors.As(err, &lookup) && lookup.IsNotFound:
		return errors.New("no such host")
	case errors.As(err, &lookup):
		return errors.New("the name lookup failed")
	case errors.As(err, &operation):
		return operation.Err
	case errors.As(err, &request):
		return errors.New(printable(request.Err.Error()))
	default:
		return err
	}
}

// printable makes a peer's text fit for a log line or a condition.
func printable(text string) string {
	return fmt.Sprintf("%.*s", maxQuotedRunes, strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
}
