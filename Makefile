# Every target sets up what it needs. See docs/development.md.
BIN := .venv/bin

# Only the command line sets these, so a stray MODEL in the environment never spends money.
MODEL :=
HARNESS :=
SEED :=

# The exit status with which scripts/with-engine says that it could provide no engine.
NO_ENGINE := 69

.PHONY: bench test test-quick lint docs demo drill setup lock

test: lint docs
	@scripts/setup --local || echo "The local model's server is not installed, so its test will skip." >&2
	$(BIN)/pytest -n auto -m "not engine"
	@# One at a time, since a timeout on a crowded machine is rightly no score.
	@trap : INT; scripts/with-engine $(BIN)/pytest -m engine; status=$$?; \
	if [ $$status != $(NO_ENGINE) ] || [ "$$REQUIRE_ENGINE" = 1 ]; then exit $$status; fi; \
	echo "The tests that need an engine were not run." >&2

test-quick: setup
	$(BIN)/pytest -n auto -m "not engine"

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Without --clean, a page would keep the docstrings that it was last built from.
docs: setup
	$(BIN)/zensical build --strict --clean

demo: setup
	$(if $(filter local,$(MODEL)),@scripts/setup --local)
	@exec scripts/with-engine $(BIN)/gepa-terminus demo \
		$(if $(MODEL),--model "$$MODEL") $(if $(HARNESS),--harness "$$HARNESS") $(if $(SEED),--seed "$$SEED")

# The reference side of the real benchmark prunes the engine's build cache, so it never gets the user's.
bench: setup
	$(BIN)/python -m benchmarks.library
	$(BIN)/python -m benchmarks.replay
	$(BIN)/python -m benchmarks.replay.prior_runs
	$(BIN)/python -m benchmarks.verdicts
	$(BIN)/python -m benchmarks.diagnosis
	DOCKER_HOST=unix:///none scripts/with-engine $(BIN)/python -m benchmarks.real --may-prune

# For example: make drill DRILL="--harness harbor --trials 40". See docs/reliability.md.
drill: setup
	$(BIN)/python -m drill $(DRILL)

setup:
	@scripts/setup

lock:
	@scripts/setup --lock
