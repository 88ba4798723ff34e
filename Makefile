# Programs that test/install-tools puts beside Go.
export ROUSE_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rouse/tools
export PATH := $(ROUSE_TOOLS)/bin:$(PATH):/usr/sbin
# With these, the builds with and without cgo, the linter and the packages share nearly all that they compile.
COMMON_TAGS := netgo,osusergo
export GOFLAGS += -trimpath -tags=$(COMMON_TAGS)
# make lint vets. If go test did too, it would analyse every dependency again.
GOFLAGS += -vet=off
# Built once, for every test of a run.
export ROUSE_BINARY := $(CURDIR)/bin/rouse
STATIC_BINARY := $(CURDIR)/bin/rouse-static
METRICS_SERVER := $(ROUSE_TOOLS)/bin/metrics-server
# Runs a command with a cluster: the one that ROUSE_TEST_KUBECONFIG names, or else one made for it.
ON_CLUSTER := ROUSE_BINARY=$(STATIC_BINARY) CGO_ENABLED=0 $(if $(ROUSE_TEST_KUBECONFIG),,test/cluster run)

FAULTS := go test -count=1 -timeout 24h -run UnderFaults ./test/faults
# Containers and Pods are slow to start, so only make soak repeats on them as often as make test-long does on processes.
SHORT ?= -short

CONCURRENT := express gateway logstore pool probe runtime/process

.PHONY: build build-static test test-all test-long test-clients test-brokers test-race test-portable test-size test-engine test-cluster soak soak-process soak-engine soak-cluster fuzz vulnerabilities conformance bench bench-engine bench-cluster lint tools generate check-generated check-macos ahead

# Linking in what a debugger needs would take twice as long.
build:
	go build -ldflags=-w -o $(ROUSE_BINARY) ./cmd/rouse

build-static:
	CGO_ENABLED=0 go build -ldflags=-s -o $(STATIC_BINARY) ./cmd/rouse

# These start hundreds of programs and measure none, so they spend memory to save time.
test test-long test-clients test-portable test-engine test-cluster: export GOGC = 400

# Needs only Go. No results are cached, because go test cannot know when the binary has changed.
# The end-to-end tests take longest, so they start first.
test: build
	go test -short -count=1 -p 4 -timeout 20m ./test/... ./...

# Beside heavy tests, a cluster on two cores misses its own deadlines. But its first tests mostly wait, so the light ones run then.
test-all:
	$(MAKE) -j1 test test-long test-clients test-size test-engine
	$(MAKE) -j2 test-cluster test-brokers test-race test-portable

# What make test shortens or skips, at full length.
test-long: build
	go test -count=1 -p 4 -timeout 20m -run 'Repeated|UnderFaults|Gigabytes|OrderOfEvents' ./test/... ./internal/gateway ./internal/controller/simulation

# Real kubectl, Helm, curl, h2load, Chromium and Prometheus, and Knative's and KEDA's own Go clients.
test-clients: build tools
	go test -count=1 -tags $(COMMON_TAGS),clients -run '^TestClient' ./test/e2e
	go -C test/witness test -count=1 ./...

# Each trigger against its real source, on loopback.
test-brokers: tools
	go test -count=1 -tags $(COMMON_TAGS),brokers -run '^TestBroker' ./internal/trigger

test-race:
	go test -race -short $(addprefix ./internal/,$(CONCURRENT))

# With no cgo SQLite has another driver, so storage is tested again.
test-portable: build-static
	ROUSE_BINARY=$(STATIC_BINARY) go test -count=1 -run 'Demo|SurvivesAKill|CannotWork|CoreKinds|Backup|Damaged|FormatOne|FullDisk' ./test/e2e

test-size: build
	go test -count=1 -timeout 20m -tags $(COMMON_TAGS),size -run '^TestSize' ./test/e2e

# Nothing can be downloaded on the engine's or the cluster's network, so that is done first.
test-engine: build tools
	go mod download
	test/engine run go test $(SHORT) -count=1 -timeout 40m -tags $(COMMON_TAGS),engine -run '^Test(Anywhere|Engine)' -skip 'ManyServices|RolloutsUnderLoad' ./test/e2e
	test/engine run $(FAULTS)

$(METRICS_SERVER): tools/metrics-server/go.sum | tools
	CGO_ENABLED=0 go -C tools/metrics-server build -ldflags=-s -o $@ sigs.k8s.io/metrics-server/cmd/metrics-server

