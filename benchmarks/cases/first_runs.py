"""Empty hosts and an empty store, with a wheel to compile."""

import time

from bench import SIDES, Bench
from measure import measure_medians
from rows import Rows, compare_costs

# Enough C to keep two cores busy for a minute.
FILES, FUNCTIONS = 12, 1400
_FUNCTION = (
    "double f{0}(double *x, int n) {{ double s = {0}; while (n--) s += x[n] * x[n / 2] / (s + n); return s; }}\n"
)


def long_compile() -> Rows:
    with Bench(8) as bench:
        filler = "".join(map(_FUNCTION.format, range(FUNCTIONS)))
        bench.fleet.set(source=bench.create_source({f"filler{number}.c": filler for number in range(FILES)}))
        bench.run_first("stack", "env.yml", "--limit=h0")  # fills the mirror
        started = time.monotonic()
        bench.run("baseline", "wheel.yml", "--limit=h0", "--tags=wheel", root="/opt/stack")
        yield "the wheel alone, on one host", f"{time.monotonic() - started:.0f} s", "a minute or more"

        costs = measure_medians(1, **{side: lambda side=side: bench.run_first(side, "wheel.yml") for side in SIDES})
        yield compare_costs("first run, 8 hosts, env and that wheel", costs["stack"], costs["baseline"], "5x")
        yield "its work", f"{bench.count_locks()} locks, {bench.count_builds()} builds", "one each"

        bench.add_hosts(9)
        ninth = bench.run("stack", "wheel.yml", "--limit=h8")[0]
        work = f"{bench.count_locks()} locks, {bench.count_builds()} builds"
        work += f", {ninth.upstream_bytes:.0f} bytes upstream"
        yield "the same once a ninth host has joined", f"{work}; it took {ninth.seconds:.1f} s", "no more"
