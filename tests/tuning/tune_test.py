"""The tune command. Timings are made up and every search ends by listing its space, so no clock decides a test."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

BUILD = Path(os.environ["TILEWRIGHT_BUILD"])
TOOL = BUILD / "bin/tilewright"
HERE = Path(__file__).resolve().parent
PROGRAM = """
func.func @"<f>"(%x: tensor<?x24xf32>, %w: tensor<24x40xf32> , %y: tensor<?x40xf32>)
    -> (tensor<?x40xf32>, tensor<3x10x8x4xf32>) {
  %sums = linalg.matmul ins(%x, %w : tensor<?x24xf32>, tensor<24x40xf32>) outs(%y : tensor<?x40xf32>)
      -> tensor<?x40xf32>
  %room = tensor.empty() : tensor<3x10x8x4xf32>
  %packed = linalg.pack %w inner_dims_pos = [0, 1] inner_tiles = [8, 4] into %room
      : tensor<24x40xf32> -> tensor<3x10x8x4xf32>
  return %sums, %packed : tensor<?x40xf32>, tensor<3x10x8x4xf32>
}
"""
GEMM = """
import ctypes, os, sys
gemm, one, data = ctypes.CDLL(sys.argv[1]).cblas_sgemm, ctypes.c_float(1), (ctypes.c_float * 300)()
out = (ctypes.c_float * 300)()
os.chdir("/")
for _ in range(7):
    gemm(101, 111, 112, 3, 4, 5, one, data, 9, data, 5, one, out, 4)
