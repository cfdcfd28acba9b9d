VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX  ?= $(HOME)/.local
BUILD    = CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"
TAGS     = debian,interop,schemasuite,slow,vulkan
# SQLite is generated code that one goroutine uses at a time; instrumenting it only costs time.
RACE     = -race -gcflags="github.com/ncruces/go-sqlite3-wasm/...=-race=false -d=checkptr=0"

LINTER_VERSION   = v2.16.0
LINTER_DIRECTORY = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hearth/tools/golangci-lint-$(LINTER_VERSION)
GOLANGCI_LINT    = $(LINTER_DIRECTORY)/golangci-lint

.PHONY: build run example install dist generate lint test test-go test-web test-sdks test-contract \
	test-slow test-model test-programs soak eval bench bench-tasks bench-sessions bench-storage clean

build:
	$(BUILD) -o bin/hearth ./cmd/server

# make run ARGS="--addr 127.0.0.1:9000"
run: build
	@exec bin/hearth $(ARGS)

example: build
	go build -o bin/orders-mcp ./examples/orders/server
	@exec bin/hearth --agent examples/orders/agent.yaml $(ARGS)

install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/hearth "$(DESTDIR)$(PREFIX)/bin/hearth"

dist:
	VERSION=$(VERSION) scripts/dist.sh

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	@touch $@

generate: node_modules
	go generate ./api
	npm run --silent generate

lint: node_modules
	@test -x "$(GOLANGCI_LINT)" || GOBIN="$(LINTER_DIRECTORY)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	go vet -tags $(TAGS) ./...
	go -C sdk/go vet ./...
	"$(GOLANGCI_LINT)" run
	cd sdk/go && "$(GOLANGCI_LINT)" run
	npm run --silent lint
	npm run --silent typecheck
	npx tsc --noEmit --allowJs --checkJs --strict --module nodenext --target es2022 --lib es2022,dom --types node examples/*/*.mjs

test-model: test-programs
	@bin/test/server pull smollm2-135m >/dev/null

test-programs:
	go build -o bin/test/ ./cmd/server ./test/mockengine

test: test-go test-web test-sdks test-contract

test-web test-sdks test-contract: export HEARTH_TEST_BIN = $(CURDIR)/bin/test/server
test-web test-sdks test-contract: export HEARTH_TEST_MOCK = $(CURDIR)/bin/test/mockengine

# test/behaviour takes longest, so it starts first. Under the race detector it runs with fewer random
# sequences and without the two largest tests; the second command runs those in full, and on a data directory.
test-go: test-model
	HEARTH_TEST_PASSES=memory go test $(RACE) -short -skip '^Test(ImportIgnoresIndentation|HeapBytesPerSession)' -tags interop -timeout 14m ./test/behaviour ./...
	HEARTH_TEST_PASSES=scripted,disk go test ./test/behaviour ./bench/sessions

test-web: node_modules test-programs
	@scripts/test-tools.sh chromium
	npm test --silent

# test-go runs the conformance suite on the Go SDK.
test-sdks: node_modules test-programs
	go -C sdk/go test -race ./...
	node --test examples/*/*.test.mjs
	sdk/python/test.sh
	mvn -B -q -f sdk/kotlin clean verify
	go test -count 1 ./sdk/conformance -sdk typescript,python,kotlin

test-contract: test-programs
	test/contract/run.sh

# Deadlines that take minutes to pass, 1,000 kills, and a real install from Debian.
test-slow: test-model
	go test -tags slow,debian -timeout 30m ./test/reliability ./internal/install

soak: test-model
	go run ./test/soak
	go run ./test/soak -model smollm2-135m -duration 5m -clients 8 -ids 24 -cache-bytes 32MiB

eval:
	go run ./bench/eval $(ARGS)

bench:
	go run ./bench/firsttoken $(MODE) -model smollm2-360m $(ARGS)

bench-tasks:
	go run ./bench/tasks $(ARGS)

bench-sessions:
	go test ./bench/sessions -v -bench Throughput -benchtime 5x
	go test ./bench/sessions -run '^$$' -bench LongHistory -benchtime 2x

bench-storage:
	go run ./bench/storage $(ARGS)

clean:
	rm -rf bin dist
