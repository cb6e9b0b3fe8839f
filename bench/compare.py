"""Times ottla beside its peers. docs/benchmarks.md has the method and the current figures."""

import argparse

from brokers import compare_brokers, compare_small_tests
from clients import compare_clients
from commands import compare_commands
from wide import go_wide


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/run", description=__doc__, epilog="`bench/run streaming` times streaming."
    )
    benchmarks = ["clients", "brokers", "tests", "commands", "wide"]
    parser.add_argument("benchmark", nargs="?", choices=[*benchmarks, "all"], default="all")
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="of `clients` or `wide`, only these, such as 100B")
    parser.add_argument("--peers", nargs="+", metavar="NAME", help="of the other clients, only these")
    parser.add_argument("--scale", type=float, default=1, help="times the usual number of records")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    scale, rounds = arguments.scale, arguments.rounds
    for benchmark in benchmarks if arguments.benchmark == "all" else [arguments.benchmark]:
        match benchmark:
            case "clients":
                compare_clients(arguments.cases, scale, rounds, arguments.peers)
            case "brokers":
                compare_brokers(scale, rounds)
            case "tests":
                compare_small_tests(rounds)
            case "commands":
                compare_commands(scale, rounds)
            case _:
                go_wide(arguments.cases, rounds)


if __name__ == "__main__":
    main()
