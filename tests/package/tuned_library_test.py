"""Runs `tilewright library` from an installed copy that has been moved, and links apps with what it writes."""

import csv
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import tempfile
import tomllib
import unittest
from pathlib import Path

from package.outside import CHECKOUT, run

APP = Path(__file__).parent / "tuned_app"
# Each of these would break the generated C++ or a command, unless it stayed text.
ODD_NAME = 'it\'s "odd", \\ $(é)??!.toml'
# Every x86 CPU can run sse2. No stock rule has a kernel of 3x12, or that size of block in a walk.
NEW_KERNEL = "tilewright_matmul_f32xf32_f32_3x12x1"
WALK_BLOCK = 123456789
TUNED = f"""format = 1
[[matmul]]
when = {{ types = "f32", m = [10, 20], isa = "sse2" }}
tile = [3, 12, 1]
kernels = {{ rows = [3, 1], columns = [12, 1] }}
[[matmul]]
when = {{ types = ["f32", "f64"], m = [15, 30] }}
block = [8, 64, 5]
[[walk]]
when = {{ element_bytes = 4, max_bytes = 999 }}
read = 64
write = 64
block = {WALK_BLOCK}
thread = 4096
[[matmul]]
when = {{ types = "i8xq4_0", m = [2, 5], isa = "sse2" }}
tile = [3, 16, 1]
kernels = {{ rows = [3, 1] }}
rhs = {{ pack = "edges" }}
prefetch = {{ lines = 0 }}
"""
OTHER = 'format = 1\n\n[[matmul]]\nwhen = { types = "f32", m = 13 }\nblock = [8, 64, 7]\n'


def contents(prefix):
    """The bytes of each file, or where a link points, apart from what belongs to the command."""
    paths = [path for part in ("include", "lib") for path in (prefix / part).rglob("*") if not path.is_dir()]
    return {
        path.relative_to(prefix): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in paths
        if not path.is_relative_to(prefix / "lib/tilewright")
    }


def stock_rule(file, line):
    """The rule that starts on that line of a stock schedule."""
    lines = (CHECKOUT / "schedules" / file).read_text().splitlines()[line - 1 :]
    assert lines[0].startswith("[[matmul]]"), lines[0]
    return tomllib.loads("\n".join(lines))["matmul"][0]


