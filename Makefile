PYTHON ?= python3
STACK ?= gce-dev
export PATH := $(CURDIR)/venv/bin:$(CURDIR)/.tools/bin:$(PATH)
export CMD ONLY

.PHONY: setup lint test demo lab bench drill

setup: venv/.installed
	@venv/bin/python -m tests.lab.tools

venv/.installed: requirements.txt tests/requirements.txt pyproject.toml
	test -x venv/bin/python || $(PYTHON) -m venv venv
	venv/bin/pip install --quiet -r requirements.txt
	venv/bin/pip install --quiet --no-deps -r tests/requirements.txt
	touch $@

# mypy needs a folder that is named like the package.
lint: setup
	venv/bin/ruff check .
	venv/bin/ruff format --check .
	@mkdir -p build/typing && ln -sfn ../../components build/typing/kubeup
	venv/bin/mypy --strict build/typing/kubeup __main__.py
	find .ci components tests -name '*.sh' -o -path .ci/run | xargs .tools/bin/shellcheck --external-sources
	find .github components -path '*/workflows/*.yml' | xargs .tools/bin/actionlint

test: lint
	venv/bin/pytest --numprocesses 2 --dist loadfile -m 'quick or not drill'

demo: setup
	@venv/bin/python -m tests.lab demo $(STACK)

lab: setup
	@venv/bin/python -m tests.lab shell $(if $(value CMD),"$$CMD")

bench: setup
	@venv/bin/python -m tests.bench

drill: setup
	venv/bin/pytest tests/drills
