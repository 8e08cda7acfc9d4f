"""The pool in apps that bind their threads, filter their system calls, or have much thread-local data."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TILEWRIGHT_BUILD"])
CPUS = sorted(os.sched_getaffinity(0))
IS_FILTERED = "Seccomp:\t0" not in Path("/proc/self/status").read_text()
can_widen = unittest.skipIf(len(CPUS) < 2 or IS_FILTERED, "this needs two CPUs, and no seccomp filter")


class UnusualHosts(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.plain = cls.link("plain")
        cls.openmp = cls.link("openmp", "-Wl,--no-as-needed", "-lgomp")

    @classmethod
    def link(cls, name, *options):
        inputs = [os.environ["HOST_OBJECT"], BUILD / "lib/libtilewright.a", "-lpthread"]
        subprocess.run(["c++", *options, *inputs, "-o", name], cwd=cls.folder, check=True)
        return cls.folder / name

    def pool_of(self, app, *steps, cpus=CPUS, threads="2", **variables):
        """How many threads the pool ends up with, and how many CPUs they have."""
        result = subprocess.run(
            ["taskset", "-c", ",".join(map(str, cpus)), app, *steps],
            env=os.environ | {"TILEWRIGHT_NUM_THREADS": threads} | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        return tuple(map(int, result.stdout.split()))

    def test_a_filter_that_forbids_affinity_does_not_kill(self):
        for steps in (
            ["filter", "multiply"],
            ["multiply", "filter", "multiply"],
            ["multiply-on-a-bound-and-filtered-thread"],
        ):
            with self.subTest(steps):
                self.assertEqual(self.pool_of(self.plain, *steps)[0], 1)
        self.assertEqual(self.pool_of(self.openmp, "filter", "multiply", OMP_PROC_BIND="true"), (1, 1))

    def test_thread_local_data_of_any_size(self):
        for kilobytes in (900, 1016, 1024, 2048, 8184, 20000):
            with self.subTest(kilobytes):
                (self.folder / "ballast.c").write_text(f"_Thread_local char ballast[{kilobytes} << 10];")
                self.assertEqual(
                    self.pool_of(self.link("large", "-xc", "ballast.c", "-xnone"), "multiply")[0], 1
                )

    @can_widen
    def test_threads_have_the_cpus_of_the_process_and_not_of_the_first_caller(self):
        for threads in ("2", ""):
            with self.subTest(threads):
                options = {"cpus": CPUS[:2], "threads": threads}
                self.assertEqual(self.pool_of(self.plain, "multiply-on-a-bound-thread", **options), (1, 2))
                self.assertEqual(
                    self.pool_of(self.openmp, "multiply", OMP_PROC_BIND="true", **options), (1, 2)
                )

    @can_widen
    def test_threads_gain_the_cpus_that_the_process_gains(self):
        self.assertEqual(self.pool_of(self.plain, "bind", "multiply", "unbind", "multiply"), (1, len(CPUS)))

    def test_a_limit_on_the_whole_process_holds(self):
        for app, bind in ((self.plain, "false"), (self.openmp, "false"), (self.openmp, "true")):
            with self.subTest(app=app.name, bind=bind):
                self.assertEqual(self.pool_of(app, "multiply", cpus=CPUS[-1:], OMP_PROC_BIND=bind), (1, 1))
                self.assertEqual(
                    self.pool_of(app, "multiply", cpus=CPUS[-1:], threads="", OMP_PROC_BIND=bind), (0, 0)
                )
        self.assertEqual(self.pool_of(self.plain, "bind", "multiply"), (1, 1))


if __name__ == "__main__":
    unittest.main()
