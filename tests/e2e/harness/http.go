package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// requestTimeout is how long a Pod may stay silent before it counts as unreachable.
const requestTimeout = 2 * time.Second

// podClient follows no proxy variable and keeps no connection to an address that another Pod may get.
var podClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Response is a Pod's answer, whatever its status.
type Response struct {
	Status int
	Body   []byte
}

// Request sends HTTP to a Pod: directly where the tests run on the Pod network, else through the API server.
func (e *Env) Request(ctx context.Context, pod corev1.Pod, port int, method, path string, body []byte) (Response, error) {
	if pod.Status.PodIP == "" {
		return Response{}, fmt.Errorf("the Pod %s has no address", pod.Name)
	}
	client, base := podClient, &url.URL{Scheme: "http", Host: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))}
	if !e.dialPods {
		api, ok := e.Kube.CoreV1().RESTClient().(*rest.RESTClient)
		if !ok {
			return Response{}, errors.New("the API client cannot proxy")
		}
		client = api.Client
		base = api.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name + ":" + strconv.Itoa(port)).SubResource("proxy").URL()
		base.RawQuery = ""
	}
	request, err := http.NewRequestWithContext(ctx, method, base.String()+path, bytes.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	if json.Valid(body) {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return Response{Status: response.StatusCode, Body: answer}, err
}