class Library(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cmake", "--install", os.environ["TILEWRIGHT_BUILD"], "--prefix", cls.root / "first")
        cls.installed = (cls.root / "first").rename(cls.root / "moved here")
        cls.schedule, cls.other = cls.root / ODD_NAME, cls.root / "other.toml"
        cls.schedule.write_text(TUNED)
        cls.other.write_text(OTHER)
        cls.prefix, cls.cache = cls.root / "new/my prefix", cls.root / "cache"
        cls.printed = cls.library(cls.prefix, cls.schedule)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.folder / "out"

    @classmethod
    def start(cls, prefix, *schedules, options=(), installed=None, **variables):
        command = [(installed or cls.installed) / "bin/tilewright", "library", "-o", prefix, *options]
        command += [word for schedule in schedules for word in ("--schedule", schedule)]
        environment = os.environ | {"XDG_CACHE_HOME": cls.cache} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=environment, **pipes)

    @staticmethod
    def finish(process, status=0):
        printed = process.communicate()[0]
        assert process.returncode == status, f"exit status {process.returncode}:\n{printed}"
        return printed

    @classmethod
    def library(cls, *arguments, status=0, **settings):
        return cls.finish(cls.start(*arguments, **settings), status)

    def copy_of_the_command(self):
        """Hard links will do, since files are replaced and never written in place."""
        return Path(
            shutil.copytree(self.installed, self.folder / "own", symlinks=True, copy_function=os.link)
        )

    def link_report(self, prefix, source="report_rules.c", package="tilewright"):
        flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_LIBDIR=prefix / "lib/pkgconfig")
        run("cc", APP / source, *shlex.split(flags), "-o", self.folder / "report")
        return self.folder / "report"

    def report(self, prefix, *rows):
        return run(self.link_report(prefix), *rows, TILEWRIGHT_ISA="sse2").splitlines()

    def assert_same_library(self, prefix):
        ours, theirs = contents(prefix), contents(self.prefix)
        self.assertEqual([name for name in ours | theirs if ours.get(name) != theirs.get(name)], [])

    def test_has_the_files_of_an_install_and_changes_only_those_with_rules(self):
        written, stock = contents(self.prefix), contents(self.installed)
        self.assertEqual(written.keys(), stock.keys())
        self.assertEqual(
            {path.name for path in written if written[path] != stock[path]},
            {"libtilewright.a", "libtilewright_c.so.0", "libtilewright_cblas.a", "libtilewright_cblas.so.0"},
        )
        for name in ("libtilewright.a", "libtilewright_c.so.0", "libtilewright_cblas.so.0"):
            library = written[Path("lib") / name]
            self.assertTrue(struct.pack("<q", WALK_BLOCK) in library, name)
            self.assertFalse(re.search(b"%s|tilewright-\\w{6}/" % re.escape(bytes(self.root)), library), name)

    def test_a_c_app_holds_the_rules_and_takes_the_first_that_matches(self):
        first = f'tuned {ODD_NAME}:2 {{ types = "f32", m = [10, 20], isa = "sse2" }}'
        second = f'tuned {ODD_NAME}:6 {{ types = ["f32", "f64"], m = [15, 30] }}'
        walk = f"tuned {ODD_NAME}:9 {{ max_bytes = 999, element_bytes = 4 }}"
        *tuned, thin, tall = self.report(self.prefix, 17, 25, 1, 64)
        self.assertEqual(
            tuned, [f"holds {first}", f"holds {second}", f"walks {walk}", f"took {first}", f"took {second}"]
        )
        for taken in (thin, tall):
            file, line, when = re.fullmatch(r"took stock (sse2.toml):(\d+) (.*)", taken).groups()
            self.assertEqual(tomllib.loads(f"when = {when}")["when"], stock_rule(file, int(line))["when"])
        self.assertNotEqual(thin, tall)

    def test_an_app_gets_the_rules_from_the_shared_library_with_no_new_link(self):
        expected = self.report(self.prefix, 17, 25, 1)
        app = self.link_report(self.installed, package="tilewright_c")
        tuned, stock = [prefix / "lib" for prefix in (self.prefix, self.installed)]
        self.assertEqual(
            run(app, 17, 25, 1, TILEWRIGHT_ISA="sse2", LD_LIBRARY_PATH=tuned).splitlines(), expected
        )
        self.assertRegex(run(app, 17, LD_LIBRARY_PATH=stock), "^took stock")
        exports = [
            run("nm", "-D", "-j", "--defined-only", each / "libtilewright_c.so.0") for each in (tuned, stock)
        ]
        self.assertEqual(*exports)

    def test_a_command_that_was_installed_without_links_writes_them(self):
        """A wheel has a copy of the file in place of each, or nothing."""
        own = self.copy_of_the_command()
        for folder in (own / "lib", *own.glob("lib/tilewright/stock/*/prefix/lib")):
            (folder / "libtilewright_cblas.so").unlink()
            (folder / "libtilewright_c.so").unlink()
            shutil.copy(folder / "libtilewright_c.so.0", folder / "libtilewright_c.so")
        self.library(own, self.schedule, installed=own)
        self.assert_same_library(own)

    def test_block_quantized_weights_take_their_rule_and_report_their_shape(self):
        rule = f"{ODD_NAME}:15"
        printed = run(self.link_report(self.prefix, "block_rules.c"), 3, 9, TILEWRIGHT_ISA="sse2")
        held, tuned, stock = printed.splitlines()
        self.assertEqual([held, tuned], [f"holds {rule}", f"3,20,64,i8xq4_0,plain,packed,32,f16,0 {rule}"])
        self.assertRegex(stock, r"^9,20,64,i8xq4_0,.* blocks.toml:\d+$")

    def test_an_app_gets_only_the_kernels_that_the_rules_of_its_type_name(self):
        def kernels(*arguments):
            return set(re.findall(r" (tilewright_matmul_\w+x\w+)", run("nm", *arguments)))

        linked = kernels(self.link_report(self.prefix))
        named = kernels("--undefined-only", self.prefix / "lib/libtilewright.a")
        self.assertEqual(linked, {name for name in named if "_f32xf32_" in name})
        self.assertIn(NEW_KERNEL, " ".join(linked))

    def test_the_printed_commands_link_a_cpp_app(self):
        commands = dict(re.findall(r"^  ([\w-]+): +(.*)", self.printed, re.MULTILINE))
        self.assertIn("with 4 tuned rules", self.printed)
        source = Path(shutil.copytree(APP, self.folder / "source"))
        shutil.copy(APP / "list_rules.cpp", source / "app.cpp")
        run("sh", "-ec", f"{commands['CMake']} -G Ninja; cmake --build build", cwd=source)
        self.assertEqual(run(source / "build/list_rules"), "f32: 2 6\nf64: 6\ni8:\nq4_0: 15\nx32: 9\nx64:\n")
        # A shell splits what pkg-config prints at each space, so this prefix has none.
        printed = self.library(self.out, self.other)
        run("sh", "-ec", re.search(r"pkg-config: +(.*)", printed)[1], cwd=source)
        self.assertEqual(run(source / "a.out"), "f32: 3\nf64:\ni8:\nq4_0:\nx32:\nx64:\n")

    def test_both_blas_libraries_take_the_rules_and_log_them(self):
        shared = self.prefix / "lib/libtilewright_cblas.so"
        exported = run("nm", "-D", "-j", "--defined-only", shared).split()
        self.assertEqual(exported, ["cblas_dgemm", "cblas_sgemm", "dgemm_", "sgemm_"])
        for library in (shared, shared.with_suffix(".a")):
            log, program = self.folder / f"{library.name}.csv", self.folder / "gemm"
            run(
                "cc",
                APP / "gemm.c",
                library,
                f"-Wl,-rpath,{shared.parent}",
                "-lpthread",
                "-lm",
                "-o",
                program,
            )
            run(program, TILEWRIGHT_ISA="sse2", TILEWRIGHT_RULE_LOG=log)
            tuned, stock = csv.DictReader(log.read_text().splitlines())
            self.assertEqual(
                list(tuned.values()), ["13", "40", "40", "f32", "plain", "plain", ODD_NAME, "2", "yes"]
            )
            self.assertEqual((stock["m"], stock["file"], stock["tuned"]), ("40", "sse2.toml", "no"))

    def test_its_own_prefix_gets_only_the_latest_rules_and_keeps_other_files(self):
        own = self.copy_of_the_command()
        (own / "lib/libmine.a").write_text("mine")
        header = (own / "include/tilewright/c_api.h").stat()
        self.library(own, self.other, self.schedule, installed=own)
        report = [line.split(" {")[0] for line in self.report(own, 13)]
        self.assertEqual(report[:2], ["holds tuned other.toml:3", f"holds tuned {ODD_NAME}:2"])
        self.assertEqual(report[-1], "took tuned other.toml:3")
        self.library(own, self.other, installed=own)
        self.assertEqual(self.report(own), ['holds tuned other.toml:3 { types = "f32", m = 13 }'])
        self.assertNotIn(NEW_KERNEL, run("nm", own / "lib/libtilewright.a"))
        self.assertEqual((own / "lib/libmine.a").read_text(), "mine")
        self.assertEqual((own / "include/tilewright/c_api.h").stat().st_mtime_ns, header.st_mtime_ns)

    def test_a_stock_object_with_a_kernel_that_no_rule_needs_is_compiled_again(self):
        """A build with TILEWRIGHT_TUNED has such objects."""
        own = self.copy_of_the_command()
        (archive,) = own.glob("lib/tilewright/stock/*/prefix/lib/libtilewright.a")
        copy = shutil.copy(archive, self.folder)
        script = """ar x libtilewright.a move_4_sse2.o; echo 'void tilewright_dead(void) {}' | cc -xc -c - -o dead.o
            ld -r move_4_sse2.o dead.o -o both.o; mv both.o move_4_sse2.o; ar r libtilewright.a move_4_sse2.o"""
        run("sh", "-ec", script, cwd=self.folder)
        archive.unlink()
        shutil.copy(copy, archive)
        self.library(self.out, installed=own)
        self.assertNotIn("tilewright_dead", run("nm", self.out / "lib/libtilewright.a"))
        self.assertRegex(self.report(self.out, 17)[0], "^took stock")

    def test_the_cache_saves_all_compiling(self):
        self.assertIn("Compiling", self.printed)
        self.assertNotIn("Compiling", self.library(self.out, self.schedule))
        self.assert_same_library(self.out)

    def test_runs_at_the_same_time_repair_a_damaged_cache(self):
        cache = Path(shutil.copytree(self.cache, self.folder / "cache"))
        ours, stock = [(each / "lib/libtilewright.a").read_bytes() for each in (self.prefix, self.installed)]
        objects = {
            entry: entry.read_bytes().partition(b"\n")[2] for entry in cache.glob("tilewright/objects/*")
        }
        cut, flipped, swapped, *_ = sorted(
            entry for entry, data in objects.items() if data in ours and data not in stock
        )
        swapped.write_bytes(cut.read_bytes())
        cut.write_bytes(cut.read_bytes()[:300])
        flipped.write_bytes(flipped.read_bytes()[:200] + b"damage" + flipped.read_bytes()[206:])
        unused = cache / "tilewright/objects/unused"
        unused.touch()
        os.utime(unused, (0, 0))
        prefixes = [self.out, self.out, self.folder / "second"]
        for process in [self.start(prefix, self.schedule, XDG_CACHE_HOME=cache) for prefix in prefixes]:
            self.finish(process)
        for prefix in prefixes:
            self.assert_same_library(prefix)
        self.assertNotIn("Compiling", self.library(self.out, self.schedule, XDG_CACHE_HOME=cache))
        self.assertFalse(unused.exists())

    def test_works_with_a_cache_that_cannot_be_written(self):
        self.library(self.out, self.schedule, XDG_CACHE_HOME=self.other)
        self.assert_same_library(self.out)

    def test_ctrl_c_leaves_nothing(self):
        compiler = self.folder / "slow.sh"
        compiler.write_text('case "$*" in *" -c "*) sleep 600 ;; esac; exec c++ "$@"')
        options = ["--cxx", f"sh {compiler}"]
        process = self.start(self.out, self.schedule, options=options, TMPDIR=self.folder)
        next(line for line in process.stdout if line.startswith("Compiling"))
        process.send_signal(signal.SIGINT)
        process.wait(60)
        self.assertIn("nothing was written", self.finish(process, -signal.SIGINT))
        self.assertEqual(list(self.folder.iterdir()), [compiler])

    def test_a_prefix_that_cannot_take_one_file_gets_none(self):
        (self.out / "lib/libtilewright_weights.a").mkdir(parents=True)
        self.assertIn("libtilewright_weights.a: error: cannot write it", self.library(self.out, status=1))
        self.assertEqual(len(list(self.out.rglob("*"))), 2)

    def test_mistakes_are_refused_and_write_nothing(self):
        schedule = self.folder / "bad.toml"
        for rules, message in [
            ("[[matmul]]\ntiel = 1", "bad.toml:3:1: error: unknown key 'tiel'"),
            (
                "[[matmul]]\nkernels = { rows = [4, 2] }",
                "bad.toml:3:11: error: the kernels' rows must end in 1",
            ),
            ("[[walk]]\nread = 1", "bad.toml:2:1: error: this rule needs a value for write"),
            ("[[map]]\nunroll = 0", "bad.toml:3:10: error: unroll takes"),
        ]:
            schedule.write_text("format = 1\n" + rules)
            self.assertIn(message, self.library(self.out, self.other, schedule, status=1))
        for options, status, message in [
            (["--schedule", "missing.toml"], 1, "missing.toml:1:1: error: cannot read it"),
            (["--target", "arm-64-linux", "--cxx", "c++"], 1, "it does not compile for arm-64-linux"),
            (["--target", "arm-64-linux", "--isa", "avx2"], 1, "not an instruction set of arm-64-linux"),
            (["--isa", "sse2,avx512_vnni"], 1, "avx512_vnni only adds to avx512"),
            (["--target", "vax"], 2, "vax"),
            (["--cxx", "no-such-compiler"], 1, "with 'no-such-compiler', which --cxx can replace"),
            (["--cxx", "c++ -Dconstinit=@"], 1, "which --cxx can replace"),
        ]:
            self.assertIn(message, self.library(self.out, self.schedule, options=options, status=status))
        self.assertFalse(self.out.exists())
        (stock,) = self.installed.glob("lib/tilewright/stock/*/prefix")
        self.assertIn("the command's own stock library", self.library(stock, self.schedule, status=1))

    def test_a_missing_compiler_gets_the_commands_that_install_one(self):
        for target, package in [("x86-64-windows", "g++-mingw-w64-x86-64-posix"), ("arm-64-osx", None)]:
            printed = self.library(self.out, options=["--target", target], status=1, PATH=self.folder)
            self.assertIn(f"no C++ compiler for {target}", printed)
            self.assertIn("  pip install ziglang", printed)
            self.assertEqual(re.findall(r"apt-get install (.*)", printed), [package] if package else [])
        self.assertFalse(self.out.exists())

    def test_another_targets_libraries_are_not_replaced(self):
        printed = self.library(self.installed, options=["--target", "arm-64-linux"], status=1)
        self.assertIn("it holds the libraries for x86-64-linux", printed)

    def test_warns_of_each_rule_that_it_leaves_out(self):
        schedule = self.folder / "odd.toml"
        rules = [
            "matmul]]\nwhen = { name = 'x' }",
            "matmul]]\nwhen = { isa = 'neon' }",
            "map]]\n",
            "copy]]\nrun = 8",
        ]
        schedule.write_text("format = 1\n" + "".join(f"[[{rule}\n" for rule in rules))
        printed = self.library(self.out, self.schedule, schedule)
        self.assertEqual(
            re.findall(r"/([^/]*):1: warning: .* rule: (\w+ \S+ \w+)", printed),
            [
                ("odd.toml:2", "it is for"),
                ("odd.toml:4", "its `when` fits"),
                ("odd.toml:6", "it is for"),
                ("odd.toml:8", "the kernels that"),
            ],
        )
        self.assert_same_library(self.out)


if __name__ == "__main__":
    unittest.main()
