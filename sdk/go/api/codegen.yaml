package: api
output: ../sdk/go/api/models.gen.go # relative to api/, where the go:generate directives are
generate:
  models: true
compatibility:
  always-prefix-enum-values: true
