# This file has been checked with actionlint, but has never run.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m venv .venv && .venv/bin/pip install -c envs/pins.txt -e ".[dev]" && .venv/bin/pytest
      - run: .venv/bin/pytest -m slow

  # The steps of docs/machines.md. No runner has an NPU: x64 gets the emulator, and ARM64 the CPU.
  windows:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: windows-2025, worker: x64}
          - {runner: windows-11-arm, worker: arm64}
    defaults:
      run:
        # A program that fails ends the step, which in PowerShell it would not.
        shell: pwsh -Command "$PSNativeCommandUseErrorActionPreference = $true; $ErrorActionPreference = 'Stop'; . '{0}'"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          architecture: ${{ matrix.worker }}
      - run: python -m venv .arm64; .arm64\Scripts\pip install -r envs\worker.txt
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          architecture: x64
      - run: python -m venv .venv; .venv\Scripts\pip install -c envs\pins.txt -e . pytest pytest-xdist
      - run: |
          $env:NPUBENCH_PYTHON = "$PWD\.arm64"
          .venv\Scripts\npubench doctor
          .venv\Scripts\snakemake --cores 1 --configfile workflow\studies\quick.yaml --config strict=true
      # They time on the CPU in the workflow's own Python, which on ARM64 is an emulated one.
      - if: matrix.worker == 'x64'
        run: .venv\Scripts\pytest tests/execution/test_launcher.py tests/execution/test_rounds.py tests/workflow/test_stopping.py tests/hardware
