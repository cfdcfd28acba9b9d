package: rest
output: ../sdk/go/rest/client.gen.go # relative to api/, where the go:generate directives are
generate:
  client: true
additional-imports:
  - package: hearth/sdk/go/api
    alias: .
output-options:
  # hearth.Decode does the work of these wrappers, which would double the file.
  user-templates:
    client-with-responses.tmpl: "{{print}}\n"
