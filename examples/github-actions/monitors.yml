# Copy to .github/workflows/. It expects preaction in requirements.txt, a profile in monitors.toml, and the
# verdicts that you last accepted in accepted/verdicts.json.
name: monitors

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gates:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt

      # Entries are keyed by their inputs, so any earlier store is safe to start from.
      - uses: actions/cache/restore@v4
        with:
          path: .preaction
          key: preaction-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: preaction-

      - name: Run the gates
        run: >-
          pytest --pyargs monitor_tests --monitor-profile monitors.toml
          --monitor-compare accepted/verdicts.json --monitor-report report --junitxml report/junit.xml

      # A red run has paid for its rollouts too.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .preaction
          key: preaction-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always() && hashFiles('report/summary.md') != ''
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      # report.html quotes transcripts. Leave it out if more people can read artifacts than can read the logs.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: monitor-report
          path: report
