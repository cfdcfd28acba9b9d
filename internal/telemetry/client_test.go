package telemetry

import (
	"strings"
	"testing"
)

func TestEnvironmentSelectsTheEndpoint(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318"
	for _, c := range []struct{ variables, expectedURL, expectedError string }{
		{"", "", ""},
		{endpoint, "http://127.0.0.1:4318/v1/traces", ""},
		{endpoint + " EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4318/custom", "http://127.0.0.1:4318/custom", ""},
		{endpoint + " SDK_DISABLED=TRUE", "", ""},
		{endpoint + " TRACES_EXPORTER=none", "", ""},
		{endpoint + " EXPORTER_OTLP_PROTOCOL=grpc", "", "http/protobuf"},
		{endpoint + " EXPORTER_OTLP_HEADERS=a=b,secret", "", "item 2"},
		{"EXPORTER_OTLP_ENDPOINT=localhost:4318", "", "not an HTTP URL"},
	} {
		t.Run(c.variables, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("OTEL_"+name, value)
			}
			var actualURL, actualError string
			client, err := newClientFromEnvironment() // it connects to nothing
			if client != nil {
				actualURL = client.url
			}
			if err != nil {
				actualError = err.Error()
			}
			if actualURL != c.expectedURL || (actualError == "") != (c.expectedError == "") || !strings.Contains(actualError, c.expectedError) || strings.Contains(actualError, "secret") {
				t.Errorf("got %q and the error %q, expected %q and %q", actualURL, actualError, c.expectedURL, c.expectedError)
			}
		})
	}
}
