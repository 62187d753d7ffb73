"""The samples that test_samples.py does not run, and why. It runs every other one, so a new one needs no entry here."""

# By page and language, the test that runs them in a setting of their own.
RUN_BY = {
    ("README.md", "python"): "test_tutorial.py",
    ("README.md", "sh"): "test_tutorial.py",
    ("docs/tutorial.md", "python"): "test_tutorial.py",
    ("docs/tutorial.md", "sh"): "test_tutorial.py",
    ("docs/plugging-in.md", "python"): "test_installed.py",
}

# By page and a phrase of the sample. These are only parsed, and the commands and imports that they name looked up.
NOT_RUN = {
    ("README.md", "make test"): "it is the command that runs these tests",
    ("docs/tutorial.md", "pip install"): "the test installs the wheel itself, beside the dependencies that are here",
    ("docs/calibration.md", "preaction calibrate"): "it takes over an hour",
    ("docs/ci.md", "accelerate launch"): "it needs a bucket and several GPUs",
    ("docs/corpora.md", "grow_examples"): "it takes a capable model hours on a CPU",
    ("docs/guard.md", "human_approver"): "it waits for a person; tests/guard/test_approver.py makes the same calls",
    ("docs/guard.md", "examples/guard"): "test_tutorial.py runs it, on the states that the tutorial has stored",
    ("docs/judges.md", "OpenAIJudge("): "it needs the reader's own server",
    ("docs/judges.md", "export_sample("): "a person must fill in the table half way through",
    ("docs/logs.md", "gpt-4o-airline.json"): "it needs tau-bench's log, which is not ours to ship",
    ("docs/organism.md", "--monitor-profile thinker"): "it takes minutes; tests/organism checks the same verdicts",
    ("docs/organism.md", "organism.train"): "it takes half an hour, and rewrites the shipped adapters",
    ("docs/paper.md", "preaction grow"): "it needs the paper's model, and a GPU",
    ("docs/performance.md", "benchmarks."): "it needs a GPU; tests/test_benchmarks.py runs it on a tiny model",
    ("docs/results.md", "study.py"): "it is a whole study of a real model, which takes minutes",
    ("docs/results.md", "--monitor-profile smol"): "it takes a quarter of an hour, and 11 GB",
    ("docs/rivals.md", "localhost:8000"): "it needs the reader's own server",
    ("docs/rivals.md", '{"llm": prompted}'): "it needs the reader's own server",
    ("docs/steering.md", "model.rollouts("): "its 300 rollouts of a real model take minutes in float32",
    ("docs/weights.md", "pip install"): "it would change the packages under test",
}


def is_exempt(sample):
    return any(page == sample.page and phrase in sample.code for page, phrase in NOT_RUN)
