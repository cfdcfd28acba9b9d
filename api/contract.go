// Package api holds the OpenAPI contract and the server code generated from it.
package api

import _ "embed"

// The SDK's code is generated here, so that its module does not require the generator.
//go:generate go tool oapi-codegen -config ../sdk/go/api/codegen.yaml openapi.yaml
//go:generate go tool oapi-codegen -config ../sdk/go/rest/codegen.yaml openapi.yaml
//go:generate go tool oapi-codegen -config codegen.yaml openapi.yaml

// Contract is openapi.yaml as written.
//
//go:embed openapi.yaml
var Contract string
