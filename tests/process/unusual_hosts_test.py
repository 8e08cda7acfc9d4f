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
        inputs = [os.environ["HOST_OBJECT"], BUILD / "lib/libtilewright.a", "-lpthread", "-ldl"]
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

    def test_an_openmp_that_starts_when_it_is_asked_is_left_alone(self):
        stand_in = "#include <stdlib.h>\n" + "".join(
            f"void {name}(void) {{ abort(); }}\n"
            for name in ("__kmpc_fork_call", "omp_get_num_places", "omp_get_place_proc_ids")
        )
        (self.folder / "kmp.c").write_text(stand_in)
        app = self.link("kmp", "-xc", "kmp.c", "-xnone")
        self.assertEqual(self.pool_of(app, "multiply", OMP_PROC_BIND="true"), (1, len(CPUS)))

    def test_a_child_starts_threads_whatever_its_parent_was_doing(self):
        self.pool_of(self.plain, "fork-while-the-loader-is-busy")

    def test_thread_local_room_that_the_user_reserves(self):
        for size in (1042000, 1 << 20, 3000000):
            tunable = f"glibc.rtld.optional_static_tls={size}"
            self.assertEqual(self.pool_of(self.plain, "multiply", GLIBC_TUNABLES=tunable)[0], 1)

    @can_widen
    def test_openmp_may_come_later_or_bind_under_a_filter(self):
        options = {"cpus": CPUS[:2], "threads": "", "OMP_PROC_BIND": "true"}
        self.assertEqual(self.pool_of(self.plain, "load-openmp", "multiply", **options), (1, 2))
        contained = ["harmless-filter", "exec", "load-openmp"]
        self.assertEqual(self.pool_of(self.plain, *contained, "multiply", **options), (1, 2))
        self.assertEqual(self.pool_of(self.plain, *contained, "filter", "multiply", **options), (0, 0))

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
