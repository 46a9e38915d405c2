#!/usr/bin/env bash
# Sets up .venv if need be and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
[ -x .venv/bin/python ] || python3 -m venv .venv
# uv installs in seconds what takes pip minutes.
[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet uv
.venv/bin/uv pip install --quiet --python .venv -r requirements.txt
# Without cached bytecode, every child process would spend half a minute on its imports.
unset PYTHONDONTWRITEBYTECODE
# One thread for each worker's libraries, since the workers already fill the cores.
export OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
# Files keep their order, or the slow ones with few tests would come last and leave a core idle.
.venv/bin/python -m pytest --numprocesses=auto --dist=loadfile --no-loadscope-reorder "$@"
