version: "2"
run:
  build-tags: [debian, interop, schemasuite, slow, vulkan]
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert]
formatters:
  enable: [gofmt]
