PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint check docs bench studio studio-setup

setup: .venv/.ready

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[hrrr,numeric,cluster,notify,dev]"
	touch $@

demo: setup
	$(BIN)/curate demo

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

docs: setup
	$(BIN)/python -m tests.reference

bench: setup
	$(BIN)/python -m tests.benchmarks.scale $(BENCH)

# Label Studio pins libraries that clash with ours, so it has an environment of its own.
STUDIO_PORT ?= 8765
STUDIO_DATA ?= .studio

studio-setup: .venv-studio/.ready

.venv-studio/.ready:
	$(PYTHON) -m venv .venv-studio
	.venv-studio/bin/python -m pip install --quiet label-studio==1.23.2
	touch $@

$(STUDIO_DATA)/login:
	@mkdir -p "$(@D)" && chmod 700 "$(@D)" && echo '*' > "$(@D)/.gitignore"
	@$(PYTHON) -c 'from secrets import token_hex; \
	print("export LABEL_STUDIO_USERNAME=admin@example.org", \
	"LABEL_STUDIO_PASSWORD=" + token_hex(8), "LABEL_STUDIO_API_KEY=" + token_hex(20))' > "$@"

studio: studio-setup $(STUDIO_DATA)/login
	@echo "Label Studio will be at http://127.0.0.1:$(STUDIO_PORT). Its login is in $(STUDIO_DATA)/login."
	@. "$(abspath $(STUDIO_DATA))/login" && \
	COLLECT_ANALYTICS=false SENTRY_DSN= FRONTEND_SENTRY_DSN= LATEST_VERSION_CHECK=false \
	PYTHONPATH=tools/label_studio DJANGO_SETTINGS_MODULE=quiet_settings \
	LABEL_STUDIO_BASE_DATA_DIR="$(abspath $(STUDIO_DATA))" \
	LABEL_STUDIO_USER_TOKEN="$$LABEL_STUDIO_API_KEY" \
	exec .venv-studio/bin/label-studio start --no-browser --enable-legacy-api-token \
		--internal-host 127.0.0.1 --port $(STUDIO_PORT)
