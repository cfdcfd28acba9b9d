package: api
output: api.gen.go
generate:
  models: true
  chi-server: true
  strict-server: true
compatibility:
  always-prefix-enum-values: true
# The models are defined once, in the SDK's module. These templates emit aliases of them.
additional-imports:
  - {package: hearth/sdk/go/api, alias: models}
output-options:
  user-templates:
    typedef.tmpl: |
      {{range .Types}}type {{.TypeName}} = models.{{.TypeName}}
      {{end}}
    param-types.tmpl: |
      {{range .}}{{range .TypeDefinitions}}type {{.TypeName}} = models.{{.TypeName}}
      {{end}}{{end}}
    constants.tmpl: |
      {{range .EnumDefinitions}}{{range $name, $_ := .GetValues}}const {{$name}} = models.{{$name}}
      {{end}}{{end}}
    union.tmpl: |
      {{print}}
