# Every target does its own set-up. docs/how-to/testing.md describes them.

# The scenarios that `make test` runs. The others take too long: run them with `make scenario NAME=...`.
SCENARIOS := default nvidia

PYTHON ?= python3
JOBS ?= $(shell nproc)

# Longest first, so that the cores finish together.
STAGES := integration $(SCENARIOS:%=scenario-%) sanity lint unit

export MOLECULE_COMMAND_BORDERS := false
export PYTHONWARNINGS := ignore:DSA is deprecated
MAKEFLAGS += --no-print-directory
DEV := PATH="$(CURDIR)/.venv/bin:$$PATH"
# uv compiles no bytecode, so Python must be allowed to write it.
GALAXY := PATH="$(CURDIR)/.venv-galaxy/bin:$$PATH" PYTHONDONTWRITEBYTECODE=

.PHONY: run venv test scenario bench lint galaxy docs stale-catalog unit integration sanity lab

run: venv
	.venv-run/bin/ansible-playbook site.yml $(ARGS)

venv: .venv-run/ready

# The stage galaxy runs alone, because galaxy-importer kills its ansible-lint after 180 seconds.
test:
	@tools/stage.sh lab
	@$(MAKE) stage-galaxy
	@$(MAKE) --keep-going --jobs=$(JOBS) $(STAGES:%=stage-%)

scenario: scenario-$(or $(NAME),default)

bench: lab
	$(DEV) PYTHONPATH=tests:collections python benchmarks/run.py $(ARGS)

# The target galaxy lints roles and playbooks, except for the two rules that galaxy-importer skips.
lint: .venv-galaxy/ready
	$(DEV) ruff check
	$(DEV) ruff format --check
	$(DEV) mypy
	$(GALAXY) antsibull-docs lint-collection-docs --plugin-docs --output-format simplified-rst --skip-rstcheck .
	$(GALAXY) tools/reference.sh --check
	$(DEV) python -m tools.variable_index --check
	$(DEV) ansible-lint --exclude roles playbooks
	$(DEV) ansible-lint --tags yaml,var-naming $$(find roles playbooks -name '*.yml')

galaxy: .venv-galaxy/ready
	$(GALAXY) tools/galaxy-import.sh .

docs: .venv-galaxy/ready
	$(GALAXY) tools/reference.sh
	$(DEV) python -m tools.variable_index

stale-catalog: .venv/ready
	$(DEV) python -m tools.stale_catalog $(ARGS)

unit sanity: .venv/ready
	$(DEV) pytest tests/$@ -m "not slow" $(ARGS)

integration: lab
	$(DEV) pytest tests/$@ -m "not slow" --numprocesses=$(JOBS) --dist=worksteal --durations=10 $(ARGS)

scenario-%: lab
	$(DEV) molecule test --scenario-name $*

stage-%:
	@tools/stage.sh $*

lab: .venv/ready
	@tools/system-packages.sh tests/debian-packages.txt

.venv-run/ready: requirements.txt
	tools/venv.sh $(PYTHON) $(@D) $<
	@touch $@

.venv/ready: tests/requirements.txt requirements.txt
	tools/venv.sh $(PYTHON) $(@D) $<
	@touch $@

.venv-galaxy/ready: tests/requirements-galaxy.txt .venv/ready
	$(DEV) uv venv --quiet --allow-existing --python .venv/bin/python $(@D)
	$(DEV) uv pip install --quiet --python $(@D)/bin/python --requirement $<
	@touch $@