test-cluster: build-static tools $(METRICS_SERVER)
	go mod download
	$(ON_CLUSTER) go test $(SHORT) -count=1 -timeout 40m -tags $(COMMON_TAGS),cluster -run '^Test(Anywhere|Cluster|ClientRollouts)' ./test/e2e
	$(ON_CLUSTER) $(FAULTS)

SOAK ?= 30m
SEED ?= $(shell date +%s)
SOAKING = $(FAULTS) -v -length $(SOAK) -seed $(SEED)

soak:
	$(MAKE) -j1 soak-process soak-engine soak-cluster test-engine test-cluster SHORT=

soak-process: build
	$(SOAKING)

soak-engine: build tools
	go mod download
	test/engine run $(SOAKING)

soak-cluster: build-static tools
	go mod download
	$(ON_CLUSTER) $(SOAKING)

FUZZ ?= 1m

fuzz:
	go test -run '^$$' -fuzztime $(FUZZ) -fuzz FuzzParse ./internal/manifest
	go test -run '^$$' -fuzztime $(FUZZ) -fuzz FuzzAnnotations ./internal/admission
	go test -run '^$$' -fuzztime $(FUZZ) -fuzz FuzzReview ./internal/admission
	go test -run '^$$' -fuzztime $(FUZZ) -fuzz FuzzMetadata ./internal/trigger

KNATIVE := knative.dev/serving/test
IMAGES := autoscale failing hellovolume helloworld multicontainer/servingcontainer multicontainer/sidecarcontainer \
	pizzaplanetv1 pizzaplanetv2 readiness runtime singlethreaded timeout volumes

conformance: build-static tools
	go mod download
	CGO_ENABLED=0 go -C test/witness build -ldflags=-s -o $(CURDIR)/bin/conformance/images/ $(addprefix $(KNATIVE)/test_images/,$(IMAGES))
	CGO_ENABLED=0 go -C test/witness test -c -tags $(COMMON_TAGS),e2e -o $(CURDIR)/bin/conformance/ $(addprefix $(KNATIVE)/conformance/,api/v1 api/v1beta1 runtime)
	$(ON_CLUSTER) go test -count=1 -timeout 60m -tags $(COMMON_TAGS),cluster -v ./test/conformance

# Needs Linux, nginx and wrk, and a machine that is doing nothing else.
bench: build tools
	go test -tags $(COMMON_TAGS),bench -run '^$$' -bench . -benchtime 1x -timeout 60m ./bench

bench-engine: build tools
	go mod download
	test/engine run go test -tags $(COMMON_TAGS),bench,engine -run '^$$' -bench '^BenchmarkEngine' -benchtime 1x -timeout 30m ./bench

bench-cluster: build-static tools
	go mod download
	$(ON_CLUSTER) go test -tags $(COMMON_TAGS),bench,cluster -run '^$$' -bench '^BenchmarkCluster' -benchtime 1x -timeout 30m ./bench

lint: tools
	go vet -tags $(COMMON_TAGS),bench,brokers,clients,cluster,engine,size ./...
	go -C test/witness vet ./...
	golangci-lint run
	cd test/witness && golangci-lint run

check-macos:
	GOOS=darwin GOARCH=arm64 go list -export -deps ./cmd/rouse >/dev/null

# Compiles what the later tests need, in their order, so that CI can do it while the earlier ones wait.
ahead:
	go -C test/witness list -export -deps -test ./... >/dev/null
	go list -export -deps -test -race $(addprefix ./internal/,$(CONCURRENT)) >/dev/null
	CGO_ENABLED=0 go list -export -deps ./cmd/rouse >/dev/null
	$(MAKE) $(METRICS_SERVER)

vulnerabilities: build
	test/vulnerabilities

tools:
	test/install-tools

generate:
	go tool -modfile=tools/go.mod controller-gen object crd:generateEmbeddedObjectMeta=true paths=./api/... output:crd:dir=internal/crd
	go run ./internal/crd/fit internal/crd/*.yaml

GENERATED = cat api/*/*/zz_generated.* internal/crd/*.yaml | cksum

check-generated:
	@before=$$($(GENERATED)) && $(MAKE) -s generate && test "$$before" = "$$($(GENERATED))" || \
		{ echo "The generated files were out of date; commit what make generate has made."; exit 1; }
	go mod tidy -diff
