// Package probe is a minimal HTTP client for tests of the running server. Unlike
// the SDKs it never retries or rejoins, so it hides no fault.
package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"hearth/api"
	"hearth/test/binary"
)

// Object is a JSON object in a request.
type Object = map[string]any

// Client calls one Hearth. It is safe for concurrent use.
type Client struct {
	*binary.Server
	HTTPClient *http.Client
}

// New returns a client with its own connection pool. A request that takes
// longer than timeout, including its response body, fails.
func New(server *binary.Server, timeout time.Duration) *Client {
	return &Client{server, &http.Client{Timeout: timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}}
}

// APIError is a response with status 400 or above and a valid problem body.
type APIError struct {
	api.Problem
	RetryAfter string
}

func (e *APIError) Error() string { return fmt.Sprintf("%d %s: %s", e.Status, e.Code, e.Detail) }

// ErrorCode returns the code of the APIError in err, or "".
func ErrorCode(err error) string {
	if apiError, ok := errors.AsType[*APIError](err); ok {
		return apiError.Code
	}
	return ""
}

// SendRequest sends a request to route, such as "GET /status". body is a string, a reader, or
// a value to encode; headers alternates names and values. For a status of 400 or
// above it returns the result of ParseAPIError.
func (c *Client) SendRequest(ctx context.Context, route string, body any, headers ...string) (*http.Response, error) {
	var payload io.Reader
	switch body := body.(type) {
	case nil:
	case string:
		payload = strings.NewReader(body)
	case io.Reader:
		payload = body
	default:
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		payload = bytes.NewReader(data)
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, payload)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.HTTPClient.Do(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	return nil, ParseAPIError(response)
}

// ParseAPIError reads and closes response. It returns an *APIError if the body is a valid problem.
func ParseAPIError(response *http.Response) error {
	data, err := readBody(response)
	apiError := &APIError{RetryAfter: response.Header.Get("Retry-After")}
	if err != nil || json.Unmarshal(data, &apiError.Problem) != nil || apiError.Status != response.StatusCode || apiError.Code == "" {
		return errors.Join(fmt.Errorf("response %s has no valid problem body: %.200q", response.Status, data), err)
	}
	if apiError.RetryAfter == "" && (apiError.Status == http.StatusTooManyRequests || apiError.Status == http.StatusServiceUnavailable) {
		return fmt.Errorf("response has no Retry-After header: %s", apiError.Error())
	}
	return apiError
}

func readBody(response *http.Response) ([]byte, error) {
	data, err := io.ReadAll(response.Body)
	return data, errors.Join(err, response.Body.Close())
}

// DoRequest calls SendRequest and returns the response body.
func (c *Client) DoRequest(route string, body any, headers ...string) ([]byte, error) {
	response, err := c.SendRequest(context.Background(), route, body, headers...)
	if err != nil {
		return nil, err
	}
	return readBody(response)
}

// DoJSON calls DoRequest and decodes the response body.
func DoJSON[T any](client *Client, route string, body any) (result T, err error) {
	data, err := client.DoRequest(route, body)
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	return result, err
}

// FetchStatus reads /status.
func (c *Client) FetchStatus() (api.Status, error) { return DoJSON[api.Status](c, "GET /status", nil) }

// FetchMetrics reads /metrics, and sums each name over its labels.
func (c *Client) FetchMetrics() (map[string]float64, error) {
	data, err := c.DoRequest("GET /metrics", nil)
	sums := map[string]float64{}
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(line)
		if value, err := strconv.ParseFloat(fields[len(fields)-1], 64); err == nil && fields[0] != "#" {
			name, _, _ := strings.Cut(fields[0], "{")
			sums[name] += value
		}
	}
	return sums, err
}

// WaitUntil polls condition and reports whether it became true within timeout.
func WaitUntil(timeout time.Duration, condition func() bool) bool {
	startTime := time.Now()
	for !condition() {
		if time.Since(startTime) > timeout {
			return false
		}
		time.Sleep(min(10*time.Millisecond+time.Since(startTime)/10, time.Second))
	}
	return true
}
