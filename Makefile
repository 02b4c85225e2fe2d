PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode

PYTEST := $(BIN)/pytest -n 3 --dist loadfile

# Programs that `make test-all` runs. Each has a rule below, and a folder of its own in .tools.
TOOLS := .tools/ministack/.installed

.PHONY: dev test test-all test-rest lint format tools

# EXTRAS adds libraries for other models, as in `make dev EXTRAS=anthropic`.
dev: .venv/.local
	$(if $(EXTRAS),$(INSTALL) -p .venv -e '.[$(EXTRAS)]')
	$(BIN)/runfeed dev $(ARGS)

# The quick tests, which need only Python. tests/parts.py says which they are.
test: .venv/.test
	$(PYTEST) --part=quick $(ARGS)

# Every test. It needs Node and Chromium, and installs SAM, MiniStack and Lambda's Python.
test-all: .venv/.dev tools
	$(PYTEST) $(ARGS)

# Those that `make test` leaves out.
test-rest: .venv/.dev tools
	$(PYTEST) --part=rest $(ARGS)

.PHONY: soak
soak: .venv/.test
	$(BIN)/python -m tests.simulation.soak $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "runfeed needs Python 3.11 or newer: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/.local .venv/.test .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) -p .venv -e '.[$*]'
	$(BIN)/python -m compileall -q shared
	touch $@

# MiniStack pins botocore, so it cannot share the project's environment.
.tools/ministack/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(@D)
	$(INSTALL) -p $(@D) ministack==1.5.33
	touch $@

# Lambda's Python. uv takes it from PATH or from pyenv, or else downloads it.
LAMBDA_VENV := PYENV_VERSION=3.13 $(BIN)/uv venv --quiet --allow-existing -p 3.13
TOOLS += .tools/sam/.installed .tools/lambda/.installed .tools/stack/.installed

# With the uv that `sam build` would install, so that builds in parallel tests do not race for it.
.tools/sam/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(@D)
	$(INSTALL) -p $(@D) aws-sam-cli==1.170.0
	$(BIN)/python -c 'import infra.package; infra.package.uv()'
	touch $@

# All that Lambda's runtime gives a function.
.tools/lambda/.installed: | $(BIN)/uv
	$(LAMBDA_VENV) $(@D)
	$(INSTALL) -p $(@D) awslambdaric==4.2.3
	touch $@

# A MiniStack that can deploy the template. It runs the functions on its own Python.
.tools/stack/.installed: | $(BIN)/uv
	$(LAMBDA_VENV) $(@D)
	$(INSTALL) -p $(@D) ministack==1.5.33 aws-sam-translator==1.115.0
	touch $@

.tools/localstack/.installed: | $(BIN)/uv
	$(LAMBDA_VENV) $(@D)
	$(BIN)/uv pip install --quiet -p $(@D) 'localstack-core[runtime]==4.14.0' 'cbor2<6' pyopenssl==25.3.0 'localstack-twisted<26'
	touch $@

.PHONY: test-policies test-localstack

# The contract tests with each function held to its role, as in `make test-all`, and a list of the grants never used.
test-policies: .venv/.dev tools
	$(BIN)/python -m tests.infra.contract policies $(ARGS)

# The contract tests on LocalStack: all of one that runs at LOCALSTACK_HOST, or else its S3 with moto's DynamoDB.
test-localstack: .venv/.dev tools $(if $(LOCALSTACK_HOST),,.tools/localstack/.installed)
	$(BIN)/python -m tests.infra.contract localstack $(ARGS)

WEB := shared/runfeed/web
VENDORED := preact@11.3.0 htm@3.1.1 markdown-it@15.2.2 entities@8.1.0 linkify-it@6.1.3 mdurl@2.1.0 punycode.js@2.3.1 uc.micro@3.0.0
NPM_INSTALL := npm install --silent --no-save --no-package-lock --no-audit --ignore-scripts
TOOLS += .tools/typescript/.installed
.PHONY: web-vendor web-types

