"""Runs the ssh, GNU parallel and Slurm examples of docs/tuning.md against real servers: `make cluster-test`."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
import unittest
from pathlib import Path

from package.outside import CHECKOUT, run
from tuning.servers import Servers

BUILD = Path(os.environ["TILEWRIGHT_BUILD"]).resolve()
SHAPES = ["7x20x40", "30x50x9", "(17-32)x64x64"]


def listings(language):
    return "".join(
        re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / "docs/tuning.md").read_text(), re.M | re.S)
    )


def example(words):
    """The one command of the manual that has these words, with a short budget."""
    commands = re.split(r"(?<!\\)\n", listings("sh"))
    (command,) = (each for each in commands if words in each and not each.startswith("#"))
    return command.replace("tune --shapes", "tune --budget 8 --shapes")


class Examples(unittest.TestCase):
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.servers = self.enterContext(Servers(folder, f"{BUILD / 'bin'}:{os.environ['PATH']}"))
        self.work = folder / "my work"
        self.work.mkdir()
        (self.work / "shapes.csv").write_text(
            "\n".join(["m,n,k", *SHAPES]).translate(str.maketrans("x", ",", "()"))
        )

    def shell(self, command):
        return run("timeout", 300, "sh", "-ec", command, cwd=self.work, **self.servers.variables)

    def check_result(self, stem):
        """Other work on the machine may keep any rule from winning, so this asks only for measurements."""
        records = [json.loads(line) for line in (self.work / f"{stem}.jsonl").read_text().splitlines()]
        self.assertEqual({record["failure"] for record in records}, {""})
        self.assertEqual(tomllib.loads((self.work / f"{stem}.toml").read_text())["format"], 1)
        return {record["name"] for record in records if record["kind"] == "trial"}

    def merge(self):
        self.shell(example("--merge"))
        self.assertEqual(self.check_result("tuned"), {f"f32 {shape}" for shape in SHAPES})

    def test_ssh_runner(self):
        folder = self.servers.folder
        self.servers.start_ssh(listings("ssh").replace("~/.ssh", str(folder)))
        self.servers.callback(subprocess.run, [folder / "bin/ssh", "-q", "-O", "exit", "pi"])
        # This machine plays the device, on which an earlier probe is still running.
        earlier = self.enterContext(subprocess.Popen([shutil.copy("/bin/sleep", folder / "probe"), "600"]))
        self.addCleanup(earlier.kill)
        command = example("scp").replace(" --target arm-64-linux", "").replace("--budget 8", "--budget 15")
        self.shell(command.replace("/tmp/probe", str(folder / "probe")))
        self.assertEqual(len(self.check_result("pi")), len(SHAPES))
        self.assertEqual((folder / "sshd.log").read_text().count("Accepted publickey"), 1)

    def test_gnu_parallel(self):
        self.servers.start_ssh()
        self.shell(example("--sshlogin"))
        self.merge()

    def test_slurm(self):
        self.servers.start_slurm()
        self.shell(example("sbatch"))
        self.merge()


if __name__ == "__main__":
    unittest.main()