gemm(102, 111, 111, 6, 7, 8, one, data, 6, data, 8, one, out, 6)
"""


def as_table_bytes(*numbers):
    """64-bit fields of a rule, as a generated table spells them."""
    return ",".join(str(byte) for byte in np.int64(numbers).tobytes())


def runner(speedup=2):
    return shlex.join([sys.executable, "-IS", str(HERE / "fake_timings.py"), str(speedup)])


class Tune(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" it's")))
        self.write("shapes.csv", "m,n,k\n7,20,40\n")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_text()

    def log(self, name="s.jsonl"):
        return [json.loads(line) for line in self.read(name).splitlines()]

    def start(self, *command, **variables):
        words, pipe = [str(word) for word in command], subprocess.PIPE
        environment = os.environ | variables
        return subprocess.Popen(words, cwd=self.folder, env=environment, text=True, stdout=pipe, stderr=pipe)

    def run_command(self, *command, status=0, **variables):
        process = self.start(*command, **variables)
        output, errors = process.communicate()
        self.assertEqual(process.returncode, status, errors)
        return output + errors

    def command(self, *options, keys="block", speedup=2, what=("--shapes", "shapes.csv"), output="s.toml"):
        usual = ["--budget", 500, "--keys", keys, "--runner", runner(speedup)]
        return [TOOL, "tune", *what, "-o", output, *usual, *options]

    def generate_table(self, generator, unit, isa):
        folders = ["--schedules", HERE.parents[1] / "schedules", "--tuned", "s.toml"]
        options = ["--target", "x86-64-linux", "--isa", isa, *folders, "-o", "table.cpp"]
        self.run_command(BUILD / f"bin/tilewright_{generator}_generator", "table", unit, *options)
        return self.read("table.cpp")

    def test_the_library_takes_the_winner(self):
        self.write("shapes.csv", "op,m,n,k,tile\nmatmul,7,20,40\npack,30,50,,4x8\n")
        table = self.run_command(*self.command("--isa", "sse2", keys="block,order"))
        self.assertRegex(
            table, r"f32 7x20x40 +1 ms +500 us +2\.000 +0\.022 +[\d.]+% +\d+ +tuned.*\n +changed: "
        )
        rule = tomllib.loads(self.read("s.toml"))["matmul"][0]
        self.assertEqual([rule["when"][key] for key in ("m", "n", "k", "isa")], [7, 20, 40, "sse2"])
        sizes = as_table_bytes(7, 7, 20, 20, 40, 40)
        self.assertIn(f"RuleBytes{{{sizes},", self.generate_table("matmul", "matmul_f32", "sse2"))
        self.assertEqual({(record["format"], record["failure"]) for record in self.log()}, {(1, "")})
        self.assertEqual(len(ElementTree.fromstring(self.read("s.html")).findall(".//{*}g")), 2)
        self.assertEqual({path.name for path in self.folder.glob(".*")}, set())

    def test_the_library_takes_a_tuned_walk(self):
        self.write("shapes.csv", "op,m,n,tile,padding\npack,30,50,4x8\nunpack,31,50,4x8\npad,33,50,,2\n")
        self.run_command(*self.command("--isa", "sse2", keys="order"))
        (walk,) = tomllib.loads(self.read("s.toml"))["walk"]
        self.assertEqual((walk["when"]["min_bytes"], walk["when"]["max_bytes"]), (4097, 8192))
        tuned = rf"WalkBytes\{{{as_table_bytes(8192)},.*,{as_table_bytes(4097)},"
        self.assertRegex(self.generate_table("move", "move_4", "sse2"), tuned)
        self.assertNotRegex(self.generate_table("move", "move_2", "sse2"), tuned)

    def next_command(self, output, purpose):
        return shlex.split(output.split(purpose)[1].splitlines()[1])

    def test_a_range_gets_rules_only_where_they_were_no_slower(self):
        self.write("start.toml", "format = 1\n[[matmul]]\nwhen = { m = [1, 64] }\nblock = [8, 16, 16]\n")
        self.write("shapes.csv", "m,n,k\n1 to 64,40,40\n")
        options = ("--isa", "sse2", "--schedule", "start.toml")
        table = self.run_command(*self.command(*options, keys="order", output="-$x; <s>.toml"), SLOW_M="64")
        self.assertIn("only for f32 (17-32)x40x40", table)
        rules = tomllib.loads(self.read("-$x; <s>.toml"))["matmul"]
        self.assertEqual([rule["when"]["m"] for rule in rules], [1, [2, 16], [17, 32], [1, 64]])
        library = ["tilewright", "library", "--schedule", "-$x; <s>.toml", "-o", "-$x; <s>-library"]
        page = "".join(ElementTree.fromstring(self.read("-$x; <s>.html")).itertext())
        for report in (table, page):
            self.assertEqual(self.next_command(report, "To build a library"), library)

    def test_shards_tune_the_machine_and_merge(self):
        for shard, types in [(1, "f32"), (2, "U8xI8, u8xi8")]:
            options = ("--isa", "sse2", "--threads", 2, "--types", types, "--shard", f"{shard}/500")
            command = self.command(*options, keys="pack", what=["--machine"], output=f"{shard}.toml")
            output = self.run_command(*command)
        self.assertIn("Resuming after", self.run_command(*command))
        merge = self.next_command(output, "When all shards have finished")
        self.assertIn("peak for u8xi8", self.run_command(TOOL, *merge[1:], "1.jsonl"))
        records = self.log("merged.jsonl")
        self.assertEqual({record["failure"] for record in records}, {""})
        searched, raced = (
            {
                (r["job"], shape["name"], shape["threads"])
                for r in records
                for shape in r["shapes"]
                if r["kind"] == kind
            }
            for kind in ("trial", "race")
        )
        self.assertEqual({threads for *_, threads in raced}, {1, 2})
        self.assertFalse({each[:2] for each in searched} & {each[:2] for each in raced})
        (self.folder / "merged.toml").rename(self.folder / "s.toml")
        when = next(
            rule["when"]
            for rule in tomllib.loads(self.read("s.toml"))["matmul"]
            if rule["when"]["types"] == "f32"
        )
        sizes = as_table_bytes(*(end for size in "mnk" for end in np.broadcast_to(when[size], 2)))
        self.assertIn(f"RuleBytes{{{sizes},", self.generate_table("matmul", "matmul_f32", "sse2"))

    def test_a_busy_machine_gives_no_rule_until_it_is_quiet(self):
        output = self.run_command(*self.command(speedup=6), CPU_SHARE="0.5")
        self.assertIn("warning: the machine is too busy to trust: a thread got only 50%", output)
        self.assertNotIn("[[matmul]]", self.read("s.toml"))
        again = self.next_command(output, "when the machine is quiet")
        self.assertNotIn("too busy", self.run_command(TOOL, *again[1:]))
        self.assertIn("[[matmul]]", self.read("s.toml"))

    def test_a_log_without_the_optional_fields_merges(self):
        self.run_command(*self.command())
        optional = {"shapes", "cpu_shares", "members", "share", "peak"}
        lines = [json.dumps({key: record[key] for key in record.keys() - optional}) for record in self.log()]
        self.write("old.jsonl", "\n".join(lines))
        table = self.run_command(TOOL, "tune", "--merge", "old.jsonl", "-o", "m.toml")
        self.assertRegex(table, r"2\.000 +- +- +\d+ +tuned")
        self.assertEqual(self.read("m.toml"), self.read("s.toml"))

    def test_every_kind_of_operand_passes_its_check(self):
        rows = ["9,20,40,u8xi8,,packed,2", "3,20,9,f32xi8,strided,transposed", "9,1,40,f64,transposed,,3"]
        self.write(
            "shapes.csv", "\n".join(["m,n,k,types,lhs,rhs,batch", *rows, "5,17,7,bf16,,packed", "5,3,7,f16"])
        )
        self.run_command(*self.command(keys="order"))
        self.assertEqual(len({record["name"] for record in self.log()}), 5)
        self.assertEqual({record["failure"] for record in self.log()}, {""})

    def test_block_formats_pass_their_check_and_get_rules(self):
        rows = ["1,200,64,q4_0", "1,20,512,q5_k,strided", "1,16,256,q6_k", "1,9,70,nbits8,,16,f16,yes"]
        header = "m,n,k,types,lhs,block_size,scale_type,zero_points"
        self.write("shapes.csv", "\n".join([header, *rows, "1,33,96,f32xq4_1"]))
        table = self.run_command(*self.command("--isa", "sse2", "--threads", 1))
        self.assertIn("peak for q4_0", table)
        self.assertEqual(len({record["name"] for record in self.log()}), 5)
        self.assertEqual({record["failure"] for record in self.log()}, {""})
        types = [rule["when"]["types"] for rule in tomllib.loads(self.read("s.toml"))["matmul"]]
        self.assertLessEqual({"i8xq4_0", "f32xq4_1"}, set(types))
        tuned = f"RuleBytes{{{as_table_bytes(1, 1, 200, 200, 64, 64)},"
        self.assertIn(tuned, self.generate_table("matmul", "matmul_q4_0", "sse2"))
        self.assertNotIn(tuned, self.generate_table("matmul", "matmul_q8_0", "sse2"))

    def test_a_small_gain_keeps_the_starting_schedule(self):
        self.write("start.toml", "\ufeff# mine\r\nformat = 1\r\n[[matmul]]\r\nblock = [12, 32, 16]\r\n")
        table = self.run_command(
            *self.command("--schedule", "start.toml", "--report", "r.svg", speedup=1.009)
        )
        self.assertIn("kept the start: the gain is within the noise", table)
        self.assertEqual(
            tomllib.loads(self.read("s.toml")), {"format": 1, "matmul": [{"block": [12, 32, 16]}]}
        )
        self.assertEqual(ElementTree.fromstring(self.read("r.svg")).tag, "{http://www.w3.org/2000/svg}svg")

    def test_a_fault_costs_one_candidate(self):
        self.assertIn("3 failed", self.run_command(*self.command("--isa", "sse2"), FAULTS="crash hang wrong"))
        crash, hang, wrong = (record["failure"] for record in self.log()[1:4])
        self.assertIn("it crashed", crash)
        self.assertIn("it took more than", hang)
        self.assertRegex(wrong, "result is wrong|wrote past the result")
        self.assertTrue(self.log()[-1]["won"])

    def test_resumes_after_a_signal(self):
        for number in (signal.SIGINT, signal.SIGKILL):
            self.setUp()
            process = self.start(*self.command(), FAULTS="ok stall")
            while not (self.folder / "stalled").exists() and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(number)
            process.communicate()
            self.assertEqual(process.returncode, -number)
            self.assertFalse((self.folder / "s.toml").exists())
            before = self.log()
            self.write("s.jsonl", self.read("s.jsonl") + '{"format":1,"cha')
            self.assertIn(f"Resuming after {len(before)} measurements", self.run_command(*self.command()))
            self.assertEqual(self.log()[: len(before)], before)
            trials = [record["signature"] for record in self.log() if record["kind"] == "trial"]
            trials = [each for each in trials if each != before[0]["signature"]]  # the start has a rematch
            self.assertEqual(len(trials), len(set(trials)))
            self.assertIn("[[matmul]]", self.read("s.toml"))

    def test_other_timings_are_never_mixed_in(self):
        self.run_command(*self.command("--threads", 1))
        records = self.log()
        for key, value, name in [
            ("cpu", "Z80", "CPU"),
            ("threads", 3, "threads"),
            ("version", "0", "kernel version"),
        ]:
            self.write("other.jsonl", "".join(json.dumps(record | {key: value}) + "\n" for record in records))
            refusal = self.run_command(
                TOOL, "tune", "--merge", "s.jsonl", "other.jsonl", "-o", "m.toml", status=1
            )
            self.assertIn(f"they differ in {name}", refusal)
        output = self.run_command(*self.command("--threads", 1, "--log", "other.jsonl", speedup=1))
        self.assertIn(f"leaving out {len(records)} measurements that differ in kernel version", output)
        self.assertNotIn("[[matmul]]", self.read("s.toml"))

    def test_gnu_parallel_runs_shards_that_merge(self):
        self.write("shapes.csv", "m,n,k\n7,20,40\n8,20,40\n9,20,40\n")
        line = shlex.join(str(word) for word in self.command("--shard", "@/2", output="part@.toml"))
        self.run_command(
            "parallel", "--halt", "now,fail=1", "-I", "@", line, ":::", 1, 2, HOME=str(self.folder)
        )
        self.assertEqual({record["name"] for record in self.log("part2.jsonl")}, {"f32 8x20x40"})
        for _ in range(2):
            table = self.run_command(TOOL, "tune", "--merge", "part1.jsonl", "part2.jsonl", "-o", "s.toml")
        self.assertEqual(table.count("x20x40"), 3)
        self.assertEqual(
            [rule["when"]["m"] for rule in tomllib.loads(self.read("s.toml"))["matmul"]], [7, 9, 8]
        )
        self.assertEqual(self.log(), self.log("part1.jsonl") + self.log("part2.jsonl"))

    def test_a_program_runs_and_compiles_with_its_winner(self):
        self.write("p.mlir", PROGRAM)
        x, w, y = (
            np.random.default_rng(0).integers(-3, 4, s).astype("f4") for s in [(5, 24), (24, 40), (5, 40)]
        )
        for name, array in {"x": x, "w": np.asfortranarray(w), "y": y}.items():
            np.save(self.folder / name, array)
        inputs = ("p.mlir", "x.npy", "w.npy", "y.npy")
        self.assertIn("pack 32-bit 24x40", self.run_command(*self.command(keys="order,pack", what=inputs)))
        self.assertEqual({record["failure"] for record in self.log()}, {""})
        when = tomllib.loads(self.read("s.toml"))["matmul"][0]["when"]
        self.assertEqual((when["name"], when["m"]), ("sums", 5))
        self.assertIn("@<f>", "".join(ElementTree.fromstring(self.read("s.html")).itertext()))
        self.run_command(TOOL, "run", *inputs, "--schedule", "s.toml", "-o", "sums.npy", "-o", "packed.npy")
        np.testing.assert_array_equal(np.load(self.folder / "sums.npy"), x @ w + y)
        self.run_command(TOOL, "compile", "p.mlir", "--schedule", "s.toml", "--isa", "sse2", "-o", "lib")
        self.assertIn(
            "every dynamic extent at 3",
            self.run_command(*self.command("--size", 3, keys="order", what=["p.mlir"])),
        )

    def test_reads_the_shapes_that_the_blas_library_logs(self):
        library = BUILD / "lib/libtilewright_cblas.so"
        for _ in range(2):
            self.run_command(sys.executable, "-c", GEMM, library, TILEWRIGHT_SHAPE_LOG="real.csv")
        counts = {}
        for row in self.read("real.csv").splitlines()[1:]:
            shape, count = row.rsplit(",", 1)
            counts[shape] = counts.get(shape, 0) + int(count)
        self.assertEqual(counts, {"3,4,5,f32,plain,transposed,9,5,4": 14, "7,6,8,f32,plain,plain,8,6,6": 2})
        # With the real clock, of which nothing is asserted.
        table = self.run_command(TOOL, "tune", "--shapes", "real.csv", "-o", "s.toml", "--keys", "order")
        self.assertRegex(table, r"f32 3x4x5 rhs=transposed +[\d.]+ [nu]s")
        warning = self.run_command(sys.executable, "-c", GEMM, library, TILEWRIGHT_SHAPE_LOG="no/such.csv")
        self.assertIn("cannot write TILEWRIGHT_SHAPE_LOG", warning)

    def test_mistakes_are_refused_before_the_search(self):
        self.write("bad.csv", "m,n,k\n1,2,x\n")
        self.write("huge.csv", "m,n,k\n1,2,3\n16000000,16000000,1\n")
        self.write("notes.jsonl", "my notes")
        self.write("bad.toml", "format = 1\n[[matmul]]\nvectorize = 'k'\n")
        files = set(self.folder.iterdir())
        usual = {"--shapes": "shapes.csv", "-o": "s.toml"}
        for change, status, message in [
            ({"--shapes": "bad.csv"}, 1, 'bad.csv:2:1: error: k is "x"'),
            ({"--shapes": "huge.csv"}, 1, "huge.csv:3:1: error: measuring this needs"),
            ({"-o": "no/s.toml"}, 1, "no/s.toml: error: cannot write it"),
            ({"-o": "shapes.csv"}, 1, "it is one of the inputs"),
            ({"--report": "."}, 1, "cannot write it"),
            ({"--log": "notes.jsonl"}, 1, "notes.jsonl:1:1: error: this is not a line of a tuning log"),
            ({"--schedule": "bad.toml"}, 1, "bad.toml:3:"),
            ({"--runner": "echo no device >&2; exit 3 #"}, 1, "failed: exit status 3\nno device"),
            ({"--runner": "{} </dev/null"}, 1, "must pass on both standard input and standard output"),
            ({"--cxx": "no-such-compiler"}, 1, "cannot build the measuring program with 'no-such-compiler'"),
            ({"--target": "arm-64-linux"}, 2, "needs a --runner"),
            ({"--types": "f64"}, 2, "--types goes with --machine"),
            ({"--machine": "--merge"}, 2, "--merge takes logs"),
            ({"--machine": "--seed=1"}, 2, "one of a program, --shapes and --machine"),
            ({"--budget": "0"}, 2, "--budget"),
            ({"--shard": "0/2"}, 2, "I from 1 to N"),
            ({"--keys": "tile,speed"}, 2, "--keys has 'speed'"),
        ]:
            options = [word for pair in (usual | change).items() for word in pair]
            self.assertIn(message, self.run_command(TOOL, "tune", *options, status=status))
            self.assertEqual(set(self.folder.iterdir()), files)
        self.assertEqual(self.read("notes.jsonl"), "my notes")


if __name__ == "__main__":
    unittest.main()