.tools/typescript/.installed:
	$(NPM_INSTALL) --prefix $(@D) typescript@7.1.2
	touch $@

# The client's declarations, from its JSDoc. A test fails when they are out of date.
web-types: .tools/typescript/.installed
	.tools/typescript/node_modules/.bin/tsc -p tests/browser/tsconfig.json --outDir $(WEB)

# The chat page's libraries, as one committed file, so that running runfeed needs no Node.
web-vendor:
	$(NPM_INSTALL) --prefix .tools/vendor esbuild@0.28.2 $(VENDORED)
	cd .tools/vendor && printf 'export %s;' '{h, render} from "preact"' '{default as htm} from "htm"' \
	  '{useEffect, useLayoutEffect, useMemo, useRef, useState} from "preact/hooks"' '{default as MarkdownIt} from "markdown-it"' \
	  | node_modules/.bin/esbuild --bundle --minify --format=esm --legal-comments=none --outfile=../../$(WEB)/vendor.js \
	    --banner:js='/*! Made by `make web-vendor` from $(VENDORED). Licences: vendor-licences.txt */'
	for package in $(VENDORED); do printf '\n===== %s =====\n\n' $$package; cat .tools/vendor/node_modules/$${package%@*}/LICENSE*; \
	  done > $(WEB)/vendor-licences.txt

# The stock front ends, as their users install them.
TOOLS += .tools/stock/.installed

.tools/stock/.installed:
	$(NPM_INSTALL) --prefix $(@D) ai@6.0.346 @ai-sdk/react@3.0.349 @ag-ui/client@1.0.5 \
	  react@19.3.1 react-dom@19.3.1 jsdom@26.1.0
	touch $@

.PHONY: bench

# It also needs PostgreSQL's server programs and Chromium. ARGS picks parts: see docs/performance.md.
bench: .venv/.dev .tools/ministack/.installed .tools/dbos/.installed .tools/durable-streams/.installed
	$(INSTALL) -p .venv matplotlib==3.11.2
	$(BIN)/python -m tests.bench $(ARGS)

.tools/dbos/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(@D)
	$(INSTALL) -p $(@D) dbos==3.9.0 starlette==1.11.2 uvicorn==0.58.0 uvloop==0.24.0 httptools==0.9.0
	touch $@

.tools/durable-streams/.installed:
	$(NPM_INSTALL) --prefix $(@D) @durable-streams/server@0.3.7
	touch $@

.PHONY: test-real-model
LLAMA_SERVER := $(or $(shell command -v llama-server),.tools/llama/bin/llama-server)

# The README's agent on a real model, served by llama.cpp. It needs 6 GB of disk. ARGS picks APIs: chat responses messages.
test-real-model: .venv/.dev $(LLAMA_SERVER) .tools/model/smollm2.gguf
	$(BIN)/python -m tests.real_model $(LLAMA_SERVER) .tools/model/smollm2.gguf $(ARGS)

.tools/llama/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "Install llama.cpp (for llama-server) or micromamba, and put it on PATH." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/llama --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'

.tools/gguf/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(@D)
	$(INSTALL) -p $(@D) gguf==0.19.0 huggingface_hub==2.9.0 numpy==2.4.6
	touch $@

.tools/model/smollm2.gguf: tests/real_model/convert.py .tools/gguf/.installed
	mkdir -p $(@D)
	.tools/gguf/bin/python $< $@.part
	mv $@.part $@

.PHONY: programs

# Node and Chromium come from Debian where that needs no password. Elsewhere Playwright can fetch its own Chromium.
programs: .venv/.dev
	@missing=$$(for program in chromium npm; do command -v $$program >/dev/null || echo $$program; done); \
	if [ -n "$$missing" ] && [ "$$(id -u)" = 0 ] && [ -e /etc/debian_version ]; then \
	  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; fi
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium
	@command -v npm >/dev/null || { echo "make test-all needs Node 20 or newer, with npm." >&2; exit 1; }

.SECONDEXPANSION:
tools: programs $$(TOOLS)
