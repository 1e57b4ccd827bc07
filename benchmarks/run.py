"""Run the benchmark's cases, or those that are named, and print a Markdown table. docs/speed.md has the method."""

import argparse

from cases import CASES, ENVIRONMENT_CASES
from environments import ENVIRONMENTS, Options
from measure import use_ansible_runner


def main() -> None:
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--runner", action="store_true", help="run the playbooks through ansible-runner")
    group = parser.add_argument_group(f"for {', '.join(case.__name__ for case in ENVIRONMENT_CASES)}")
    group.add_argument(
        "--environment", choices=ENVIRONMENTS, help="default: science, or pip for one_more_host; not for projects"
    )
    group.add_argument("--hosts", type=int, help="in place of 8")
    group.add_argument("--rounds", type=int, help="how many samples a median has")
    group.add_argument("--megabits", type=float, help="for relays: the rate of the controller's link, per second")
    args = parser.parse_args()
    names, options = args.names or list(cases), Options(args.environment, args.hosts, args.rounds, args.megabits)
    if unknown := set(names) - cases.keys():
        parser.error(f"no such case: {', '.join(unknown)}. Choose from: {', '.join(cases)}")
    if args.runner:
        use_ansible_runner()
    print("| Case | Measured | Goal |\n|---|---|---|", flush=True)
    for name in names:
        for row in cases[name](options) if cases[name] in ENVIRONMENT_CASES else cases[name]():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
