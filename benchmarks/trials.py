"""The command line of a benchmark that has several trials."""

import argparse
from pathlib import Path


def chosen(usage, *trials, takes_folder=True):
    """The folder to work in, and the trials that were named, or else all."""
    by_name = {trial.__name__: trial for trial in trials}
    parser = argparse.ArgumentParser(usage=usage)
    if takes_folder:
        parser.add_argument("work", type=Path)
    parser.add_argument("trials", nargs="*", choices=by_name)
    arguments = parser.parse_args()
    return vars(arguments).get("work"), [by_name[name] for name in arguments.trials or by_name]
